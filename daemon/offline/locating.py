"""Runs a model over files and arrays."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

from ...drivers.files.records import BINARY_SUFFIXES, open_record
from ...drivers.files.tables import is_table, read_table
from ...models.analyser import Analyser
from ...models.analysis import Analysis
from ...models.arrays import Array
from ...models.block import Block
from ...models.errors import InputError
from ...models.force.impactor import UNSTATED, Impactor
from ...models.location.rewiring import MOST_BLOWS
from ...models.rig import Rig
from ...models.storage.model_file import Model
from ..pipeline import Pipeline
from ..presentation.wording import printable
from ..protocol.finding import Event, Finding
from ..protocol.finding_fields import finding_of

if TYPE_CHECKING:
    from ..config import RigFile

FILES_PER_TASK = 16  # A record of one blow takes about 2 ms.


def holds_table(path: Path) -> bool:
    return path.suffix.lower() not in BINARY_SUFFIXES and is_table(path)


def analyse_rows(
    analyser: Analyser,
    rows: Iterable[tuple[Array, Array | None]],
    advise: Callable[[str], None] = lambda reason: None,
) -> Iterator[Analysis]:
    """A table is one series, so what its earlier rows showed counts against the later ones.

    `advise` is told if the whole of it shows that the rig has changed.
    """
    watch, rows = analyser.watch(), list(rows)
    if watch:
        some = rows[:: len(rows) // MOST_BLOWS + 1]
        watch.look_ahead([analyser.reader.measure_row(*row) for row in some])
        if advice := watch.advice:
            advise(f"recalibrate: {advice['reason']}")
    for analysis in analyser.analyse_rows(rows, watch):
        if watch:
            watch.weigh(analysis.answer)
        yield analysis


def warn_of(path: Path, advice: str) -> None:
    logging.getLogger(__name__).warning("%s: %s", printable(str(path)), advice)


def _as_recorded(trained: Rig, recorded: RigFile) -> Rig:
    """The model's rig, with the keys of another that say how files are read."""
    by_name = {sensor.name.lower(): sensor for sensor in recorded.rig.sensors}
    sensors = []
    for sensor in trained.sensors:
        other = by_name.get(sensor.name.lower())
        if other is None or other.type != sensor.type:
            raise InputError(
                f"{recorded.path}: has no {sensor.type.name} sensor {sensor.name}; "
                "keep the model's names, and give the names in the files as `column`"
            )
        keys = {key: getattr(other, key) for key in ("column", "scale", "mm_per_unit")}
        sensors.append(sensor.model_copy(update=keys))
    load_cell = recorded.rig.load_cell or trained.load_cell
    light_gate = recorded.rig.light_gate
    return trained.model_copy(
        update={"sensors": tuple(sensors), "load_cell": load_cell, "light_gate": light_gate}
    )


class FileLocator:
    def __init__(
        self, model: Model, recorded: RigFile | None = None, impactor: Impactor = UNSTATED
    ) -> None:
        """`recorded` says how the files name and scale the channels, if not as at training."""
        self.model, self._impactor = model, impactor
        self._file_rig = _as_recorded(model.rig, recorded) if recorded else model.rig
        self._file_rate_hz = recorded and recorded.source.sample_rate_hz or model.sample_rate_hz
        self._pipelines: dict[float, Pipeline] = {}

    def pipeline(self, sample_rate_hz: float) -> Pipeline:
        """Ready for a new recording."""
        if pipeline := self._pipelines.get(sample_rate_hz):
            pipeline.restart()
            return pipeline
        pipeline = Pipeline(self._file_rig, sample_rate_hz, self.model, live=False)
        return self._pipelines.setdefault(sample_rate_hz, pipeline)

    def events(self, blocks: Iterable[Block], sample_rate_hz: float) -> Iterator[Event]:
        pipeline = self.pipeline(sample_rate_hz)
        pipeline.state_first(self._impactor)
        for block in pipeline.opened(blocks):
            yield from (found for found in pipeline.feed(block) if isinstance(found, Event))
        yield from (found for found in pipeline.flush() if isinstance(found, Event))

    def table_analyser(self, path: Path) -> Analyser:
        if self.model.contents.timing:
            raise InputError(
                f"{path}: this is a table of arrival times, and {self.model.name} works on "
                "waveforms; train a model on a table"
            )
        return Analyser(self.model.rig, None, self.model)

    def rows(self, path: Path) -> Iterator[tuple[Analyser, Analysis]]:
        analyser = self.table_analyser(path)
        table = read_table(path, self._file_rig)
        peaks = repeat(None) if table.peaks is None else table.peaks
        rows = zip(table.arrivals_us, peaks, strict=False)
        for analysis in analyse_rows(analyser, rows, partial(warn_of, path)):
            yield analyser, analysis

    def findings(
        self, path: Path, progress: Callable[[float], None] = lambda share: None
    ) -> Iterator[Finding]:
        if holds_table(path):
            yield from (finding_of(*row, None) for row in self.rows(path))
            return
        rate_hz = self.model.sample_rate_hz
        record = open_record(
            path, self._file_rig, rate_hz=rate_hz, assumed_rate_hz=self._file_rate_hz
        )

        def blocks() -> Iterator[Block]:
            for block in record.blocks():
                yield block
                progress(record.fraction_read)

        yield from (event.finding for event in self.events(blocks(), record.sample_rate_hz))
