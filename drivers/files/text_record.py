"""Records in delimited text, as oscilloscopes and spreadsheets write them."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic_core import from_json

from ...models.arrays import Array
from ...models.errors import InputError
from . import delimited
from .delimited import Row, is_number, split_rows
from .headings import UNITS, plain, stated_rate_hz, unit_after
from .record_file import Column, RecordFile

CHUNK_CHARACTERS = 1 << 17


class TextRecord(RecordFile):
    def __init__(self, path: Path, names: list[str]) -> None:
        """The names that are sought tell the header from a preamble."""
        self._path = path
        with delimited.open_text(path) as file:
            self._head = head = file.read(delimited.HEAD_CHARACTERS)
        if "\0" in head:
            raise InputError(f"{path}: not text, and not named .wav, .tdms, .uff, .mat or .npy")
        self._delimiter, first = _first_numbers(path, head)
        lines = head.split("\n", first.line - 1)[:-1]
        above = list(split_rows(path, lines, self._delimiter))
        header = _header(above, names, first)
        below = [row for row in above if header and row.line > header.line]
        units = next(filter(_holds_units, below), Row(0, []))
        # A first row with a bad cell is still data, and must be reported as such.
        damaged = (row for row in below if row is not units and _may_be_samples(row.cells))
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
        line = self._first_line
        for text in self._texts():
            values = self._parse_plain(text)
            if values is not None and max(indices) < values.shape[1] <= len(self.columns):
                line += len(values)
                yield values.take(indices, axis=1)
                continue
            values = self._parse_by_cell(text, line, indices)
            line += text.count("\n")
            if len(values):
                yield values

    def _texts(self) -> Iterator[str]:
        """The lines of samples, many at a time."""
        if len(self._head) < delimited.HEAD_CHARACTERS:
            self.fraction_read = 1.0
            yield self._head.split("\n", self._first_line - 1)[-1]
            return
        size = self._path.stat().st_size
        with delimited.open_text(self._path) as file:
            for _ in range(self._first_line - 1):
                file.readline()
            while text := file.read(CHUNK_CHARACTERS) + file.readline(CHUNK_CHARACTERS):
                self.fraction_read = os.lseek(file.fileno(), 0, os.SEEK_CUR) / size
                yield text

    def _parse_plain(self, text: str) -> Array | None:
        """A row for each line, if all cells are plain numbers.

        They are read as one JSON list, which takes a third of the time of `np.loadtxt`.
        """
        delimiter = self._delimiter
        if delimiter != ",":
            if "," in text and "." in text:
                return None
            text = text.replace(",", ".")
            if delimiter == " ":
                text = "\n".join(",".join(line.split()) for line in text.split("\n"))
            text = text.replace(delimiter, ",")
        text = text.removesuffix("\n") + "\n"
        if text.endswith(",\n"):
            text = text.replace(",\n", "\n")
        width = text.count(",", 0, text.index("\n")) + 1
        text = text.replace("nan", "NaN") if "n" in text else text
        # An infinity stands for each line end, to show that all rows are of one width.
        text = "," + text.replace("\n", ",Infinity,")
        text = text.replace(",+", ",") if "+" in text else text
        try:
            cells = from_json(f"[{text[1:-1]}]")
            values = np.fromiter(cells, float, len(cells)).reshape(-1, width + 1)
        except (ValueError, TypeError, OverflowError):
            return None
        line_ends = np.isinf(values)
        is_even = np.count_nonzero(line_ends) == np.count_nonzero(line_ends[:, -1]) == len(values)
        return values[:, :-1] if is_even else None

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
    doubtful = None
    for number, match in enumerate(re.finditer(r".*\n?", head), start=1):
        line = match[0]
        for delimiter in (*delimited.DELIMITERS, " "):
            for row in split_rows(path, [line], delimiter, number) if delimiter in line else ():
                if is_number(row.cells[0]) and _mostly_numbers(row.cells):
                    return delimiter, row
                if doubtful is None and _may_be_samples(row.cells):
                    doubtful = delimiter, row
    if doubtful is None:
        cause = "no rows of numbers near its start" if head.strip() else "the file is empty"
        raise InputError(f"{path}: no samples: {cause}")
    return doubtful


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


def _may_be_samples(cells: list[str]) -> bool:
    return len(cells) > 1 and is_number(cells[0]) or _mostly_numbers(cells)


def _mostly_numbers(cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    return numbers >= 2 and 2 * numbers > sum(not delimited.is_blank(cell) for cell in cells)
