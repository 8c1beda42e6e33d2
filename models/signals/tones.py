"""Motion that was there before a blow, as damped sinusoids that can be carried on through it.

The poles come from the matrix pencil method (Hua and Sarkar, IEEE Trans. ASSP 38, 1990), and the
amplitudes from ridge regression.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array

CELLS_PER_PERIOD = 24  # Tones up to twelve times the first mode.
LEAST_CELLS = 12
MOST_LAGS = 36  # One and a half periods, which is room for twelve tones.
# Residual variances, in that of the noise: the fit is done, or it needs no slow tones.
GOOD_ENOUGH, NO_DRIFT = 2.5, 1.2
# Over the largest eigenvalue that noise alone gives (Marchenko and Pastur, 1967).
ABOVE_NOISE = 1.5
FASTEST_DECAY = 12  # Nepers over the fitted stretch. A faster tone would only fit its first cell.
POLE_RIDGE = 1e-3  # Bounds the error of a pole whose tone is too faint to fix it.
LEAST_RIDGE = 1e-12  # Well above rounding, so that the normal equations stay positive definite.
SLOW_RADIANS = (2.0, 4.5)  # Over the fitted stretch.


@dataclass(frozen=True)
class Tones:
    """The first pole is zero: the baseline."""

    poles: Array
    """Per sample. Each complex one comes with its conjugate."""
    amplitudes: Array
    """(channels, poles), at the first sample after the fitted ones."""
    covariance_root: Array
    """Rows whose covariance, over the columns of `_shapes`, is that of the fit, in noise units."""
    excess: float
    """The variance that is left, as a multiple of the noise's."""

    def carry_on(self, count: int) -> tuple[Array, Array]:
        """(channels, count) values, and rows of how they may be wrong, in noise units."""
        shapes = _shapes(self.poles, np.arange(count + 1))[:, :count]
        return (self.amplitudes @ shapes[: len(self.poles)]).real, self.covariance_root @ shapes


def fit_tones(quiet: Array, noise: Array, period: int) -> Tones | None:
    """Fits the longest stretch at the end of `quiet` (channels, samples) that tones explain."""
    cell, best = max(1, period // CELLS_PER_PERIOD), None
    count, per_period = quiet.shape[1] // cell, period / cell
    while count >= LEAST_CELLS:
        cells = quiet[:, -count * cell :].reshape(len(quiet), count, cell) @ np.full(cell, 1 / cell)
        tones = _fit(cells, noise / cell**0.5, cell, period)
        # A short stretch is easily fitted, but carries on badly, unless it is simply at rest.
        trusted = best is None or count > per_period or len(tones.poles) == 1
        if trusted and (best is None or tones.excess < best.excess / 2):
            best = tones
        if best and best.excess < GOOD_ENOUGH:
            break
        count = count * 3 // 4
    return best


def _shapes(poles: Array, times: Array) -> Array:
    """Each tone at evenly spaced times, then its change with its pole."""
    steps = np.exp(poles * (times[1] - times[0]))
    tones = steps[:, None].repeat(len(times), axis=1)
    tones[:, 0] = np.exp(poles * times[0])
    tones.cumprod(1, out=tones)
    return np.concatenate([tones, tones[1:] * times])


def pencil_poles(scaled: Array, lags: int) -> Array:
    """The matrix pencil method: the poles, per column, that all rows share. The noise is 1."""
    rows = sliding_window_view(scaled, lags, axis=1).copy().reshape(-1, lags)
    centring = np.eye(lags) - 1 / lags
    powers, directions = np.linalg.eigh(centring @ (rows.T @ rows) @ centring)
    noise_power = ABOVE_NOISE * (len(rows) ** 0.5 + lags**0.5) ** 2
    order = min(int((powers > noise_power).sum()), lags * 2 // 3)
    space = np.column_stack([np.full(lags, lags**-0.5), directions[:, lags - order :]])
    # Least squares from each row to the next, in closed form since the columns are orthonormal.
    last, shift = space[-1], space[:-1].T @ space[1:]
    shift += last[:, None] * (last @ shift / max(1 - last @ last, 1e-12))
    # The constant maps to itself, so the other poles are those of the block without it.
    poles = np.log(np.linalg.eigvals(shift[1:, 1:]).astype(complex) + 1e-12)
    return poles.real.clip(-FASTEST_DECAY / scaled.shape[1], 0) + 1j * poles.imag


def _fit(cells: Array, noise: Array, cell: int, period: int) -> Tones:
    count = cells.shape[1]
    poles = pencil_poles(cells / noise[:, None], min(MOST_LAGS, count // 2)) / cell
    # Drift and hum show too little of a cycle for that. A few slow tones can mimic any of them.
    span = max(count * cell, 3 * period)
    fast = poles[np.abs(poles) * span > SLOW_RADIANS[-1]]
    plain = _with_poles(np.concatenate([[0], fast]), cells, noise, cell)
    if plain.excess < NO_DRIFT:
        return plain
    slow = 1j * np.array(SLOW_RADIANS) / span
    drifting = _with_poles(np.concatenate([[0], slow, -slow, fast]), cells, noise, cell)
    # Akaike's criterion: each further amplitude must earn twice its share of the variance.
    penalty = 2 * 2 * len(slow) / count
    return drifting if plain.excess > drifting.excess * (1 + penalty) else plain


def _with_poles(poles: Array, cells: Array, noise: Array, cell: int) -> Tones:
    count, mean = cells.shape[1], cells.mean(1, keepdims=True)
    shapes = _shapes(poles, (np.arange(count) - count) * cell + (cell - 1) / 2)
    sizes = np.sqrt((np.abs(shapes) ** 2).sum(1))
    scaled = (cells - mean) / noise[:, None]
    unit, tones = shapes / sizes[:, None], slice(len(poles))
    # No tone is much larger than the motion. All channels share in fixing a pole.
    ridge = max(1 / (4 * count * (scaled**2).mean(1).max() + 1), LEAST_RIDGE)
    normal = unit @ unit.conj().T + np.diag(
        np.where(np.arange(len(unit)) < len(poles), ridge, ridge + POLE_RIDGE)
    )
    amplitudes = np.linalg.solve(normal[tones, tones].T, unit[tones].conj() @ scaled.T).T
    left = scaled - (amplitudes @ unit[tones]).real
    excess = float((left**2).sum() / max(left.size - len(poles) * (len(cells) + 1), 1))
    amplitudes *= noise[:, None] / sizes[tones]
    amplitudes[:, :1] += mean
    root = np.linalg.inv(np.linalg.cholesky(normal)) / sizes / cell**0.5
    return Tones(poles, amplitudes, root, excess)
