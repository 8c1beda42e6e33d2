"""Reads data sets and hands their blows to training."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..drivers.files.records import open_record
from ..drivers.files.tables import Labels, Table, is_table, read_labels, read_table
from ..models.errors import InputError
from ..models.locator import LEAST_SENSORS
from ..models.rig import LoadCell, Rig
from ..models.timing import Timing, timing_for
from ..models.training.examples import Example, windows_in
from ..models.window import Window


@dataclass
class Blows:
    timing: Timing | None
    """None for tables."""
    examples: list[Example] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each names a record and says why."""


def read_blows(
    paths: Sequence[Path],
    rig: Rig,
    rate_hz: float | None,
    timing: Timing | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Blows:
    """Records are resampled to `rate_hz`, if given. Several blows in a record share its label."""
    sets = [_labels_or_table(path, rig) for path in paths]
    if len({type(each) for each in sets}) > 1:
        raise InputError(f"{', '.join(map(str, paths))}: give records or tables, not both")
    blows, first = Blows(timing), None
    for path, labels in zip(paths, sets, strict=True):
        if isinstance(labels, Table):
            blows.timing = None
            _add_rows(blows, path, labels)
            continue
        for row, file in enumerate(labels.files):
            progress(row / len(labels.files))
            record = open_record(
                file, rig, rate_hz=rate_hz, assumed_rate_hz=rate_hz, with_force=True
            )
            first = first or record
            if (
                not math.isclose(record.file_rate_hz, first.file_rate_hz, rel_tol=1e-4)
                and not timing
            ):
                raise InputError(
                    f"mixed sample rates: {file} has {record.file_rate_hz:g} Hz and "
                    f"{first.path} has {first.file_rate_hz:g} Hz; "
                    "a calibration comes from one set-up at one rate"
                )
            blows.timing = blows.timing or timing_for(rig, record.sample_rate_hz)
            recorded = rig.model_copy(update={"load_cell": LoadCell()}) if record.has_force else rig
            windows = windows_in(recorded, blows.timing, record.blocks())
            if not windows:
                blows.skipped.append(f"{file} holds no impact")
            blows.examples += _examples(
                windows, record.has_force, file, labels, row, len(rig.sensors)
            )
    if not blows.examples:
        raise InputError(f"{', '.join(map(str, paths))}: holds no impact")
    return blows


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
    windows: list[Window], has_force: bool, file: Path, labels: Labels, row: int, sensors: int
) -> Iterator[Example]:
    """The label's mass, speed and class are those of the hardest blow. The others are rebounds."""

    def size(window: Window) -> float:
        samples = window.samples[window.trigger_at :, :sensors]
        return float(np.nansum(np.fmax.reduce(samples) - np.fmin.reduce(samples)))

    for number, window in enumerate(
        sorted(windows, key=size, reverse=True) if len(windows) > 1 else windows
    ):
        example = _labelled(str(file), labels, row)
        example.window, example.force_N = window, window.samples[:, -1] if has_force else None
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
