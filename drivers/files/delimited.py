"""Cells and numbers in delimited text, for records and tables alike."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...models.errors import InputError

DELIMITERS = ("\t", ";", ",")
HEAD_CHARACTERS = 1 << 16
"""The column names must come within this much of the start."""

_BLANKS = {"", "n/a", "na", "#n/a", "null"}
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def open_text(path: Path) -> io.TextIOWrapper:
    """UTF-8, or what a byte-order mark says."""
    file = path.open("rb")
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")


def split_rows(
    path: Path, lines: Iterable[str], delimiter: str, first_line: int = 1
) -> Iterator[Row]:
    """The rows that hold anything. A space as the delimiter stands for any run of spaces."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield Row(first_line + reader.line_num - 1, cells)
    except csv.Error as error:
        raise InputError(f"{path}: line {first_line + reader.line_num - 1}: {error}") from error


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.replace("−", "-")) is not None


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def parse_number(path: Path, line: int, heading: str, cell: str) -> float:
    """NaN for a blank cell. `check_decimal_marks` must have passed the cell."""
    if is_number(cell):
        return float(cell.replace("−", "-").replace(",", "."))
    if is_blank(cell):
        return math.nan
    raise InputError(f"{path}: line {line}, column {heading}: {cell[:40]!r} is not a number")


def check_decimal_marks(path: Path, rows: list[Row], indices: list[int], delimiter: str) -> None:
    """Refuses numbers in which a comma or a point might separate thousands."""
    cells = [(row.line, row.cell(index)) for row in rows for index in indices]
    with_comma = [(line, cell) for line, cell in cells if "," in cell and is_number(cell)]
    if not with_comma:
        return
    line, cell = with_comma[0]
    for other_line, other in cells:
        if "." in other and is_number(other):
            raise InputError(
                f"{path}: line {line} has {cell!r} and line {other_line} has {other!r}: "
                "use one decimal mark and no thousands separator"
            )
    if delimiter != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        raise InputError(
            f"{path}: line {line}: the comma in {cell!r} may mark decimals or thousands: "
            "use a decimal point and no thousands separator"
        )


def check_width(path: Path, row: Row, width: int) -> None:
    if any(row.cells[width:]):
        raise InputError(
            f"{path}: line {row.line} has {len(row.cells)} fields for {width} columns; "
            "decimal commas need semicolons between the fields"
        )
