"""The plate's first natural frequency, from its free ringing."""

import math

import numpy as np

from .arrays import Array
from .tones import fit_tones

RINGDOWN_PERIODS = 12
LEAST_PERIODS = 3
LARGEST_MM = 1e6


def first_frequency_hz(samples: Array, noise: Array, period: int, rate_hz: float) -> float | None:
    """`samples` is (rows, sensors) after the contact. None where no clear mode rings."""
    valid = (np.abs(samples) < LARGEST_MM).all(0) & (noise > 0)
    if len(samples) < LEAST_PERIODS * period or not valid.any():
        return None
    # Means over a third of a period keep the first mode and little of the others.
    cell = max(1, period // 8)
    rows = samples[: len(samples) // cell * cell, valid].astype(float)
    cells = (np.ones(cell) @ rows.reshape(-1, cell, rows.shape[1])).T / cell
    tones = fit_tones(cells, noise[valid] / cell**0.5 + 0.003 * cells.std(1), period // cell)
    if tones is None:
        return None
    in_first_modes = tones.poles.imag / cell * period / (2 * math.pi)
    sizes = np.abs(tones.amplitudes).max(0) * np.exp(-tones.poles.real * cells.shape[1] / 2).clip(
        max=3
    )
    near = (in_first_modes > 0.5) & (in_first_modes < 1.6) & (sizes > noise[valid].min())
    if not near.any():
        return None
    near &= sizes > sizes[near].max() / 5
    return float(in_first_modes[near].min() * rate_hz / period)
