"""The fast way through text whose rows are alike, with plain numbers where they are needed."""

from collections.abc import Callable, Mapping
from operator import methodcaller
from typing import Any

import numpy as np
from pydantic_core import from_json

from ...models.arrays import Array
from .delimited import is_number

LONG_CELL = 17
"""Characters. Past 15 digits, `np.loadtxt` takes three times as long as a JSON parser."""


def parse_plain(
    text: str,
    delimiter: str,
    indices: list[int],
    most_cells: int,
    converters: Mapping[Any, Callable[[str], float]] | None = None,
) -> Array | None:
    """(rows, indices), or None if the text needs a closer look."""
    if delimiter != "," and "," in text:
        if "." in text and not converters:
            return None
        text = text.replace(",", ".")
    lines = text.strip("\n").split("\n")
    cells = lines[0].split(None if delimiter == " " else delimiter)
    filled = len(cells) - (not cells[-1].strip()) if cells else 0
    if not max(indices) < filled <= most_cells or '"' in text:
        return None
    try:
        if len(lines[0]) > LONG_CELL * len(cells) and not converters:
            values = _parse_as_json(lines, delimiter, len(cells))
            if values is not None:
                return values.take(indices, axis=1)
        if delimiter == " ":
            return np.loadtxt(lines, comments=None, converters=converters, ndmin=2)[:, indices]
        if cells[0] or 0 not in indices:
            return _parse_columns(text, lines, delimiter, indices, converters)
        # LabVIEW and Yokogawa leave the time blank.
        others = [index for index in indices if index]
        values = _parse_columns(text, lines, delimiter, others or [1], converters)
        if values is None or text.count(f"\n{delimiter}") < len(values) - 1:
            return None
        return np.insert(values[:, : len(others)], indices.index(0), np.nan, axis=1)
    except ValueError:
        return None


def _parse_columns(
    text: str, lines: list[str], delimiter: str, indices: list[int], converters: Any
) -> Array | None:
    """`np.loadtxt` does not look past the columns that it is asked for, so the width is checked."""
    cells = lines[0].removesuffix(delimiter).split(delimiter)
    last, separators = len(cells) - 1, lines[0].count(delimiter)
    reaches_end = last in indices or is_number(cells[last].strip())
    values = np.loadtxt(
        lines,
        delimiter=delimiter,
        comments=None,
        usecols=[*indices, last] if reaches_end and last not in indices else indices,
        converters=converters,
        ndmin=2,
    )
    if reaches_end:  # No row is too short, so none is too long if the sum is right.
        is_even = text.count(delimiter) == separators * len(values)
    else:
        is_even = set(map(methodcaller("count", delimiter), lines)) == {separators}
    return values[:, : len(indices)] if is_even else None


def _parse_as_json(lines: list[str], delimiter: str, width: int) -> Array | None:
    """As one flat list. An infinity stands for each line end, to show that the rows are even."""
    text = ",Infinity,".join(lines).replace(delimiter, ",")
    if "true" in text or "false" in text:  # They would pass for 1 and 0.
        return None
    try:
        cells = from_json(f"[{text},Infinity]")
        values = np.fromiter(cells, float, len(cells)).reshape(-1, width + 1)
    except ValueError, TypeError, OverflowError:
        return None
    line_ends = np.isinf(values)
    is_even = np.count_nonzero(line_ends) == np.count_nonzero(line_ends[:, -1]) == len(lines)
    return values if is_even else None
