"""A recorded file as blocks of the rig's channels, whatever its format."""

import csv
import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from ...models.arrays import Array
from ...models.block import Block
from ...models.errors import InputError
from ...models.rig import Rig
from . import arrays, time_column
from .channel_map import map_channels
from .record_file import RecordFile
from .tdms import TdmsRecord
from .text_record import TextRecord

MAX_UPSAMPLING = 20
MAX_DOWNSAMPLING = 10_000


def open_record(
    path: Path,
    rig: Rig,
    *,
    rate_hz: float | None = None,
    assumed_rate_hz: float | None = None,
    with_force: bool = False,
) -> "Recording":
    """Opens a record, resampled to `rate_hz` if that is given.

    `assumed_rate_hz` is for a file that states no rate. With `with_force`, the file's force
    column, if any, becomes a last channel even where the rig has no load cell.
    """
    return Recording(path, _open_file(path, rig), rig, rate_hz, assumed_rate_hz, with_force)


def _open_file(path: Path, rig: Rig) -> RecordFile:
    if path.stat().st_size == 0:
        raise InputError(f"{path}: no samples: the file is empty")
    match path.suffix.lower():
        case ".wav":
            from .wav import WavRecord  # Loads a shared library.

            return WavRecord(path)
        case ".tdms":
            return TdmsRecord(path)
        case ".uff" | ".unv" | ".uff58" | ".uf":
            return arrays.load_uff(path)
        case ".mat":
            return arrays.load_mat(path)
        case ".npy":
            return arrays.NpyRecord(path)
        case ".npz":
            return arrays.load_npz(path)
    names = [name for channel in rig.channels for name in (channel.column, channel.name) if name]
    return TextRecord(path, names)


class Recording:
    sample_rate_hz: float
    """Of the blocks."""
    file_rate_hz: float
    has_force: bool
    """Whether the last channel is a force from the file. A load cell that it lacks reads NaN."""

    def __init__(
        self,
        path: Path,
        file: RecordFile,
        rig: Rig,
        rate_hz: float | None,
        assumed_rate_hz: float | None,
        with_force: bool,
    ) -> None:
        self.path, self._file = path, file
        sensors, force, self._time = map_channels(path, file, rig, with_force)
        picks = [*sensors, force] if force else sensors
        self._scales = np.array([pick.scale for pick in picks])
        self._indices = [pick.column for pick in ([*picks, self._time] if self._time else picks)]

        chunks = file.chunks(self._indices)
        first = next(chunks, None)
        if first is None:
            raise InputError(f"{path}: no samples")
        self._unread: Iterator[Array] | None = chain([first], chunks)
        self.has_force = bool(force and not np.isnan(first[:, len(sensors)]).all())
        self._width = len(sensors) + bool(self.has_force or rig.load_cell)
        self._scales = self._scales[: self._width]
        likely_hz = [hz for hz in (rate_hz, assumed_rate_hz) if hz]
        if self._time:
            self.file_rate_hz = time_column.measure_rate_hz(path, self._times_s(first), likely_hz)
        elif stated_hz := self._stated_rate_hz():
            # UFF, for one, stores the period in six digits.
            close = (hz for hz in likely_hz if math.isclose(hz, stated_hz, rel_tol=1e-5))
            self.file_rate_hz = next(close, float(f"{stated_hz:.9g}"))
        elif assumed_rate_hz:
            self.file_rate_hz = assumed_rate_hz
        else:
            raise InputError(
                f"{path}: has no time column and states no sample rate; "
                "give [source] sample_rate_hz in the rig file"
            )
        self.sample_rate_hz = rate_hz or self.file_rate_hz
        if not 1 / MAX_DOWNSAMPLING <= self.sample_rate_hz / self.file_rate_hz <= MAX_UPSAMPLING:
            raise InputError(
                f"{path}: its sample rate of {self.file_rate_hz:g} Hz is too far from "
                f"{self.sample_rate_hz:g} Hz to resample; if that rate is wrong, "
                "name the time column with its unit, such as time_ms"
            )

    @property
    def fraction_read(self) -> float:
        return self._file.fraction_read

    def blocks(self) -> Iterator[Block]:
        """The whole record from sample 0. A file that is cut off raises InputError at the cut."""
        chunks = self._unread or self._file.chunks(self._indices)
        self._unread = None
        blocks = self._blocks_at_file_rate(chunks)
        if self.sample_rate_hz == self.file_rate_hz:
            return blocks
        from .resample import resample  # SciPy's signal package is slow to import.

        return resample(blocks, self.file_rate_hz, self.sample_rate_hz)

    def _stated_rate_hz(self) -> float | None:
        columns = [self._file.columns[index] for index in self._indices]
        for column in columns:
            if not math.isclose(column.rate_hz or 0, columns[0].rate_hz or 0, rel_tol=1e-6):
                raise InputError(
                    f"{self.path}: {columns[0].heading} and {column.heading} differ in sample rate"
                )
        return columns[0].rate_hz

    def _times_s(self, chunk: Array) -> Array:
        assert self._time
        return np.multiply(chunk[:, -1], self._time.scale, dtype=float)

    def _blocks_at_file_rate(self, chunks: Iterator[Array]) -> Iterator[Block]:
        position, last_time_s = 0, np.empty(0)
        for chunk in chunks:
            samples, row = self._to_channels(chunk), 0
            if self._time:
                times_s = np.concatenate([last_time_s, self._times_s(chunk)])
                for after, missing in time_column.find_gaps(self.path, times_s, self.file_rate_hz):
                    end = after - len(last_time_s)
                    if end > row:
                        yield Block(position, samples[row:end])
                    position, row = position + end - row + missing, end
                last_time_s = times_s[-1:]
            yield Block(position, samples[row:])
            position += len(samples) - row

    def _to_channels(self, chunk: Array) -> Array:
        values = chunk[:, : len(self._scales)]
        with np.errstate(over="ignore", invalid="ignore"):
            values = values * self._scales if (self._scales != 1).any() else values
            samples = np.ascontiguousarray(values, np.float32)
        if samples.shape[1] < self._width:
            samples = np.pad(samples, ((0, 0), (0, 1)), constant_values=np.nan)
        if (infinite := np.isinf(samples)).any():
            samples[infinite] = np.nan  # Oscilloscopes write infinity when over range.
        return samples


def write_record(
    path: Path, rig: Rig, samples: Array, sample_rate_hz: float, force_N: Array | None = None
) -> None:
    """Writes CSV. `samples` has a column per sensor, and perhaps then the load cell's."""
    headings = [s.name + ("_mm" if s.is_displacement else "") for s in rig.sensors]
    columns = [np.arange(len(samples)) / sample_rate_hz, samples[:, : len(headings)]]
    if force_N is None and samples.shape[1] > len(headings):
        force_N = samples[:, -1]
    if force_N is not None:
        headings.append(f"{rig.load_cell.name if rig.load_cell else 'force'}_N")
        columns.append(force_N)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(["time_s", *headings])
        formats = ["%.12g"] + ["%.7g"] * len(headings)
        np.savetxt(file, np.column_stack(columns), fmt=formats, delimiter=",")
