"""Runs a model over files and arrays."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from pathlib import Path

from ..drivers.files.records import open_record
from ..drivers.files.tables import is_table, read_table
from ..models.analyser import Analyser
from ..models.analysis import Analysis
from ..models.arrays import Array
from ..models.block import Block
from ..models.drift import DriftWatch
from ..models.errors import InputError
from ..models.model_file import Model
from .finding import Event, Finding
from .finding_fields import finding_of
from .pipeline import Pipeline

BINARY_SUFFIXES = {".mat", ".npy", ".npz", ".tdms", ".uf", ".uff", ".uff58", ".unv", ".wav"}


def holds_table(path: Path) -> bool:
    return path.suffix.lower() not in BINARY_SUFFIXES and is_table(path)


def analyse_rows(
    analyser: Analyser, rows: Iterable[tuple[Array, Array | None]]
) -> Iterator[Analysis]:
    """A table is one series, so what its earlier rows showed counts against the later ones."""
    assert analyser.locator
    watch = DriftWatch(analyser.locator)
    for arrivals_us, peaks in rows:
        analysis = analyser.analyse_row(arrivals_us, peaks)
        watch.judge(analysis)
        watch.weigh(analysis)
        yield analysis


class FileLocator:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._pipelines: dict[float, Pipeline] = {}

    def pipeline(self, sample_rate_hz: float) -> Pipeline:
        """Ready for a new recording."""
        if pipeline := self._pipelines.get(sample_rate_hz):
            pipeline.restart()
            return pipeline
        pipeline = Pipeline(self.model.rig, sample_rate_hz, self.model, live=False)
        return self._pipelines.setdefault(sample_rate_hz, pipeline)

    def events(self, blocks: Iterable[Block], sample_rate_hz: float) -> Iterator[Event]:
        pipeline = self.pipeline(sample_rate_hz)
        for block in blocks:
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
        table = read_table(path, self.model.rig)
        peaks = repeat(None) if table.peaks is None else table.peaks
        for analysis in analyse_rows(analyser, zip(table.arrivals_us, peaks, strict=False)):
            yield analyser, analysis

    def findings(
        self, path: Path, progress: Callable[[float], None] = lambda share: None
    ) -> Iterator[Finding]:
        if holds_table(path):
            yield from (finding_of(*row, None) for row in self.rows(path))
            return
        rate_hz = self.model.sample_rate_hz
        record = open_record(path, self.model.rig, rate_hz=rate_hz, assumed_rate_hz=rate_hz)

        def blocks() -> Iterator[Block]:
            for block in record.blocks():
                yield block
                progress(record.fraction_read)

        yield from (event.finding for event in self.events(blocks(), record.sample_rate_hz))
