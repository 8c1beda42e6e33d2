"""Motion that was there before a blow, as damped sinusoids that can be carried on through it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import Array

CELLS_PER_PERIOD = 24
LEAST_CELLS = 12
MOST_LAGS = 36


@dataclass(frozen=True)
class Tones:
    """The first pole is zero: the baseline."""

    poles: Array
    """Per sample. Each complex one comes with its conjugate."""
    amplitudes: Array
    """(channels, poles), at the first sample after the fitted ones."""
    doubt: Array
    """Rows whose covariance, over the columns of `_shapes`, is that of the fit, in noise units."""
    excess: float
    """The variance that is left, as a multiple of the noise's."""

    def carry_on(self, count: int) -> tuple[Array, Array]:
        """(channels, count) values, and rows of how they may be wrong, in noise units."""
        shapes = _shapes(self.poles, np.arange(count))
        return (self.amplitudes @ shapes[: len(self.poles)]).real, self.doubt @ shapes


def fit_tones(quiet: Array, noise: Array, period: int) -> Tones | None:
    """Fits the longest stretch at the end of `quiet` (channels, samples) that tones explain."""
    cell, best = max(1, period // CELLS_PER_PERIOD), None
    count = quiet.shape[1] // cell
    while count >= LEAST_CELLS:
        cells = quiet[:, -count * cell :].reshape(len(quiet), count, cell).mean(2)
        tones = _fit(cells, noise / cell**0.5, cell)
        if tones.excess < 1.5 + 6 / count:
            return tones
        best = tones if best is None or tones.excess < best.excess / 2 else best
        count = count * 2 // 3
    return best


def _shapes(poles: Array, times: Array) -> Array:
    """Each tone, then its change with its pole."""
    tones = np.exp(np.outer(poles, times))
    return np.vstack([tones, tones[1:] * times])


def _fit(cells: Array, noise: Array, cell: int) -> Tones:
    """The matrix pencil method, with poles that all channels share."""
    count, lags = cells.shape[1], min(MOST_LAGS, cells.shape[1] // 2)
    scaled = (cells - cells.mean(1, keepdims=True)) / noise[:, None]
    rows = sliding_window_view(scaled, lags, axis=1).reshape(-1, lags)
    rows = rows - rows.mean(1, keepdims=True)
    powers, directions = np.linalg.eigh(rows.T @ rows)
    noise_power = 1.5 * (len(rows) ** 0.5 + lags**0.5) ** 2
    order = min(int((powers > noise_power).sum()), lags * 2 // 3)
    space = np.column_stack([np.full(lags, lags**-0.5), directions[:, lags - order :]])
    # The constant maps to itself, so the other poles are those of the block without it.
    shift = np.linalg.lstsq(space[:-1], space[1:])[0][1:, 1:]
    poles = np.log(np.linalg.eigvals(shift).astype(complex) + 1e-12)
    poles = np.r_[0, poles.real.clip(-12 / count, 0) + 1j * poles.imag] / cell

    shapes = _shapes(poles, (np.arange(count) - count) * cell + (cell - 1) / 2)
    tones = shapes[: len(poles)]
    amplitudes = np.linalg.lstsq(tones.T, cells.T.astype(complex), rcond=1e-7)[0].T
    left = (cells - (amplitudes @ tones).real) / noise[:, None]
    excess = float((left**2).sum() / max(left.size - len(poles) * (len(cells) + 1), 1))
    # Slopes count for less than amplitudes, since all channels share in fixing a pole.
    sizes = np.sqrt((np.abs(shapes) ** 2).sum(1))
    unit = shapes / sizes[:, None]
    ridge = np.r_[np.full(len(poles), 1e-6), np.full(len(poles) - 1, 1e-3)]
    root = np.linalg.cholesky(unit @ unit.conj().T + np.diag(ridge))
    doubt = np.linalg.inv(root) / sizes * (max(excess, 1) / cell) ** 0.5
    return Tones(poles, amplitudes, doubt, excess)
