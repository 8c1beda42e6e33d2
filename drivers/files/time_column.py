"""The sample rate and the gaps that a column of rounded times shows."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...models.arrays import Array
from ...models.errors import InputError


def measure_rate_hz(path: Path, times_s: Array, likely_hz: Iterable[float]) -> float:
    """The first likely rate that the rounding of the times allows, or else the roundest one."""
    steps_s = _steps_s(path, times_s)
    if not steps_s.any():
        raise InputError(f"{path}: too few different times to tell the sample rate")
    if steps_s.max() > 1.5 * steps_s.min():
        times_s = max(np.split(times_s, _jumps(steps_s) + 1), key=len)
    span_s = times_s[-1] - times_s[0]
    period_s = span_s / (len(times_s) - 1)
    off_line_s = np.abs(times_s - times_s[0] - period_s * np.arange(len(times_s))).max()
    if off_line_s > np.diff(times_s).max():
        raise InputError(f"{path}: the times from {times_s[0]:g} s on are not evenly spaced")
    rate_hz = float(1 / period_s)
    tolerance_hz = rate_hz * max(2 * off_line_s / span_s, 1e-7)
    rounded = (float(f"{rate_hz:.{digits}e}") for digits in range(9))
    candidates = (hz for group in (likely_hz, rounded) for hz in group)
    return next(hz for hz in candidates if abs(hz - rate_hz) <= tolerance_hz)


def find_gaps(path: Path, times_s: Array, rate_hz: float) -> list[tuple[int, int]]:
    """Each row that follows a gap, with the number of samples missing before it."""
    steps_s = _steps_s(path, times_s)
    if len(steps_s) == 0:
        return []
    if steps_s.max() * rate_hz < 1.5 and abs(steps_s.sum() * rate_hz / len(steps_s) - 1) < 0.01:
        return []
    jumps = _jumps(np.append(steps_s, 1 / rate_hz))
    regular_s = np.delete(steps_s, jumps)
    expected_s = len(regular_s) / rate_hz
    if abs(regular_s.sum() - expected_s) > 0.01 * expected_s + 2 * regular_s.max(initial=0):
        raise InputError(f"{path}: the sample rate changes after {times_s[0]:g} s")
    return [(int(row) + 1, round(steps_s[row] * rate_hz) - 1) for row in jumps]


def _steps_s(path: Path, times_s: Array) -> Array:
    steps_s = times_s[1:] - times_s[:-1]
    if not np.isfinite(times_s).all():
        row = int(np.isfinite(times_s).argmin())
        place = f"after {times_s[row - 1]:g} s" if row else "in the first row"
        raise InputError(f"{path}: the time is missing {place}")
    if steps_s.min(initial=0) < 0:
        raise InputError(f"{path}: the time runs backward after {times_s[steps_s.argmin()]:g} s")
    return steps_s


def _jumps(steps_s: Array) -> Array:
    """The steps that rounding cannot explain.

    Times printed with few digits step unevenly, or stand still and then leap.
    """
    usual_s = np.quantile(steps_s[steps_s > 0], 0.95, method="lower")
    leaps_s = steps_s[1:][steps_s[:-1] == 0]
    return np.flatnonzero(steps_s > 1.75 * max(usual_s, leaps_s.max(initial=0)))
