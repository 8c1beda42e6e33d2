"""Many smooth functions of position as one cubic B-spline, with slopes, in a few array calls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array

POINTS_AT_ONCE = 128  # Their patches then stay in the processor's cache.
MOST_STRETCH = 4  # Along a beam, more intervals than this gives would show nothing new.
# Row p holds the coefficients of t^p in the four B-splines that meet in an interval.
_CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_DEGREES = np.arange(4.0)


@dataclass(frozen=True)
class Grid:
    low_mm: Array
    high_mm: Array
    intervals: tuple[int, int]

    @classmethod
    def over(cls, low_mm: Array, high_mm: Array, intervals: int) -> Grid:
        """About square cells, `intervals` squared in number."""
        stretch = float(
            np.sqrt(np.divide(*(high_mm - low_mm))).clip(1 / MOST_STRETCH, MOST_STRETCH)
        )
        return cls(
            low_mm,
            high_mm,
            (max(2, round(intervals * stretch)), max(2, round(intervals / stretch))),
        )

    @cached_property
    def span_mm(self) -> float:
        return float(np.hypot(*(self.high_mm - self.low_mm)))

    @cached_property
    def nodes_mm(self) -> Array:
        """As many points as a spline on this grid has coefficients, and a few more."""
        ends = zip(self.low_mm, self.high_mm, self.intervals, strict=True)
        axes = [np.linspace(low, high, count + 6) for low, high, count in ends]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)

    def fit(self, values: Array) -> Spline:
        """`values` is (nodes, layers, ...). Layer k multiplies a third unknown to the power k."""
        solvers = []
        for count in self.intervals:
            places = np.linspace(0, count, count + 6)
            cells = np.minimum(places.astype(int), count - 1)
            basis = np.zeros((len(places), count + 3))
            weights = np.vander(places - cells, 4, increasing=True) @ _CUBIC
            np.put_along_axis(basis, cells[:, None] + np.arange(4), weights, axis=1)
            solvers.append(np.linalg.pinv(basis))
        along_x = solvers[0] @ values.reshape(solvers[0].shape[1], -1)
        both = solvers[1] @ along_x.reshape(len(along_x), solvers[1].shape[1], -1)
        kind = np.complex64 if np.iscomplexobj(values) else np.float32
        return Spline(self, both.reshape(*both.shape[:2], *values.shape[1:]).astype(kind))


@dataclass(frozen=True)
class Spline:
    grid: Grid
    coefficients: Array

    @property
    def unknowns(self) -> int:
        return 2 if self.coefficients.shape[2] == 1 else 3

    @cached_property
    def _plan(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        grid, layers, unknowns = self.grid, self.coefficients.shape[2], self.unknowns
        scale = np.r_[grid.intervals / (grid.high_mm - grid.low_mm), 1][:unknowns]
        origin = np.r_[grid.low_mm, 0][:unknowns]
        last_cell = np.r_[np.subtract(grid.intervals, 1), 0][:unknowns].astype(float)
        bases = [_CUBIC, _CUBIC, np.eye(layers)]
        blends = []
        for sloped in (*range(unknowns), None):
            blend = np.ones((1, 1))
            for axis, basis in enumerate(bases):
                differentiate = np.diag(np.arange(1.0, len(basis)), 1)
                blend = np.kron(
                    blend, differentiate @ basis * scale[axis] if axis == sloped else basis
                )
            blends.append(blend)
        # Where each monomial finds its factors among the powers of all unknowns.
        factors = (np.indices((4, 4, layers)).reshape(3, -1) + [[0], [4], [8]])[:unknowns]
        flat = self.coefficients.reshape(*self.coefficients.shape[:3], -1).view(np.float32)
        patches = sliding_window_view(flat, (4, 4), axis=(0, 1)).transpose(0, 1, 4, 5, 2, 3)
        return origin, scale, last_cell, factors, np.hstack(blends), patches

    def at(self, points: Array) -> Array:
        """(points, unknowns + 1, ...): the slope along each unknown, then the value."""
        if len(points) > POINTS_AT_ONCE:
            parts = np.split(points, range(POINTS_AT_ONCE, len(points), POINTS_AT_ONCE))
            return np.concatenate([self.at(part) for part in parts])
        origin, scale, last_cell, factors, blend, patches = self._plan
        places = (points - origin) * scale
        cells = np.fmax(np.fmin(places, last_cell), 0).astype(np.intp)
        powers = ((places - cells)[:, :, None] ** _DEGREES).reshape(-1, 4 * len(origin))
        monomials = np.multiply.reduce(powers.take(factors, axis=1), axis=1)
        count, terms = monomials.shape
        weights = (monomials @ blend).astype(np.float32).reshape(count, -1, terms)
        values = weights @ patches[cells[:, 0], cells[:, 1]].reshape(count, terms, -1)
        return values.view(self.coefficients.dtype).reshape(count, -1, *self.coefficients.shape[3:])

    def values(self, points_mm: Array) -> Array:
        """With the third unknown, if any, at zero."""
        if self.unknowns > 2:
            return self._first_layer.values(points_mm)
        parts = np.array_split(points_mm, len(points_mm) // POINTS_AT_ONCE + 1)
        return np.concatenate([self.at(part)[:, -1] for part in parts])

    @cached_property
    def _first_layer(self) -> Spline:
        return Spline(self.grid, self.coefficients[:, :, :1].copy())
