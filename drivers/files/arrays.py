"""Records that are arrays: NumPy, MATLAB and UFF."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...models.arrays import Array
from ...models.errors import InputError
from .headings import stated_rate_hz
from .record_file import (
    CHUNK_ROWS,
    Column,
    RecordFile,
    optional_library,
    refusing_damage,
    select_columns,
)

MAX_COLUMNS = 1024
_MAPPED_ROWS = 8 * CHUNK_ROWS
_UFF_FUNCTION, _UFF_TIME_RESPONSE, _UFF_TIME_AXIS = 58, 1, 17


class LoadedRecord(RecordFile):
    """A file that its library can only read whole."""

    def __init__(self, path: Path, series: list[tuple[Column, Array]]) -> None:
        if not series:
            raise InputError(f"{path}: holds no time record")
        self._path = path
        self.columns = [column for column, _ in series]
        self._values = [values for _, values in series]

    def chunks(self, indices: list[int]) -> Iterator[Array]:
        chosen = [self._values[index] for index in indices]
        rows = len(chosen[0])
        if any(len(values) != rows for values in chosen):
            lengths = (f"{self.columns[i].heading} has {len(self._values[i])}" for i in indices)
            raise InputError(f"{self._path}: the numbers of samples differ: {', '.join(lengths)}")
        for first in range(0, rows, CHUNK_ROWS):
            self.fraction_read = min(first + CHUNK_ROWS, rows) / rows
            yield np.column_stack([values[first : first + CHUNK_ROWS] for values in chosen])


class NpyRecord(RecordFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        array = self._map()
        fields = {name: array[name] for name in array.dtype.names or ()}
        self.columns = _from_variables(path, fields or {"": array}).columns

    def _map(self) -> Array:
        with refusing_damage(self._path, "a NumPy array of numbers"):
            array = np.squeeze(np.lib.format.open_memmap(self._path, mode="r"))
        return _by_sample(array) if array.ndim == 2 else array

    def chunks(self, indices: list[int]) -> Iterator[Array]:
        rows = len(self._map())
        for first in range(0, rows, _MAPPED_ROWS):
            # Mapped anew each time, or the pages that were read would add up to the whole file.
            mapped = self._map()
            for start in range(first, min(first + _MAPPED_ROWS, rows), CHUNK_ROWS):
                part = mapped[start : start + CHUNK_ROWS]
                self.fraction_read = (start + len(part)) / rows
                if part.dtype.names:
                    yield np.column_stack([part[self.columns[i].heading] for i in indices])
                else:
                    yield select_columns(np.array(part, order="C").reshape(len(part), -1), indices)


def _by_sample(matrix: Array) -> Array:
    """The longer side is time."""
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def load_npz(path: Path) -> LoadedRecord:
    with path.open("rb") as file, refusing_damage(path, "a NumPy archive of numbers"):
        return _from_variables(path, dict(np.load(file)))


def load_mat(path: Path) -> LoadedRecord:
    from scipy.io import loadmat  # Slow to import.

    with refusing_damage(path, "a MATLAB file"):
        try:
            variables = loadmat(path, simplify_cells=True)
        except NotImplementedError as error:
            raise InputError(f"{path}: MATLAB's -v7.3 is not read; save it with -v7") from error
    structs = [value for value in variables.values() if isinstance(value, dict)]
    return _from_variables(path, variables | structs[0] if len(structs) == 1 else variables)


def load_uff(path: Path) -> LoadedRecord:
    pyuff = optional_library("pyuff", path)
    with refusing_damage(path, "UFF"):
        file = pyuff.UFF(str(path))
        kinds = file.get_set_types()
        functions = [file.read_sets(i) for i, kind in enumerate(kinds) if kind == _UFF_FUNCTION]
    if not functions:
        raise InputError(f"{path}: cut off, or holds no data set 58")
    series = []
    for function in functions:
        in_time = function["abscissa_spec_data_type"] == _UFF_TIME_AXIS
        if function["func_type"] != _UFF_TIME_RESPONSE and not (
            in_time and not function["func_type"]
        ):
            continue
        name = next((function[k] for k in ("rsp_ent_name", "id1") if function[k] != "NONE"), "")
        values, stated = function["data"], function["num_pts"]
        if len(values) < stated:
            raise InputError(f"{path}: cut off: {name} has {len(values)} of {stated} samples")
        if not function["abscissa_spacing"] or function["abscissa_inc"] <= 0:
            raise InputError(f"{path}: the samples of {name} are not evenly spaced")
        unit = function["ordinate_axis_units_lab"].replace("NONE", "")
        series.append((Column(name, unit, 1 / function["abscissa_inc"]), values[:stated]))
    if not series:
        raise InputError(f"{path}: holds no time record, only spectra or other functions")
    return LoadedRecord(path, series)


def _from_variables(path: Path, variables: Mapping[str, Any]) -> LoadedRecord:
    """Vectors are named columns, one matrix is unnamed columns, and a scalar may be the rate."""
    arrays = {name: np.squeeze(value) for name, value in variables.items()}
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}
    rates_hz = (stated_rate_hz(name, float(a)) for name, a in arrays.items() if a.ndim == 0)
    rate_hz = next(filter(None, rates_hz), None)
    series = [(Column(name, "", rate_hz), a) for name, a in arrays.items() if a.ndim == 1]
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    if matrices:
        largest = max(matrices, key=lambda name: arrays[name].size)
        matrix = arrays[largest]
        if rivals := [n for n in matrices if n != largest and arrays[n].size == matrix.size]:
            raise InputError(f"{path}: either {largest} or {rivals[0]} may hold the samples")
        if min(matrix.shape) > MAX_COLUMNS:
            raise InputError(f"{path}: an array of {matrix.shape} has over {MAX_COLUMNS} channels")
        series = [(Column("", "", rate_hz), values) for values in _by_sample(matrix).T] + series
    return LoadedRecord(path, series)
