"""A calibration's residuals on one twin, and their slopes, whitened."""

import numpy as np

from ...arrays import Array
from ...numerics.gauss_newton import eliminate
from ...numerics.model_error import ModelError
from ...numerics.projection import ForceFit, channel_power, times
from ...signals.features import Features
from ...structures.twin import Twin


class Records:
    """The blows that a twin is fitted to."""

    def __init__(self, s: Array, features: Features, forces: Array, repeats: Array) -> None:
        """`forces` is each one's measured force over s, or zeros. `repeats` counts the blows at
        its site."""
        assert features.spectra is not None and features.covariances is not None
        self.s, self.weights, self._covariances = s, features.weights, features.covariances
        self._repeats = repeats[:, None, None, None]
        # A measured force is one more channel, whose transfer function is a constant.
        sizes = np.sqrt(channel_power(features.spectra)[:, 0]) * forces.any(1)
        self.force_gains = sizes / (np.abs(forces[:, 0]) + 1e-300)
        spectra = features.spectra * features.weights[:, :, None]
        self.spectra = np.hstack([spectra, (self.force_gains[:, None] * forces)[:, None]])

    def precision(self, error: ModelError, transfer: Array) -> Array:
        # Repeated blows share the model's error, so they do not average it away.
        of_model = error.covariances(self.spectra[:, :-1], transfer)
        total = self._covariances + self._repeats * of_model
        if total.shape[1] > 1:
            total = np.hstack([total, total.mean(1, keepdims=True)])
        return np.linalg.inv(total)


class Residuals:
    def __init__(
        self, records: Records, twin: Twin, error: ModelError, labels_mm: Array, shifts_mm: Array
    ) -> None:
        """Raises LinAlgError for a twin that cannot exist."""
        self._records, self._twin, self._places_mm = records, twin, labels_mm + shifts_mm
        self._near = twin.transfer_and_slopes(records.s, self._places_mm)
        columns = np.zeros((len(labels_mm), 3, *records.spectra.shape[1:]), complex)
        columns[:, :, :-1] = self._near * records.weights[:, None, :, None]
        columns[:, -1, -1] = records.force_gains[:, None]
        precision = records.precision(error, columns[:, -1, :-1])
        self._force = ForceFit(records.spectra, precision, columns[:, -1]).force
        self._root = np.linalg.cholesky(precision + precision.conj().mT)
        of_force = columns[:, -1:] * np.eye(len(records.s))[:, None]
        whitened = times(of_force, self._root).reshape(*of_force.shape[:2], -1)
        self._explained = np.linalg.qr(whitened.mT).Q
        columns *= self._force
        columns[:, -1] = records.spectra - columns[:, -1]
        self.own = self._unexplained(columns, slice(None))
        """(records, 3, terms): the slopes by each record's shift, and its residual at the label."""
        self.own[:, -1] += np.einsum("ni,nij->nj", shifts_mm, self.own[:, :2])

    def _unexplained(self, changes: Array, rows: Array | slice) -> Array:
        """Whitened, less what another force would explain, and as real numbers."""
        root, basis = (each[rows].astype(changes.dtype) for each in (self._root, self._explained))
        white = times(changes, root).reshape(*changes.shape[:2], -1)
        white -= white @ basis.conj() @ basis.mT
        return white.view(white.real.dtype)

    def costs(self, scatter_mm: float) -> Array:
        """Of each record, if it may move by itself."""
        return eliminate(self.own @ self.own.mT, 2, scatter_mm**-2)[:, 0, 0]

    def slopes(self, rows: Array, wanted: Array) -> Array:
        """(rows, wanted parameters, terms). Single precision serves until they are squared."""
        records = self._records
        derivatives = self._twin.derivatives(
            records.s, self._places_mm[rows], wanted, self._near[rows]
        )
        scales = records.weights[rows, None, :, None] * self._force[rows]
        changes = np.zeros((len(rows), len(wanted), *records.spectra.shape[1:]), np.complex64)
        np.multiply(derivatives, scales.astype(np.complex64), out=changes[:, :, :-1])
        return self._unexplained(changes, rows)
