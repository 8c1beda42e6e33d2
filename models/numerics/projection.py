"""Least squares for X_c(s) = H_c(s) F(s), with the unknown force F projected out.

This is variable projection (Golub and Pereyra 1973), with Kaufman's Jacobian. Spectra and transfer
functions are (events, channels, s). A covariance is E[conj(X_k) X_l] over s, and is (events,
channels or 1, s, s): channels that are alike share one.
"""

import numpy as np

from ..arrays import Array, dot_along


def channel_power(spectra: Array) -> Array:
    """Summed over the channels."""
    return dot_along(spectra, spectra, axis=-2).real


def channel_rms(spectra: Array) -> Array:
    """Over the channels, which stay as an axis."""
    return np.sqrt(channel_power(spectra) / spectra.shape[-2])[..., None, :]


def plain_force(transfer: Array, spectra: Array) -> Array:
    """(events, s): the best force where each s stands alone and the channels count alike."""
    return dot_along(transfer, spectra, axis=-2) / (channel_power(transfer) + 1e-300)


def explained_power(transfer: Array, spectra: Array) -> Array:
    """(events, s): how much of `channel_power(spectra)` that force explains."""
    return np.abs(plain_force(transfer, spectra)) ** 2 * channel_power(transfer)


def times(values: Array, matrices: Array) -> Array:
    """(events, rows, channels, s) times each channel's matrix over s."""
    if matrices.shape[1] == 1:  # One product per event is several times as fast.
        flat = values.reshape(len(values), -1, values.shape[-1])
        return (flat @ matrices[:, 0]).reshape(values.shape)
    return np.ascontiguousarray((values.swapaxes(1, 2) @ matrices).swapaxes(1, 2))


class ForceFit:
    """The best force under a full covariance, of which `precision` is the inverse."""

    def __init__(self, spectra: Array, precision: Array, transfer: Array) -> None:
        self._spectra, self._precision, self._transfer = spectra, precision, transfer[:, None]
        alike = transfer.reshape(len(transfer), precision.shape[1], -1, transfer.shape[-1])
        self.normal = (precision * (alike.mT @ alike.conj())).sum(1)
        self._covariance = np.linalg.inv(self.normal)
        self.force = self._best(times(spectra[:, None], precision))

    def _best(self, weighted: Array) -> Array:
        return (dot_along(self._transfer, weighted, axis=2) @ self._covariance)[:, :, None]

    def jacobian(self, rows: Array, offsets: Array | None = None) -> tuple[Array, Array]:
        """Two real (events, unknowns + 1, n) whose product is the normal equations.

        `rows` is (events, unknowns + 1, channels, s): the derivatives of H, then H. `offsets` are
        the derivatives by further unknowns that add to the spectra directly.
        """
        changes = rows * self.force
        np.subtract(self._spectra, changes[:, -1], out=changes[:, -1])
        if offsets is not None:
            changes = np.concatenate([changes[:, :-1], offsets, changes[:, -1:]], axis=1)
        weighted = times(changes, self._precision)
        changes -= self._transfer * self._best(weighted)
        shape = (*changes.shape[:2], -1)
        return 2 * weighted.reshape(shape).view(float), changes.reshape(shape).view(float)


def normal_equations(
    spectra: Array, precision: Array, rows: Array, offsets: Array | None = None
) -> Array:
    """With the residual last, so that the corner is the chi-square. See `ForceFit.jacobian`."""
    left, right = ForceFit(spectra, precision, rows[:, -1]).jacobian(rows, offsets)
    return left @ right.mT
