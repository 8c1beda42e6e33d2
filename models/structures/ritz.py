"""The Ritz method for five fields on a surface, in products of functions of x and of y. SI units.

An energy is a sum of terms. Each is a quadratic form in the fields' derivatives, summed over
quadrature points. Matrices are assembled by sum factorisation (Orszag 1980).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, Protocol

import numpy as np
from numpy.polynomial import legendre

from ..arrays import Array

# The displacements in the surface, the transverse shear strains, and the deflection.
U, V, SHEAR_X, SHEAR_Y, W = range(5)
# Each is a field, and the orders of its derivative in x and in y.
DERIVATIVES = (
    *((field, x, y) for field in range(5) for x, y in ((0, 0), (1, 0), (0, 1))),
    *((W, x, y) for x, y in ((2, 0), (1, 1), (0, 2))),
)
_FIELD_OF = np.array([field for field, _, _ in DERIVATIVES])
VALUE = np.array([[entry == (field, 0, 0) for entry in DERIVATIVES] for field in range(5)], float)
"""Each field itself, as a combination of DERIVATIVES."""
D_DX, D_DY = (
    np.array([[(f, x + dx, y + dy) == to for to in DERIVATIVES] for f, x, y in DERIVATIVES], float)
    for dx, dy in ((1, 0), (0, 1))
)
"""`combination @ D_DX` is that combination's derivative."""


class Axis(Protocol):
    count: int

    def at(self, places_m: Array, order: int = 0) -> Array:
        """(..., count): the functions, or a derivative of them."""

    def quadrature(self) -> tuple[Array, Array]:
        """Places and weights that integrate products of the functions and a smooth field."""


class LegendreAxis:
    """Orthonormal polynomials along a side that is centred on zero."""

    def __init__(self, length_m: float, count: int) -> None:
        self._half_m, self.count = length_m / 2, count
        unit = np.diag(np.sqrt((2 * np.arange(count) + 1) / length_m))
        self._series = [legendre.legder(unit, order, 1 / self._half_m) for order in range(3)]

    def at(self, places_m: Array, order: int = 0) -> Array:
        series = self._series[order]
        return legendre.legvander(places_m / self._half_m, len(series) - 1) @ series

    def quadrature(self) -> tuple[Array, Array]:
        nodes, weights = legendre.leggauss(self.count + 2)
        return nodes * self._half_m, weights * self._half_m


class FourierAxis:
    """Orthonormal sines and cosines around a circumference."""

    def __init__(self, length_m: float, count: int) -> None:
        self._length_m, self.count = length_m, count | 1
        index = np.arange(self.count)
        self._wavenumbers = (index + 1) // 2 * 2 * math.pi / length_m
        self._phases = index % 2 * math.pi / 2
        self._sizes = np.sqrt(np.where(index, 2, 1) / length_m)

    def at(self, places_m: Array, order: int = 0) -> Array:
        angles = places_m[..., None] * self._wavenumbers + self._phases + order * math.pi / 2
        return self._sizes * self._wavenumbers**order * np.cos(angles)

    def quadrature(self) -> tuple[Array, Array]:
        count = self.count + 4
        shares = (np.arange(count) + 0.5) / count - 0.5
        return shares * self._length_m, np.full(count, self._length_m / count)


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of points. Those of a row share their x, and on a grid all rows share their y too."""

    axes: tuple[Axis, Axis]
    x_m: Array
    """(rows,)."""
    y_m: Array
    """(rows or 1, columns)."""

    @cached_property
    def functions(self) -> tuple[Array, Array]:
        """Along x and along y, by the order of the derivative."""
        along_x, along_y = (
            np.array([axis.at(places_m, order) for order in range(3)])
            for axis, places_m in zip(self.axes, (self.x_m, self.y_m), strict=True)
        )
        return along_x, along_y

    def evaluate(self, vectors: Array, derivative: int) -> Array:
        """(rows, columns, vectors), from coefficients of (5, functions of x, of y, vectors)."""
        (field, x, y), (along_x, along_y) = DERIVATIVES[derivative], self.functions
        return along_y[y] @ np.tensordot(along_x[x], vectors[field], 1)


class Term(NamedTuple):
    points: Points
    weights: Array
    """(rows, columns)."""
    form: Array
    """(rows or 1, DERIVATIVES, DERIVATIVES)."""

    def equals(self, other: Term) -> bool:
        same_numbers = (self.form == other.form).all() and (self.weights == other.weights).all()
        return self.points is other.points and bool(same_numbers)


def quadratic_form(combinations: Array, matrix: Array) -> Array:
    """For a `Term`, from a matrix over (..., n, DERIVATIVES) combinations."""
    return (combinations.mT @ matrix @ combinations).reshape(-1, len(DERIVATIVES), len(DERIVATIVES))


def assemble(terms: Sequence[Term], fields: Sequence[int]) -> Array:
    """The matrix over the coefficients of these fields. The other fields are zero."""
    nx, ny = (axis.count for axis in terms[0].points.axes)
    factors: dict[tuple[int, int], list[tuple[Array, Array]]] = {}
    for points, weights, form in terms:
        along_x, along_y = points.functions
        in_use = np.isin(_FIELD_OF, fields)
        used = form.any(0) & in_use & in_use[:, None] & (_FIELD_OF[:, None] <= _FIELD_OF)
        in_y: dict[tuple[int, int], Array] = {}
        for a, b in zip(*np.nonzero(used), strict=True):
            (f, ax, ay), (g, bx, by) = DERIVATIVES[a], DERIVATIVES[b]
            if (ay, by) not in in_y:
                in_y[ay, by] = (along_y[ay].mT * weights[:, None]) @ along_y[by]
            left = (form[:, a, b, None] * along_x[ax])[:, :, None] * along_x[bx][:, None]
            factors.setdefault((f, g), []).append((left, in_y[ay, by]))
    matrix = np.zeros((len(fields), nx, ny, len(fields), nx, ny))
    for (i, f), (j, g) in combinations_with_replacement(enumerate(fields), 2):
        if (f, g) in factors:
            left, right = (np.concatenate(side) for side in zip(*factors[f, g], strict=True))
            product = left.reshape(len(left), -1).T @ right.reshape(len(right), -1)
            block = product.reshape(nx, nx, ny, ny)
            matrix[i, :, :, j] = block.transpose(0, 2, 1, 3)
            matrix[j, :, :, i] = block.transpose(1, 3, 0, 2)
    return matrix.reshape(len(fields) * nx * ny, -1)


class Projection:
    """Terms in the coordinates of a few vectors."""

    def __init__(self, vectors: Array, fields: Sequence[int]) -> None:
        self._vectors, self._in_use = np.ascontiguousarray(vectors), np.isin(_FIELD_OF, fields)
        self._values: dict[tuple[Points, int], Array] = {}

    def _evaluated(self, points: Points, derivative: int) -> Array:
        if (key := (points, derivative)) not in self._values:
            self._values[key] = points.evaluate(self._vectors, derivative)
        return self._values[key]

    def change(self, new: Term, old: Term) -> Array:
        """A term is linear in its weights and in its form, so mostly one product gives this."""
        if new.points is not old.points:
            return self(new) - self(old)
        if (new.weights == old.weights).all():
            return self(new._replace(form=new.form - old.form))
        of_weights = self(new._replace(weights=new.weights - old.weights))
        return of_weights + self(old._replace(form=new.form - old.form))

    def __call__(self, term: Term) -> Array:
        used = np.flatnonzero(term.form.any((0, 1)) & self._in_use)
        if not len(used):
            return np.zeros(self._vectors.shape[-1:] * 2)
        values = np.stack([self._evaluated(term.points, each) for each in used.tolist()], 1)
        rows, count = len(values), values.shape[-1]
        stresses = term.form[:, used][:, :, used] @ values.reshape(rows, len(used), -1)
        stresses = stresses.reshape(values.shape)
        stresses *= term.weights[:, None, :, None]
        return values.reshape(-1, count).T @ stresses.reshape(-1, count)
