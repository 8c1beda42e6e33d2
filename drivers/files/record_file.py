"""What the reader of each format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ...models.arrays import Array
from ...models.errors import InputError

CHUNK_ROWS = 1 << 16
FULL_SCALE = "full scale"
"""The unit of integer audio samples, which are read as -1 to 1."""


class Column(NamedTuple):
    heading: str
    """Empty where the format has no names."""
    unit: str = ""
    rate_hz: float | None = None


class RecordFile(ABC):
    """A file's columns as they are stored, before the rig gives them a meaning."""

    columns: list[Column]
    fraction_read = 0.0

    @abstractmethod
    def chunks(self, indices: list[int]) -> Iterator[Array]:
        """These columns from the start, (rows, indices) at a time. No chunk is empty."""


def select_columns(chunk: Array, indices: list[int]) -> Array:
    return chunk if indices == list(range(chunk.shape[1])) else chunk.take(indices, axis=1)


@contextmanager
def refusing_damage(path: Path, format_name: str) -> Iterator[None]:
    """The formats' libraries raise errors of every type on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path}: cut off, damaged or not {format_name}: {error}") from error


def optional_library(name: str, path: Path) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"{path}: this format needs impactd's `files` extra") from error
