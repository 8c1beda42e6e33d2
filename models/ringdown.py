"""The plate's first natural frequency, from its free ringing."""

import math

import numpy as np

from .arrays import Array
from .tones import pencil_poles

RINGDOWN_PERIODS = 12
LEAST_PERIODS = 3
LARGEST_MM = 1e6
CELLS_PER_PERIOD = 8


def first_frequency_hz(samples: Array, noise: Array, period: int, rate_hz: float) -> float | None:
    """`samples` is (rows, sensors) after the contact. None where no clear mode rings."""
    cell = max(1, period // CELLS_PER_PERIOD)
    if len(samples) < LEAST_PERIODS * period:
        return None
    rows = samples[: len(samples) // cell * cell].reshape(-1, cell, samples.shape[1])
    cells = (np.ones(cell, np.float32) @ rows).T.astype(float) / cell
    valid = (np.abs(cells).max(1) < LARGEST_MM) & (noise > 0)
    if not valid.any():
        return None
    # The first mode moves all of the plate the same way, so the mean keeps it and little else.
    motion = cells[valid].mean(0)
    motion, least_mm = motion - motion.mean(), float(noise[valid].mean())
    scatter_mm = least_mm / (cell * valid.sum()) ** 0.5 + 0.003 * motion.std()
    poles = pencil_poles(motion[None] / scatter_mm, min(len(motion) // 3, 24))
    shapes = np.vander(np.append(1, np.exp(poles)), len(motion), increasing=True).T
    sizes = (np.abs(np.linalg.lstsq(shapes, motion + 0j)[0]) * np.abs(shapes).mean(0))[1:]
    in_first_modes = poles.imag / cell * period / (2 * math.pi)
    near = (in_first_modes > 0.5) & (in_first_modes < 1.6) & (sizes > least_mm / 4)
    if not near.any():
        return None
    near &= sizes > sizes[near].max() / 5
    return float(in_first_modes[near].min() * rate_hz / period)
