"""Middles and scales that wild or missing picks do not move."""

import numpy as np

from ..arrays import Array


def middle(values: Array) -> Array:
    """The median along the last axis of what is not NaN, which stays as an axis."""
    ordered = np.sort(values, axis=-1)
    count = np.isfinite(values).sum(-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, -1) for at in ((count - 1) // 2, count // 2))
    return (low + high) / 2


def centred(values: Array) -> Array:
    return values - middle(values)


def robust_scale(residuals: Array) -> float:
    return 1.5 * float(np.median(np.abs(residuals[np.isfinite(residuals)]))) + 1e-9
