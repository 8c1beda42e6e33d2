"""Where a blow may land. Points are (..., 2) arrays of x and y in mm."""

import math
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from pydantic import field_validator, model_validator

from ..arrays import Array
from .section import Point, Positive, Section

# People round a circumference.
CLOSED_WITHIN = 0.005
# A line is treated as a strip this much narrower than long, so that y is held and nothing is zero.
LINE_WIDTH = 1e-5
# A held rim does not move, so taps and draws keep within this share of a disc's radius.
USEFUL_RADIUS = 0.9
# A table goes this share past a pipe's seam, so that a search can step across it.
OVERLAP = 0.05


class Area(Section):
    """The `[area]` table."""

    x_mm: Point
    y_mm: Point
    """Both alike for a line along x."""
    radius_mm: Positive | None = None

    @field_validator("x_mm", "y_mm")
    @classmethod
    def _ascending(cls, limits: Point) -> Point:
        if limits[0] > limits[1]:
            raise ValueError("give [lowest, highest]")
        return limits

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.x_mm[0] == self.x_mm[1]:
            raise ValueError("x_mm has no length; a line runs along x")
        if self.y_mm[1] - self.y_mm[0] > (1 + CLOSED_WITHIN) * self.circumference_mm:
            raise ValueError(
                f"y_mm spans more than the circumference, {self.circumference_mm:g} mm"
            )
        return self

    @property
    def circumference_mm(self) -> float:
        return 2 * math.pi * (self.radius_mm or math.inf)

    def closes(self, arc_mm: float) -> bool:
        return arc_mm >= (1 - CLOSED_WITHIN) * self.circumference_mm


class Domain:
    """A rectangle, flat or on a part of a cylinder. The other kinds change what they must."""

    dimensions = 2

    def __init__(self, area: Area) -> None:
        self.area = area
        self.low_mm, self.high_mm = np.array([area.x_mm, area.y_mm], float).T

    @property
    def size_mm(self) -> Array:
        return self.high_mm - self.low_mm

    @property
    def centre_mm(self) -> Array:
        return (self.low_mm + self.high_mm) / 2

    @cached_property
    def span_mm(self) -> float:
        return math.hypot(*self.size_mm)

    @property
    def shorter_side_mm(self) -> float:
        return float(self.size_mm[: self.dimensions].min())

    def rounded(self, points_mm: Array) -> Array:
        """At round numbers, which are easy to mark with a rule."""
        digits = -math.floor(math.log10(self.shorter_side_mm / 20))
        rounded_mm = points_mm.round(digits) + 0.0
        if self.dimensions == 1:
            rounded_mm[..., 1] = self.area.y_mm[0]
        return rounded_mm

    def offsets_mm(self, to_mm: Array, from_mm: Array) -> Array:
        """The shortest way on the surface."""
        return to_mm - from_mm

    def distances_mm(self, to_mm: Array, from_mm: Array) -> Array:
        return np.linalg.norm(self.offsets_mm(to_mm, from_mm), axis=-1)

    def wrapped(self, points_mm: Array) -> Array:
        """The same places, by the coordinates that users know them by."""
        return points_mm

    def embedded_mm(self, points_mm: Array) -> Array:
        """Coordinates in which near places are near, for what interpolates between places."""
        return points_mm

    def nearest(self, points_mm: Array) -> Array:
        return np.minimum(np.maximum(points_mm, self.low_mm), self.high_mm)

    def widened(self, low_mm: Array, high_mm: Array) -> tuple[Array, Array]:
        """The corners of a table that reaches these and all of the domain."""
        return np.minimum(low_mm, self.low_mm), np.maximum(high_mm, self.high_mm)

    def at_shares(self, shares: Array) -> Array:
        """Maps the unit square onto the domain."""
        return self.low_mm + shares * self.size_mm

    def sample(self, count: int, random: np.random.Generator) -> Array:
        return self.at_shares(random.random((count, 2)))

    def grid(self, count: int) -> Array:
        """`count` squared places, evenly spread from edge to edge."""
        shares = np.indices((count, count)).reshape(2, -1).T / max(count - 1, 1)
        return self.at_shares(shares)

    def outline(self) -> Array:
        """A closed polygon, for drawings."""
        shares = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
        return self.low_mm + shares * self.size_mm


class ClosedCylinder(Domain):
    def __init__(self, area: Area) -> None:
        super().__init__(area)
        self._round_mm = area.circumference_mm
        self.high_mm[1] = self.low_mm[1] + self._round_mm

    def offsets_mm(self, to_mm: Array, from_mm: Array) -> Array:
        offsets_mm = np.array(to_mm - from_mm, float)
        offsets_mm[..., 1] -= self._round_mm * np.round(offsets_mm[..., 1] / self._round_mm)
        return offsets_mm

    def wrapped(self, points_mm: Array) -> Array:
        return self.centre_mm + self.offsets_mm(points_mm, self.centre_mm)

    def embedded_mm(self, points_mm: Array) -> Array:
        radius_mm = self._round_mm / (2 * math.pi)
        x_mm, angles = points_mm[..., 0], points_mm[..., 1] / radius_mm
        return np.stack([x_mm, radius_mm * np.sin(angles), radius_mm * np.cos(angles)], -1)

    def nearest(self, points_mm: Array) -> Array:
        return super().nearest(self.wrapped(points_mm))

    def widened(self, low_mm: Array, high_mm: Array) -> tuple[Array, Array]:
        (low_mm, high_mm), overlap_mm = super().widened(low_mm, high_mm), OVERLAP * self._round_mm
        low_mm[1], high_mm[1] = self.low_mm[1] - overlap_mm, self.high_mm[1] + overlap_mm
        return low_mm, high_mm

    def grid(self, count: int) -> Array:
        shares = np.indices((count, count)).reshape(2, -1).T + (0, 0.5)
        return self.at_shares(shares / (max(count - 1, 1), count))


class Disc(Domain):
    """The part of the rectangle that lies on a disc about the origin."""

    def __init__(self, area: Area, radius_mm: float) -> None:
        super().__init__(area)
        self._radius_mm = radius_mm

    def nearest(self, points_mm: Array) -> Array:
        points_mm = super().nearest(points_mm)
        beyond = np.linalg.norm(points_mm, axis=-1, keepdims=True) / self._radius_mm
        return points_mm / np.maximum(beyond, 1)

    def at_shares(self, shares: Array) -> Array:
        """Each ray from the centre is shortened to end on the disc."""
        points_mm, square = super().at_shares(shares), 2 * shares - 1
        to_side = np.maximum(np.abs(square).max(-1, keepdims=True), 1e-9)
        ends_mm = super().at_shares((square / to_side + 1) / 2)
        beyond = np.linalg.norm(ends_mm, axis=-1, keepdims=True) / (USEFUL_RADIUS * self._radius_mm)
        return self.nearest(self.centre_mm + (points_mm - self.centre_mm) / np.maximum(beyond, 1))

    def outline(self) -> Array:
        angles = np.linspace(0, 2 * math.pi, 97)
        return self.nearest(self._radius_mm * np.column_stack([np.cos(angles), np.sin(angles)]))


class Line(Domain):
    dimensions = 1

    def __init__(self, area: Area) -> None:
        super().__init__(area)
        half_mm = LINE_WIDTH * self.size_mm[0] / 2
        self.low_mm[1] -= half_mm
        self.high_mm[1] += half_mm

    def widened(self, low_mm: Array, high_mm: Array) -> tuple[Array, Array]:
        low_mm, high_mm = super().widened(low_mm, high_mm)
        low_mm[1], high_mm[1] = self.low_mm[1], self.high_mm[1]
        return low_mm, high_mm

    def at_shares(self, shares: Array) -> Array:
        return super().at_shares(shares * (1, 0) + (0, 0.5))

    def grid(self, count: int) -> Array:
        return self.at_shares(np.linspace((0, 0), (1, 1), count * count))


@lru_cache(maxsize=16)
def domain_of(area: Area, diameter_mm: float | None = None) -> Domain:
    if area.y_mm[0] == area.y_mm[1]:
        return Line(area)
    if area.closes(area.y_mm[1] - area.y_mm[0]):
        return ClosedCylinder(area)
    return Disc(area, diameter_mm / 2) if diameter_mm else Domain(area)
