"""Learns how wrong a forward model's signature is, from blows that it has not seen."""

import numpy as np

from ..arrays import Array
from ..numerics.model_error import ModelError
from ..numerics.projection import ForceFit, channel_power, channel_rms, explained_power, times
from ..numerics.simplex import minimise
from ..signals.features import Features

MOST_EVENTS = 100
LEAST_ERROR = 3e-4  # About that of the tables' interpolation.
UNCORRELATED_SHARE = 0.03
LEAST_EXPLAINED = 0.02
# A search that goes on to the very maximum fits few positions too closely: with nine, it raised
# the error on two simulated panels by 13 and 29 %.
CALLS_PER_UNKNOWN = 16


def error_shape(
    s: Array, gain: float, shape: float | Array, slope: float = 0.5, width: float = 2
) -> ModelError:
    """An error of gain, the same at all s, and one of shape, which grows with the
    frequency to the power `slope` and is alike over `width` times the damping."""
    # It is level up to about the fourth frequency, which is the first mode's.
    rise = shape * (np.abs(s) / np.abs(s).min() / 4 + 0.75) ** slope
    alike = 1 / (1 + 1j * (s.imag - s.imag[:, None]) / (width * s.real.min()))
    alike = (1 - UNCORRELATED_SHARE) * alike + UNCORRELATED_SHARE * np.eye(len(s))
    return ModelError((gain**2 + np.outer(rise, rise) * alike)[None], np.zeros(1))


def band_errors(s: Array, features: Features, transfer: Array) -> ModelError:
    """For short waves, which a model gets right in some bands and not at all in others."""
    assert features.spectra is not None
    weights = features.weights[:, :, None]
    spectra, transfer = features.spectra * weights, transfer * weights
    explained = np.median(explained_power(transfer, spectra) / (channel_power(spectra) + 1e-300), 0)
    # Chance alone explains one channel's worth, and then the band is of no use.
    chance = 1 / spectra.shape[1]
    share = ((explained - chance) / (1 - chance)).clip(LEAST_EXPLAINED, 1 - LEAST_ERROR**2)
    return error_shape(s, 0, np.sqrt(1 - share) / share**2, 0, 1)


def learn_error(
    s: Array, features: Features, transfer: Array, kinds: Array
) -> tuple[ModelError, float]:
    """The covariance of greatest restricted likelihood (Patterson and Thompson 1971), and its cost.

    `transfer` is H at the true positions. `kinds` numbers each sensor's kind, from 0, and has one
    entry where all are alike.
    """
    some = np.linspace(0, len(features) - 1, min(len(features), MOST_EVENTS)).astype(int)
    features, transfer = features.take(some), transfer[some]
    assert features.spectra is not None and features.covariances is not None
    weights, covariances = features.weights[:, :, None], features.covariances
    spectra, transfer = features.spectra * weights, transfer * weights
    sharing = (features.weights > 0).reshape(len(some), len(kinds), -1).sum(2)
    freedom = (sharing.sum(1) - 1) * len(s)

    typical = np.median(channel_rms(transfer)[:, 0, 0])

    def shaped(guess: Array) -> ModelError:
        gain, shape, width, static, *factors = np.exp(guess[1:].clip(-12, 4))
        error = error_shape(s, gain + LEAST_ERROR, shape + LEAST_ERROR, guess[0].clip(0, 2), width)
        by_sensor = np.square([1, *factors])[kinds]
        return ModelError(
            by_sensor[:, None, None] * error.relative, by_sensor * (static * typical) ** 2
        )

    # The covariance is linear in both parts of the error.
    per_relative, per_static = (
        ModelError(np.full((1, 1, 1), share), np.full(1, 1 - share)).covariances(spectra, transfer)
        for share in (1, 0)
    )

    def cost(guess: Array) -> float:
        error = shaped(guess)
        total = per_relative * error.relative + per_static * error.static[:, None, None]
        total += covariances
        precision = np.linalg.inv(total)
        fit = ForceFit(spectra, precision, transfer)
        residual = spectra[:, None] - transfer[:, None] * fit.force
        squares = np.vecdot(residual, times(residual, precision)).sum((1, 2)).real
        # A tail that grows as a logarithm, so that one bad record does not set the size.
        capped = np.where(
            squares > 2 * freedom, 2 * freedom * (1 + np.log(squares / 2 / freedom)), squares
        )
        roots = np.linalg.cholesky(total).diagonal(0, 2, 3).real
        volume = np.linalg.slogdet(fit.normal)[1] + 2 * np.vecdot(sharing, np.log(roots).sum(2))
        return float((capped + volume).mean())

    others = np.zeros(kinds.max())
    starts = [np.r_[0.7, size - 1, size, 1.0, size, others] for size in (-7.0, -5.0, -3.0, -1.0)]
    steps = np.r_[0.5, 1, 1, 1, 1, others + 1]
    best = minimise(cost, min(starts, key=cost), steps, CALLS_PER_UNKNOWN * len(steps))
    return shaped(best), cost(best)
