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
    """Tells quickly whether any sample of a block lies outside its channel's limits."""

    ROWS = 512

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low.astype(np.float32), high.astype(np.float32)
        # NumPy is slow along a short last axis, so the limits are repeated to match flat rows.
        both = np.array([self.low, self.high])[:, None]
        self._flat_low, self._flat_high = both.repeat(self.ROWS, axis=1).reshape(2, -1)

    def crossed(self, rows: Array) -> bool:
        flat, width = rows.ravel(), len(self._flat_low)
        rest = len(flat) % width
        if len(flat) >= width:
            wide = flat[rest:].reshape(-1, width)
            if (wide < self._flat_low).any() or (wide > self._flat_high).any():
                return True
            flat = flat[:rest]
        return b"\1" in ((flat < self._flat_low[:rest]) | (flat > self._flat_high[:rest])).tobytes()


def twice_outside(rows: Array, low: Array, high: Array) -> Array:
    """Per row but the first: whether it and the row before it are both outside."""
    outside = (rows < low) | (rows > high)
    return outside[1:] & outside[:-1]
