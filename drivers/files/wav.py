"""WAV records, through libsndfile."""

import re
from collections.abc import Iterator
from pathlib import Path

import soundfile

from ...models.arrays import Array
from ...models.errors import InputError
from .record_file import CHUNK_ROWS, FULL_SCALE, Column, RecordFile, refusing_damage, select_columns

# A recorder that writes to a pipe cannot know the length, and states about the largest there is.
_UNKNOWN_LENGTHS = {0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF}


class WavRecord(RecordFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        with refusing_damage(path, "WAV"), soundfile.SoundFile(path) as file:
            unit = "" if file.subtype in ("FLOAT", "DOUBLE") else FULL_SCALE
            self.columns = [Column("", unit, file.samplerate)] * file.channels

    def chunks(self, indices: list[int]) -> Iterator[Array]:
        with refusing_damage(self._path, "WAV"), soundfile.SoundFile(self._path) as file:
            while len(chunk := file.read(CHUNK_ROWS, dtype="float32", always_2d=True)):
                self.fraction_read = file.tell() / file.frames
                yield select_columns(chunk, indices)
            # libsndfile reads what there is, and mentions the rest only in its log.
            short = re.search(r"^data\s*: (\d+) \(should be (\d+)\)", file.extra_info, re.M)
        if short and int(short[1]) not in _UNKNOWN_LENGTHS:
            raise InputError(f"{self._path}: cut off after {short[2]} of {short[1]} data bytes")
