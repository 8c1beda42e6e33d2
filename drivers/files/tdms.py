"""NI TDMS records, through npTDMS."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...models.arrays import Array
from ...models.errors import InputError
from .record_file import CHUNK_ROWS, Column, RecordFile, optional_library, refusing_damage


class TdmsRecord(RecordFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._library = optional_library("nptdms", path)
        self._is_cut_off = False
        with self._open() as file:
            channels = _analog_channels(file)
        if not channels:
            raise InputError(f"{path}: holds no analog time record, only digital lines or text")
        uses = Counter(channel.name for channel in channels)
        self.columns = [
            Column(
                channel.name if uses[channel.name] == 1 else f"{channel.group_name}/{channel.name}",
                str(channel.properties.get("unit_string", "")),
                1 / period_s if (period_s := channel.properties.get("wf_increment")) else None,
            )
            for channel in channels
        ]

    def chunks(self, indices: list[int]) -> Iterator[Array]:
        with self._open() as file:
            analog = _analog_channels(file)
            channels = [analog[index] for index in indices]
            rows = min(map(len, channels))
            # npTDMS reads a stored chunk whole, however little of it is asked for.
            step = max(CHUNK_ROWS, len(next(channels[0].data_chunks(), ())))
            for first in range(0, rows, step):
                count = min(step, rows - first)
                values = np.column_stack([channel.read_data(first, count) for channel in channels])
                for start in range(0, count, CHUNK_ROWS):
                    self.fraction_read = min(first + start + CHUNK_ROWS, rows) / rows
                    yield values[start : start + CHUNK_ROWS]
            if self._is_cut_off or rows < max(map(len, channels)):
                shortest = min(channels, key=len).name
                raise InputError(f"{self._path}: cut off: {shortest} ends after {rows} samples")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """npTDMS mentions a cut in a segment's header only in its log."""

        def note_cut(record: logging.LogRecord) -> bool:
            is_cut = record.getMessage().startswith("Last segment")
            self._is_cut_off |= is_cut
            return not is_cut

        log = logging.getLogger("nptdms.reader")
        log.addFilter(note_cut)
        try:
            with (
                refusing_damage(self._path, "TDMS"),
                self._library.TdmsFile.open(self._path) as file,
            ):
                self._is_cut_off |= file.file_status.incomplete_final_segment
                yield file
        finally:
            log.removeFilter(note_cut)


def _analog_channels(file: Any) -> list[Any]:
    """Digital lines are stored as single bytes."""
    channels = (channel for group in file.groups() for channel in group.channels())
    return [c for c in channels if c.dtype.kind in "fiu" and c.dtype.itemsize > 1]
