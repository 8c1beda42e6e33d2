"""Records in delimited text, as oscilloscopes and spreadsheets write them."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...models.arrays import Array
from ...models.errors import InputError
from . import delimited
from .delimited import Row, is_number, split_rows
from .headings import UNITS, plain, stated_rate_hz, unit_after
from .record_file import Column, RecordFile

CHUNK_CHARACTERS = 1 << 20


class TextRecord(RecordFile):
    def __init__(self, path: Path, names: list[str]) -> None:
        """The names that are sought tell the header from a preamble."""
        self._path = path
        with delimited.open_text(path) as file:
            head = file.read(delimited.HEAD_CHARACTERS)
        if "\0" in head:
            raise InputError(f"{path}: not text, and not named .wav, .tdms, .uff, .mat or .npy")
        self._delimiter, first = _first_numbers(path, head)
        lines = head.split("\n", first.line - 1)[:-1]
        above = list(split_rows(path, lines, self._delimiter))
        header = _header(above, names, first)
        below = [row for row in above if header and row.line > header.line]
        units = next(filter(_holds_units, below), Row(0, []))
        # A first row with a bad cell is still data, and must be reported as such.
        damaged = (row for row in below if row is not units and _mostly_numbers(row.cells))
        self._first_line = next(damaged, first).line

        settings = [(row.cells[0], row.cell(1)) for row in above]
        headings = header.cells if header else [""] * _filled_width(first)
        if [plain(heading) for heading in headings if heading][-2:] == ["start", "increment"]:
            # Rigol puts these two settings beside the names, with their values beside the units.
            width = [plain(heading) for heading in headings].index("increment") - 1
            settings = [("increment", row.cell(width + 1)) for row in below]
            headings = headings[:width]
        rates_hz = (
            stated_rate_hz(name, float(value.replace(",", ".").replace("−", "-")))
            for name, value in settings
            if is_number(value)
        )
        rate_hz = next(filter(None, rates_hz), None)
        self.columns = [Column(name, units.cell(i), rate_hz) for i, name in enumerate(headings)]

    def chunks(self, indices: list[int]) -> Iterator[Array]:
        size = self._path.stat().st_size
        with delimited.open_text(self._path) as file:
            for _ in range(self._first_line - 1):
                file.readline()
            line = self._first_line
            while text := file.read(CHUNK_CHARACTERS) + file.readline(CHUNK_CHARACTERS):
                self.fraction_read = os.lseek(file.fileno(), 0, os.SEEK_CUR) / size
                values = self._parse_clean(text, indices)
                if values is None:
                    values = self._parse_by_cell(text, line, indices)
                if len(values):
                    yield values
                line += text.count("\n")

    def _parse_clean(self, text: str, indices: list[int]) -> Array | None:
        """NumPy's fast parser. None if the text needs a closer look."""
        delimiter = self._delimiter
        if delimiter != "," and "." not in text:
            text = text.replace(",", ".")
        lines = text.rstrip("\n").split("\n")
        if not lines[0].strip() or any(lines[0].split(delimiter)[len(self.columns) :]):
            return None
        try:
            values = np.loadtxt(
                lines,
                delimiter=delimiter.strip(" ") or None,
                usecols=indices,
                comments=None,
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            return None
        # Given `usecols`, NumPy overlooks rows with too many or too few fields.
        is_even = text.count(delimiter) == len(values) * lines[0].count(delimiter)
        return values if is_even else None

    def _parse_by_cell(self, text: str, line: int, indices: list[int]) -> Array:
        path = self._path
        rows = list(split_rows(path, io.StringIO(text), self._delimiter, line))
        rows = [row for row in rows if not row.cells[0].startswith("#") or len(row.cells) > 1]
        delimited.check_decimal_marks(path, rows, indices, self._delimiter)
        headings = [self.columns[index].heading or str(index + 1) for index in indices]
        values = np.empty((len(rows), len(indices)))
        for row, out in zip(rows, values, strict=True):
            delimited.check_width(path, row, len(self.columns))
            if len(row.cells) <= max(indices):
                raise InputError(
                    f"{path}: line {row.line} is cut off: "
                    f"it has {len(row.cells)} of {len(self.columns)} fields"
                )
            out[:] = [
                delimited.parse_number(path, row.line, heading, row.cells[index])
                for heading, index in zip(headings, indices, strict=True)
            ]
        return values


def _first_numbers(path: Path, head: str) -> tuple[str, Row]:
    """The delimiter and the first row of samples.

    A preamble can be mostly numbers too (`Scale,0.5,0.5`), but its rows start with a word.
    """
    after_a_word = None
    for number, line in enumerate(io.StringIO(head), start=1):
        for delimiter in (*delimited.DELIMITERS, " "):
            if delimiter not in line:
                continue
            for row in split_rows(path, [line], delimiter, number):
                if _mostly_numbers(row.cells):
                    if is_number(row.cells[0]):
                        return delimiter, row
                    after_a_word = after_a_word or (delimiter, row)
    if after_a_word is None:
        cause = "no rows of plain numbers near its start" if head.strip() else "the file is empty"
        raise InputError(f"{path}: no samples: {cause}")
    return after_a_word


def _header(above: list[Row], names: list[str], first: Row) -> Row | None:
    """The row that names most channels, or else the last one as wide as the data."""

    def named(row: Row) -> int:
        return sum(any(unit_after(name, cell) is not None for cell in row.cells) for name in names)

    wide = [row for row in above if len(row.cells) >= _filled_width(first)]
    if len(above) == len(wide) == 1:
        return wide[0]
    ranked = [(named(row), not _holds_units(row), row) for row in above if len(row.cells) > 1]
    return max((rank for rank in ranked if rank[0] or rank[2] in wide), default=(0, 0, None))[2]


def _filled_width(row: Row) -> int:
    return max(index for index, cell in enumerate(row.cells) if cell) + 1


def _holds_units(row: Row) -> bool:
    return any(plain(cell) in UNITS for cell in row.cells)


def _mostly_numbers(cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    return numbers >= 2 and 2 * numbers > sum(not delimited.is_blank(cell) for cell in cells)
