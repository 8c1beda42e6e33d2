"""A plate that bends by about its thickness also stretches. This takes the stretching out of a
blow's signals, after which all that holds for a linear plate holds again."""

from dataclasses import replace

import numpy as np

from .analysis import Analysis
from .arrays import Array
from .deconvolution import Deconvolved, ModalTwin
from .features import FeatureReader
from .feedback import STIFFNESS_SPREAD, Feedback
from .signature import project, with_model_error

RELIEVE_FROM = 0.04
ROUNDS = 3
# For the share of the stretching that neither of its two shapes describes.
LEFT_OVER_DOUBT = 0.05


def sound_weights(analysis: Analysis) -> Array:
    """A clipped channel says nothing about the peak, unless there is no better one."""
    weights, motion = analysis.features.weights[0], analysis.motion
    if motion and (motion.clipped or analysis.answer.left_out):
        weights = weights.copy()
        weights[analysis.answer.left_out] = 0
        weights[motion.clipped] *= 1e-3
    return weights


def deconvolve(twin: ModalTwin, analysis: Analysis, unknowns: Array) -> Deconvolved:
    assert analysis.motion
    values, weights = analysis.motion.values, sound_weights(analysis)
    noise = float((analysis.motion.noise * weights).max())
    return twin.struck_at(unknowns, values.shape[1]).deconvolve(
        values, noise, weights, analysis.relief_mm, analysis.motion.seen
    )


def relieve(
    twin: ModalTwin, reader: FeatureReader, feedback: Feedback, analysis: Analysis, start_mm: Array
) -> tuple[Array, Array]:
    """Changes the analysis. Gives the feedback's unknowns, and the restraints that fit best."""
    motion = analysis.motion
    features = analysis.features
    weights = sound_weights(analysis)
    signature, laplace = feedback.forward.signature, reader.laplace
    assert motion and laplace and signature and features.spectra is not None
    noise = float((motion.noise * weights).max())
    trust = features.weights[:, :, None]
    covariances = laplace.covariance(motion, noise, LEFT_OVER_DOUBT)[None]
    centre = np.r_[start_mm, 0.0, twin.restraints]
    prior = (
        np.array(
            [signature.transfer.grid.span_mm / 10] * 2
            + [STIFFNESS_SPREAD]
            + [twin.restraint_spread] * 2
        )
        ** -2.0
    )
    guess, values = centre.copy(), motion.values
    loads: Array | float = 0.0
    for _ in range(ROUNDS):
        before = values
        reliefs_mm, unit_loads = twin.struck_at(guess, values.shape[1], padding=2).relief(
            values, noise, weights, loads
        )
        changes = laplace.transform(reliefs_mm[:, :-1])
        spectra = (features.spectra + np.tensordot(guess[3:], changes, 1)) * trust
        rows = signature.transfer.at(guess[None, :3]) * trust
        precision = np.linalg.inv(
            with_model_error(covariances, spectra, rows[:, -1], signature.error)
        )
        gram = project(spectra, precision, rows, -changes[None] * trust)[0]
        guess += np.linalg.solve(
            gram[:-1, :-1] + np.diag(prior), gram[-1, :-1] - prior * (guess - centre)
        )
        guess = np.r_[feedback.within_reach(guess[:3]), guess[3:].clip(-0.2, 2)]
        relief_mm = np.tensordot(guess[3:], reliefs_mm, 1)
        loads = np.tensordot(guess[3:], unit_loads, 1)
        values = motion.values + relief_mm[:-1]
        if np.abs(values - before).max() < 2 * noise:
            break
    analysis.features = replace(
        features, spectra=laplace.transform(values)[None], covariances=covariances
    )
    analysis.motion = replace(motion, values=values)
    analysis.relief_mm = relief_mm[-1]
    return guess[:3], guess[3:]
