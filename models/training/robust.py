"""Middles and scales that wild or missing picks do not move."""

import numpy as np

from ..arrays import Array


def centred(values: Array) -> Array:
    """Less each row's robust middle. NaN stays."""
    ordered, count = np.sort(values, axis=-1), np.isfinite(values).sum(-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, -1) for at in ((count - 1) // 2, count // 2))
    return values - (low + high) / 2


def robust_scale(residuals: Array) -> float:
    return 1.5 * float(np.median(np.abs(residuals[np.isfinite(residuals)]))) + 1e-9
