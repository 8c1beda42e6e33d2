"""The signature: each channel's Laplace transform, and how well a transfer function explains it.

For a linear structure X_c(s) = H_c(s; position) F(s). The force F is solved for and projected
out, so that only the position is left. Transforms of the same samples share their noise, so all
is weighted by the full covariance over s, which is E[conj(X_k) X_l] throughout.
"""

import numpy as np

from .arrays import Array, dot_along
from .motion import Motion

# In units of the first mode. Closely spaced where a heavy blow has its energy, and damped more
# where a twin is less exact.
_STEPS = np.arange(16) + 0.5
PLATE_FREQUENCIES = 0.2 + 0.012 * _STEPS + 1j * (0.22 * _STEPS + 0.012 * _STEPS**2)


class Laplace:
    def __init__(self, s: Array, length: int, thickness_mm: float = 1) -> None:
        """`s` is per sample."""
        self.s, self._thickness_mm = s, thickness_mm
        self.kernel = np.exp(-np.outer(np.arange(length), s))
        self._real_kernel = self.kernel.view(np.float64)
        self.white = 1 / -np.expm1(-(s.conj()[:, None] + s))
        self.white[np.diag_indices(len(s))] *= 1.0001
        total = self.kernel.sum(0)
        self._baseline = np.outer(total.conj(), total)
        # An error that follows the motion lasts about this many samples, and is weak above it.
        self._memory = 0.25 / s.real.min()
        self._smooth = 1 / np.sqrt(1 + (s.imag * self._memory / 2.5) ** 2)
        self._tail = self.white * np.outer(self._smooth, self._smooth) * self._memory
        self._last = max(round(self._memory * 5), 4)

    def transform(self, values: Array) -> Array:
        """(..., samples) to (..., s)."""
        values = values[..., : len(self.kernel)]
        return (values @ self._real_kernel[: values.shape[-1]]).view(np.complex128)

    def covariance(self, motion: Motion, noise: float, stretching_doubt: float) -> Array:
        """Of each channel's transform: the noise, and all that the samples do not show.

        `stretching_doubt` is the share by which a motion of one thickness may be out of shape.
        """
        values = motion.values[:, : len(self.kernel)]
        count = values.shape[1]
        if motion.background_doubt is None:
            covariance = noise**2 * (self.white + self._baseline / motion.quiet)
        else:
            doubt = motion.background_doubt[:, :count] @ self.kernel[:count]
            covariance = noise**2 * (self.white + doubt.conj().T @ doubt)
        ending = values[:, -self._last :].ravel()
        cut = self.kernel[count - 1]
        covariance += cut.conj()[:, None] * (ending @ ending / len(ending) * cut) * self._tail
        if stretching_doubt:
            sizes = [abs(peak) for peak in motion.peaks]
            largest = values[sizes.index(max(sizes))]
            cubic = self.transform(largest * largest * largest)
            covariance += cubic.conj()[:, None] * (
                (stretching_doubt / self._thickness_mm**2) ** 2 * cubic
            )
        if motion.filled_doubt is not None:
            rows = np.flatnonzero(motion.filled_doubt[:count])
            doubt = self.kernel[rows] * motion.filled_doubt[rows, None] * self._smooth
            covariance += min(self._memory, len(rows)) * doubt.conj().T @ doubt
        return covariance


def with_model_error(covariances: Array, spectra: Array, transfer: Array, relative: Array) -> Array:
    """Adds a forward model's error, which scales and turns with the blow's own spectrum."""
    common = dot_along(transfer, spectra, axis=1)
    size = np.sqrt(dot_along(spectra, spectra, axis=1).real / spectra.shape[1])
    amplitude = common * (size / (np.abs(common) + 1e-300))
    return covariances + amplitude.conj()[:, :, None] * relative * amplitude[:, None]


def project(spectra: Array, precision: Array, rows: Array, offsets: Array | None = None) -> Array:
    """The normal equations of a Gauss-Newton step.

    `spectra` is (events, channels, s). `rows` is (events, unknowns + 1, channels, s): the
    derivatives of H, then H. `offsets` are the derivatives by further unknowns that add to the
    spectra directly. The result has the residual last, so that its corner is the chi-square.
    """
    transfer = rows[:, -1]
    spread = np.linalg.inv(precision * (transfer.mT @ transfer.conj()))
    force = dot_along(transfer, spectra @ precision, axis=1)[:, None] @ spread
    changes = rows * force[:, None]
    np.subtract(spectra, changes[:, -1], out=changes[:, -1])
    if offsets is not None:
        changes = np.concatenate([changes[:, :-1], offsets, changes[:, -1:]], axis=1)
    weighted = (changes.reshape(len(rows), -1, rows.shape[-1]) @ precision).reshape(changes.shape)
    absorbed = dot_along(transfer[:, None], weighted, axis=2)
    gram = _real_products(weighted, changes) - _real_products(absorbed @ spread, absorbed)
    return 2 * gram


def _real_products(left: Array, right: Array) -> Array:
    shape = (*left.shape[:2], -1)
    return left.reshape(shape).view(np.float64) @ right.reshape(shape).view(np.float64).mT
