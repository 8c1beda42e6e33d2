"""The precomputed bounds, and the ellipse that they give."""

import bisect
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .rig import Area

CHI_SQUARE_95 = 5.991


class Ellipse(NamedTuple):
    semi_major_mm: float
    semi_minor_mm: float
    angle_deg: float

    def reach(self, dx_mm: float, dy_mm: float) -> float:
        """How many times the ellipse must grow to hold this offset from its centre."""
        c = math.cos(math.radians(self.angle_deg))
        s = math.sin(math.radians(self.angle_deg))
        along, across = c * dx_mm + s * dy_mm, c * dy_mm - s * dx_mm
        return math.hypot(along / self.semi_major_mm, across / self.semi_minor_mm)

    def misses(self, area: Area, x_mm: float, y_mm: float) -> bool:
        """Whether all of the ellipse about this point is beyond one side of the area."""
        c = math.cos(math.radians(self.angle_deg))
        s = math.sin(math.radians(self.angle_deg))
        half_x = math.hypot(self.semi_major_mm * c, self.semi_minor_mm * s)
        half_y = math.hypot(self.semi_major_mm * s, self.semi_minor_mm * c)
        inside_x = area.x_mm[0] - half_x <= x_mm <= area.x_mm[1] + half_x
        return not (inside_x and area.y_mm[0] - half_y <= y_mm <= area.y_mm[1] + half_y)


@dataclass(frozen=True)
class Bounds:
    """The covariance of a position is `scales` times the event's own, plus `floors_mm2`."""

    area: Area
    levels_mm2: list[float]
    """The signal level is the trace of the event's own covariance. These divide it into classes."""
    scales: Array
    """(cells in x, cells in y, levels)."""
    floors_mm2: Array
    """(cells in x, cells in y, 2): along x and along y."""

    def cell(self, x_mm: float, y_mm: float) -> tuple[int, int]:
        (left, right), (bottom, top) = self.area.x_mm, self.area.y_mm
        columns, rows, _ = self.scales.shape
        i = int((x_mm - left) / (right - left) * columns)
        j = int((y_mm - bottom) / (top - bottom) * rows)
        return min(max(i, 0), columns - 1), min(max(j, 0), rows - 1)

    def ellipse(
        self, x_mm: float, y_mm: float, own: list[list[float]], widen: float = 1
    ) -> Ellipse:
        (xx, xy), (_, yy) = own
        i, j = self.cell(x_mm, y_mm)
        scale = self.scales.item(i, j, bisect.bisect(self.levels_mm2, xx + yy))
        floor_x, floor_y = self.floors_mm2[i, j].tolist()
        xx, xy, yy = scale * xx + floor_x, scale * xy, scale * yy + floor_y
        mean, half_gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        return Ellipse(
            widen * math.sqrt(CHI_SQUARE_95 * (mean + half_gap)),
            widen * math.sqrt(CHI_SQUARE_95 * max(mean - half_gap, 1e-4 * mean)),
            math.degrees(math.atan2(2 * xy, xx - yy) / 2),
        )


def cell_centres_mm(area: Area, cells: int) -> Array:
    """(cells, cells, 2)."""
    shares = (np.indices((cells, cells)).transpose(1, 2, 0) + 0.5) / cells
    return area.low_mm + shares * (area.high_mm - area.low_mm)
