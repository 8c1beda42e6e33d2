"""The prior for a structure without a twin: waves that spread from the blow to each sensor."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ..arrays import Array
from ..rig import Rig
from .robust import centred, robust_scale


@dataclass(frozen=True)
class TravelTime:
    slowness_us_mm: float
    anisotropy: Array
    """The stretch along x, and the shear."""
    sensors_mm: Array
    """(sensors, 3): the last is the depth out of the struck face."""
    delays_us: Array

    def distances_mm(self, points_mm: Array) -> Array:
        dx, dy = np.moveaxis(points_mm[:, None] - self.sensors_mm[:, :2], 2, 0)
        stretch, shear = np.exp(self.anisotropy[0]), np.tanh(self.anisotropy[1])
        return np.sqrt(
            dx * dx * stretch + dy * dy / stretch + 2 * shear * dx * dy + self.sensors_mm[:, 2] ** 2
        )

    def times_us(self, points_mm: Array) -> Array:
        return self.slowness_us_mm * self.distances_mm(points_mm) + self.delays_us


def fit_travel_time(
    rig: Rig, sites_mm: Array, arrivals_us: Array, start: TravelTime | None = None
) -> tuple[TravelTime, float]:
    """Also gives the scatter that is left. Sensor positions that the rig omits are found."""
    count = arrivals_us.shape[1]
    span_mm = float(np.hypot(*(rig.area.high_mm - rig.area.low_mm)))
    arrivals_us, present = np.nan_to_num(centred(arrivals_us)), np.isfinite(arrivals_us)
    drawn_mm, doubt = rig.sensors_mm, 0.005
    if drawn_mm is None:
        drawn_mm = sites_mm[np.where(present, arrivals_us, np.inf).argmin(0)]
        doubt = 0.5
    drawn_mm = np.column_stack([drawn_mm, np.full(count, doubt * span_mm / 5)])
    drawn = TravelTime(1.0, np.zeros(2), drawn_mm, np.zeros(count))
    spread_us = float(np.sqrt((arrivals_us**2).mean())) + 1e-9
    slowness = spread_us / (np.sqrt((centred(drawn.distances_mm(sites_mm)) ** 2).mean()) + 1e-9)
    # The unknowns are in units of how far each may plausibly be from the drawing.
    units = np.r_[
        slowness, 0.1, 0.05, np.full(3 * count, doubt * span_mm), np.full(count, 0.1 * spread_us)
    ]
    origin = np.r_[slowness, 0, 0, drawn_mm.ravel(), np.zeros(count)]

    def model(unknowns: Array) -> TravelTime:
        values = origin + units * unknowns
        return TravelTime(
            float(values[0]), values[1:3], values[3:-count].reshape(-1, 3), values[-count:]
        )

    def misses_us(unknowns: Array, weights: Array) -> Array:
        misses = arrivals_us - model(unknowns).times_us(sites_mm)
        return misses - (misses * weights).sum(1, keepdims=True) / (
            weights.sum(1, keepdims=True) + 1e-300
        )

    def residuals(unknowns: Array, weights: Array) -> Array:
        return np.r_[(misses_us(unknowns, weights) * np.sqrt(weights)).ravel(), unknowns]

    unknowns, weights = np.zeros(len(units)), present / (0.2 * spread_us) ** 2
    if start:
        known = np.r_[
            start.slowness_us_mm, start.anisotropy, start.sensors_mm.ravel(), start.delays_us
        ]
        unknowns = (known - origin) / units
    for round_ in range(4 if start else 7):
        if start or round_:
            misses = centred(np.where(present, misses_us(unknowns, weights), np.nan))
            scale_us = max(robust_scale(misses), 1e-4 * spread_us)
            weights = np.nan_to_num(1 / (3 * scale_us**2 + misses**2))
        unknowns = least_squares(
            residuals, unknowns, args=(weights,), method="lm", ftol=1e-3, max_nfev=12 * len(units)
        ).x
    return model(unknowns), scale_us
