"""Where to tap, and a sketch that shows it."""

import math

import numpy as np

from ...models.arrays import Array
from ...models.rig import Point, Rig

# In halves of the area, from its centre. The first point is off both axes of symmetry, so that
# mirrored wiring shows at once.
PATTERNS = {
    "rig": [
        (0.9 * x * (-1) ** row, 0.9 * y) for row, y in enumerate((-1, 0, 1)) for x in (-1, 0, 1)
    ],
    "specimen": [(-0.6, -0.5), (0.6, -0.4), (0.1, 0.6)],
    "check": [(0.4, 0.3)],
}
SKETCH_COLUMNS, SKETCH_ROWS = 41, 11


def points_for(rig: Rig, purpose: str) -> list[Point]:
    """At round numbers, which are easy to mark with a rule."""
    low_mm, high_mm = rig.area.low_mm, rig.area.high_mm
    step_mm = 10.0 ** math.floor(math.log10((high_mm - low_mm).min() / 20))
    places_mm = (low_mm + high_mm) / 2 + np.array(PATTERNS[purpose]) * (high_mm - low_mm) / 2
    rounded_mm = (np.rint(places_mm / step_mm) * step_mm).round(6) + 0.0
    return [(x_mm, y_mm) for x_mm, y_mm in rounded_mm.tolist()]


def sketch(rig: Rig, points_mm: list[Point], target_mm: Point) -> str:
    """The plate with x to the right and y upward."""
    sensors_mm = [sensor.position_mm for sensor in rig.sensors if sensor.position_mm]
    corners_mm = np.array([rig.area.low_mm, rig.area.high_mm, *sensors_mm])
    if rig.plate:
        corners_mm = np.outer((-0.5, 0.5), rig.plate.size_mm)
    low_mm, span_mm = corners_mm.min(0), np.ptp(corners_mm, axis=0)
    cells: Array = np.full((SKETCH_ROWS, SKETCH_COLUMNS), " ")
    for mark, places_mm in (("s", sensors_mm), (".", points_mm), ("X", [target_mm])):
        for place_mm in places_mm:
            column, row = (place_mm - low_mm) / span_mm * (SKETCH_COLUMNS - 1, SKETCH_ROWS - 1)
            cells[round(row), round(column)] = mark
    edge = f"+{'-' * SKETCH_COLUMNS}+"
    lines = [edge, *(f"|{''.join(row)}|" for row in cells[::-1]), edge]
    for line, note in enumerate(
        ("X  tap here", ".  other points", "s  sensors", "x right, y up"), 1
    ):
        lines[line] += f"  {note}"
    return "\n".join(lines)
