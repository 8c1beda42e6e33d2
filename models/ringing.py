"""Predicts a moving plate a quarter period ahead, so that a weak blow shows through the motion."""

import numpy as np

from .arrays import Array

CELLS_PER_PERIOD = 16
ORDER = 14
HORIZON = 4
LOOK_BACK = ORDER + HORIZON - 1
LEAST_CELLS = LOOK_BACK + CELLS_PER_PERIOD
MOST_CELLS = LOOK_BACK + 6 * CELLS_PER_PERIOD


def cells_of(rows: Array, cell: int) -> Array:
    """One value every `cell` rows: the median of three in a row, which no spike moves."""
    first, middle, last = rows[:-2:cell], rows[1:-1:cell], rows[2::cell]
    return np.maximum(np.minimum(first, middle), np.minimum(np.maximum(first, middle), last))


def _lagged(cells: Array) -> Array:
    """(predicted cells x channels, ORDER): what each prediction is made from."""
    count, channels = cells.shape
    flat = cells.ravel()
    shape, step = ((count - LOOK_BACK) * channels, ORDER), flat.itemsize
    return np.ndarray(shape, flat.dtype, flat, 0, (step, step * channels)).copy()


class Predictor:
    """One linear filter for all channels, since they share the plate's modes."""

    def __init__(self, cells: Array, least_surprise: Array, lasting: bool) -> None:
        """A `lasting` one is used for long, so it must follow a drift exactly."""
        self._centre = np.full(len(cells), 1 / len(cells)) @ cells
        motion = np.where(np.isfinite(self._centre), cells - self._centre, 0)
        past, future = _lagged(motion), motion[LOOK_BACK:].ravel()
        normal = past.T @ past
        normal.flat[:: ORDER + 1] += 1e-4 * normal[0, 0] + 1e-30
        pull = 1e6 * normal[0, 0] * lasting  # Toward weights that add up to one.
        self._filter = np.linalg.solve(normal + pull, future @ past + pull)
        misses = (future - past @ self._filter).reshape(-1, cells.shape[1])
        miss = np.sqrt(
            np.einsum("tc,tc->c", misses, misses) / (len(misses) - ORDER / cells.shape[1] - 1)
        )
        # A short fit flatters itself, and beats move the motion from channel to channel.
        miss = np.maximum(miss, 0.7 * miss.sum() / len(miss)) * (1 + 24 / len(misses))
        self._limit = np.maximum(5 * miss + 0.15 * np.abs(motion).max(0), least_surprise)

    def first_surprise(self, cells: Array) -> int | None:
        """Counted from cell LOOK_BACK + 1. To stand still or die away early is no surprise."""
        motion = cells - self._centre
        predicted = (_lagged(motion) @ self._filter).reshape(-1, cells.shape[1])
        actual, latest = motion[LOOK_BACK:], motion[LOOK_BACK - HORIZON : -HORIZON]
        lowest = np.minimum(predicted, latest)
        highest = np.maximum(predicted, latest)
        excess = np.maximum(actual - np.maximum(highest, 0), np.minimum(lowest, 0) - actual)
        strong = excess[1:] > self._limit
        if 1 not in strong.tobytes():
            return None
        weak = excess > 0.5 * self._limit
        found = (strong & weak[:-1]).any(1) & (weak[1:].sum(1) >= 2)
        return int(found.argmax()) if found.any() else None
