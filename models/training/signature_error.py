"""Learns how wrong a forward model's signature is, from blows that it has not seen."""

import numpy as np

from ..arrays import Array, dot_along
from ..features import Features
from ..signature import with_model_error
from .simplex import minimise

MOST_EVENTS = 120
LEAST_ERROR = 5e-4


def error_shape(
    s: Array, gain: float, shape: float | Array, slope: float = 0.5, width: float = 2
) -> Array:
    """An error of gain, the same at all s, and one of shape, which is alike at neighbouring s."""
    damping = s.real.min()
    rise = shape * (np.abs(s) / np.abs(s).min() / 4 + 0.75) ** slope
    alike = 1 / (1 + 1j * (s.imag - s.imag[:, None]) / (width * damping))
    return gain**2 + np.outer(rise, rise) * (0.97 * alike + 0.03 * np.eye(len(s)))


def band_errors(s: Array, features: Features, transfer: Array) -> Array:
    """For short waves, which a model gets right in some bands and not at all in others."""
    assert features.spectra is not None
    weights = features.weights[:, :, None]
    spectra, transfer = features.spectra * weights, transfer * weights
    explained = np.abs(dot_along(transfer, spectra, axis=1)) ** 2
    explained /= (np.abs(transfer) ** 2).sum(1) * (np.abs(spectra) ** 2).sum(1) + 1e-300
    # Chance alone explains one channel's worth, and then the band is of no use.
    chance = 1 / spectra.shape[1]
    share = ((np.median(explained, axis=0) - chance) / (1 - chance)).clip(0.02, 1 - LEAST_ERROR**2)
    return error_shape(s, 0, np.sqrt(1 - share) / share**2, 0, 1)


def learn_error(s: Array, features: Features, transfer: Array) -> tuple[Array, float]:
    """The likeliest covariance and its cost, given H (events, sensors, s) at the true positions."""
    some = np.linspace(0, len(features) - 1, min(len(features), MOST_EVENTS)).astype(int)
    features, transfer = features.take(some), transfer[some]
    assert features.spectra is not None and features.covariances is not None
    weights, covariances = features.weights[:, :, None], features.covariances
    spectra, transfer = features.spectra * weights, transfer * weights
    channels, overlap = (features.weights > 0).sum(1), transfer.mT @ transfer.conj()
    freedom = (channels - 1) * len(s)

    def shaped(guess: Array) -> Array:
        gain, shape, width = np.exp(guess[[0, 1, 3]].clip(-12, 4))
        return error_shape(
            s, gain + LEAST_ERROR, shape + LEAST_ERROR, np.clip(guess[2], 0, 2), width
        )

    def cost(guess: Array) -> float:
        precision = np.linalg.inv(with_model_error(covariances, spectra, transfer, shaped(guess)))
        normal = precision * overlap
        pull = dot_along(transfer, spectra @ precision, axis=1)[:, None]
        residual = spectra - transfer * (pull @ np.linalg.inv(normal))
        squares = np.vecdot(residual, residual @ precision).sum(1).real
        # A tail that grows as a logarithm, so that one bad record does not set the size.
        capped = np.where(
            squares > 2 * freedom, 2 * freedom * (1 + np.log(squares / 2 / freedom)), squares
        )
        volume = np.linalg.slogdet(normal)[1] - channels * np.linalg.slogdet(precision)[1]
        return float((capped + volume).mean())

    starts = [np.array([size - 1, size, 0.7, 1.0]) for size in (-7.0, -5.0, -3.0, -1.0)]
    best = minimise(cost, min(starts, key=cost), np.array([1, 1, 0.5, 1]), 70)
    return shaped(best), cost(best)
