"""Reads data sets and hands their blows to training."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ...drivers.files.records import Recording, open_record
from ...drivers.files.tables import Labels, Table, is_table, read_labels, read_table
from ...models.arrays import Array
from ...models.block import Block
from ...models.detection.duration import fitted_timing
from ...models.detection.timing import Timing, timing_for
from ...models.detection.window import Window
from ...models.errors import InputError
from ...models.location.locator import LEAST_SENSORS
from ...models.numerics.processes import in_processes
from ...models.rig import Rig
from ...models.training.examples import Example, windows_in
from ..protocol.finding import Event
from .locating import FILES_PER_TASK, FileLocator

LOOKED_AT = 12


@dataclass
class Blows:
    timing: Timing | None
    """None for tables."""
    examples: list[Example] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each names a record and says why."""
    in_ringing: list[Example] = field(default_factory=list)
    """Further impacts in the ringing of a record's blow. No label speaks for them."""
    events: dict[int, Event] = field(default_factory=dict)
    """By the `id` of their window, if the records went through a model."""

    def add_record(self, file: Path, examples: list[Example], events: list[Event]) -> None:
        if not examples:
            self.skipped.append(f"{file} holds no impact")
        for each in examples:
            ringing = each.is_rebound and each.window and "overlap" in each.window.flags
            (self.in_ringing if ringing else self.examples).append(each)
        self.events |= {id(event.window): event for event in events}

    @property
    def left_out(self) -> list[str]:
        """All that training does not learn from."""
        counts = Counter(example.name for example in self.in_ringing)
        return self.skipped + [
            f"{name} holds {count} further impact{'s' * (count > 1)} in the ringing of its blow"
            for name, count in counts.items()
        ]


def read_blows(
    paths: Sequence[Path],
    rig: Rig,
    rate_hz: float | None,
    timing: Timing | None = None,
    progress: Callable[[float], None] = lambda share: None,
    locator: FileLocator | None = None,
) -> Blows:
    """Records are resampled to `rate_hz`, if given. Separate blows in one share its label.

    With a `locator`, the windows are those of its events. It sees a force column only if the rig
    has a load cell.
    """
    if not rig.sensors:
        raise InputError("a rig with only a load cell needs no model: run it, or locate with it")
    sets = [_labels_or_table(path, rig) for path in paths]
    if len({type(each) for each in sets}) > 1:
        raise InputError(f"{', '.join(map(str, paths))}: give records or tables, not both")
    blows, first = Blows(timing), None

    def read(labels: Labels, row: int) -> tuple[list[Example], list[Event]]:
        assert blows.timing
        file = labels.files[row]
        record = open_record(file, rig, rate_hz=rate_hz, assumed_rate_hz=rate_hz, with_force=True)
        if first and not math.isclose(record.file_rate_hz, first.file_rate_hz, rel_tol=1e-4):
            raise InputError(
                f"mixed sample rates: {file} has {record.file_rate_hz:g} Hz and "
                f"{first.path} has {first.file_rate_hz:g} Hz; "
                "a calibration comes from one set-up at one rate"
            )
        blocks, channels = list(record.blocks()), len(rig.channels)
        force_N = _column(blocks, len(rig.sensors)) if record.has_force else None
        seen = (Block(block.first, block.samples[:, :channels]) for block in blocks)
        if locator:
            events = list(locator.events(seen, blows.timing.sample_rate_hz))
            windows = [event.window for event in events]
        else:
            events, windows = [], windows_in(rig, blows.timing, seen)
        return list(_examples(windows, force_N, file, labels, row, len(rig.sensors))), events

    for path, labels in zip(paths, sets, strict=True):
        if isinstance(labels, Table):
            blows.timing = None
            _add_rows(blows, path, labels)
            continue
        if not blows.timing:
            first, blows.timing = _timing_from(labels.files, rig, rate_hz)
        rows = range(len(labels.files))
        with in_processes(partial(read, labels), rows, FILES_PER_TASK) as by_file:
            for row, (examples, events) in enumerate(by_file):
                progress(row / len(rows))
                blows.add_record(labels.files[row], examples, events)
    if not blows.examples:
        raise InputError(f"{', '.join(map(str, paths))}: holds no impact")
    return blows


def _timing_from(
    files: Sequence[Path], rig: Rig, rate_hz: float | None
) -> tuple[Recording, Timing]:
    """Also gives the first record. With no modes and no stated window to go by, a few records
    tell how long a blow lasts."""
    records = (
        open_record(file, rig, rate_hz=rate_hz, assumed_rate_hz=rate_hz)
        for file in files[:: len(files) // LOOKED_AT + 1]
    )
    first = next(records)
    timing = timing_for(rig, first.sample_rate_hz)
    if timing.period or rig.trigger.window_ms:
        return first, timing
    return first, fitted_timing(rig, timing, (each.blocks() for each in chain([first], records)))


def _column(blocks: list[Block], index: int) -> Array:
    column = np.full(blocks[-1].end, np.nan, np.float32)
    for block in blocks:
        column[block.first : block.end] = block.samples[:, index]
    return column


def _labels_or_table(path: Path, rig: Rig) -> Labels | Table:
    if path.is_dir():
        return read_labels(path)
    if not is_table(path):
        raise InputError(
            f"{path}: not a data set: give a folder with a labels.csv, or a table with x_mm, y_mm "
            "and <sensor>_arrival_us columns"
        )
    return read_table(path, rig)


def _labelled(name: str, labels: Labels | Table, row: int) -> Example:
    assert labels.positions_mm is not None
    numbers = {key: float(column[row]) for key, column in labels.numbers.items()}
    label = labels.classes[row] if labels.classes else None
    return Example(name, labels.positions_mm[row], numbers=numbers, label=label)


def _examples(
    windows: list[Window], force_N: Array | None, file: Path, labels: Labels, row: int, sensors: int
) -> Iterator[Example]:
    """The label's mass, speed and class are those of the hardest blow. The others are rebounds."""

    def size(window: Window) -> float:
        samples = window.samples[window.trigger_at :, :sensors]
        spans = np.fmax.reduce(samples) - np.fmin.reduce(samples)
        return float(np.log(spans[spans > 0]).sum())  # A product, since units may differ.

    for number, window in enumerate(
        sorted(windows, key=size, reverse=True) if len(windows) > 1 else windows
    ):
        example = _labelled(str(file), labels, row)
        example.window = window
        if force_N is not None:
            example.force_N = force_N[window.first : window.last + 1].copy()
        if number:
            example.numbers, example.label, example.is_rebound = {}, None, True
        yield example


def _add_rows(blows: Blows, path: Path, table: Table) -> None:
    if table.positions_mm is None:
        raise InputError(f"{path}: a data set needs the columns x_mm and y_mm")
    for row, line in enumerate(table.lines):
        example = _labelled(f"{path} line {line}", table, row)
        example.arrivals_us = table.arrivals_us[row]
        example.peaks = None if table.peaks is None else table.peaks[row]
        if np.isfinite(example.arrivals_us).sum() < LEAST_SENSORS:
            blows.skipped.append(f"{example.name} has fewer than {LEAST_SENSORS} arrivals")
        else:
            blows.examples.append(example)
