"""A plate that bends by about its thickness also stretches. This takes the stretching out of a
blow's signals, after which all that holds for a linear plate holds again."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..location.feedback import STIFFNESS_SPREAD, Feedback
from ..numerics.gauss_newton import gauss_newton
from ..signals.measurement import FeatureReader, Measurement
from .deconvolution import Deconvolver, sound_weights

# Below this rise of the force, a plain correction of it does as well.
RELIEVE_FROM = 0.04
ROUNDS = 3  # A fourth changes the force by under 0.2 %.
# For the share of the stretching that neither of its two shapes describes.
LEFT_OVER_ERROR = 0.05
START_ERROR_IN_SPANS = 0.1
# From a little less than none, so that noise does not bias it, to twice immovable edges.
RESTRAINT_LIMITS = (-0.2, 2)


def relieve(
    deconvolver: Deconvolver,
    reader: FeatureReader,
    feedback: Feedback,
    blow: Measurement,
    start_mm: Array,
) -> tuple[Array, Array]:
    """Changes the measurement. Gives the feedback's unknowns, and the restraints that fit best."""
    motion, weights = blow.motion, sound_weights(blow, [])
    signature, laplace = feedback.forward.signature, reader.laplace
    assert motion and laplace and signature and blow.features.spectra is not None
    noise = deconvolver.noise_of(motion, weights)
    covariances = laplace.covariance(motion, noise, LEFT_OVER_ERROR)[None]
    centre = np.array([*start_mm, 0.0, *deconvolver.restraints])
    start_error_mm = START_ERROR_IN_SPANS * signature.transfer.grid.span_mm
    spread = deconvolver.restraint_spread
    prior = np.array([start_error_mm, start_error_mm, STIFFNESS_SPREAD, spread, spread]) ** -2
    guess, values = centre.copy(), motion.values
    loads: Array | float = 0.0
    for _ in range(ROUNDS):
        before = values
        reliefs_mm, unit_loads = deconvolver.struck_at(guess, values.shape[1], padding=2).relief(
            values, noise, weights, loads
        )
        changes = laplace.transform(reliefs_mm[:, :-1])
        spectra = blow.features.spectra + _mixed(guess, changes)
        equations = signature.equations(
            replace(blow.features, spectra=spectra, covariances=covariances),
            signature.transfer.at(guess[None, :3]),
            -changes[None],
        )
        guess += gauss_newton(equations[0], np.diag(prior), prior * (guess - centre)).change
        guess[:3], guess[3:] = feedback.within_reach(guess[:3]), guess[3:].clip(*RESTRAINT_LIMITS)
        relief_mm, loads = _mixed(guess, reliefs_mm), _mixed(guess, unit_loads)
        values = motion.values + relief_mm[:-1]
        if np.abs(values - before).max() < 2 * noise.max():
            break
    blow.features = replace(
        blow.features, spectra=laplace.transform(values)[None], covariances=covariances
    )
    blow.motion = replace(motion, values=values)
    blow.relief_mm = relief_mm[-1]
    return guess[:3], guess[3:]


def _mixed(guess: Array, by_shape: Array) -> Array:
    return guess.item(3) * by_shape[0] + guess.item(4) * by_shape[1]
