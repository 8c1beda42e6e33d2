"""The band that each channel has lately stayed in."""

import numpy as np

from .arrays import Array

PROBES = 256
TRIMMED = 0.03
HALF_WIDTH_IN_SIGMAS = 1.88  # Of Gaussian noise, between the trimmed tails.
# Irregular, so that no tone is met at the same phase each time.
_PROBE_PLACES = (
    np.sort((np.arange(PROBES) * 0.6180339887) % 1 + np.sin(np.arange(PROBES)) / 600) % 1
)


def measure_band(rows: Array) -> tuple[Array, Array]:
    """Each channel's middle and half-width. Spikes do not count; a dead channel gives NaN."""
    if len(rows) > PROBES:
        rows = rows.take((_PROBE_PLACES * len(rows)).astype(np.intp), axis=0)
    ordered = np.sort(rows, axis=0)
    count: Array | int = len(rows)
    if np.isnan(ordered[-1].sum()):
        count = np.isfinite(ordered).sum(0)
        tail, columns = (count * TRIMMED).astype(int), np.arange(rows.shape[1])
        low, high = ordered[tail, columns], ordered[count - 1 - tail, columns]
        low[count < min(16, len(rows))] = np.nan
    else:
        tail = max(1, int(len(rows) * TRIMMED))
        low, high = ordered[tail], ordered[-1 - tail]
    # Few samples tend to show too narrow a band.
    return (low + high) / 2, (high - low) * (0.5 + 8 / np.maximum(count, 1))


class Gate:
    """Finds quickly where a channel is outside its limits for two samples in a row."""

    ROWS = 512

    def __init__(self, middle: Array, reach: Array) -> None:
        # NumPy is slow along a short last axis, so the limits are repeated to match flat rows.
        both = np.array([middle - reach, middle + reach], np.float32)[:, None]
        self._low, self._high = both.repeat(self.ROWS, axis=1).reshape(2, -1)

    def first_hit(self, rows: Array) -> tuple[int, int] | None:
        """The earlier of the two rows, and the channel."""
        flat = rows.ravel()
        channels = rows.shape[1]
        low = self._low
        high = self._high
        rest = len(flat) % len(low)
        outside = (flat[:rest] < low[:rest]) | (flat[:rest] > high[:rest])
        if len(flat) > rest:
            wide = flat[rest:].reshape(-1, len(low))
            if 1 in ((np.fmin.reduce(wide) < low) | (np.fmax.reduce(wide) > high)).tobytes():
                outside = np.append(outside, (wide < low) | (wide > high))
        if 1 not in outside.tobytes():  # Quicker than `any`.
            return None
        place = (outside[channels:] & outside[:-channels]).tobytes().find(1)
        return None if place < 0 else divmod(place, channels)
