"""A plate that bends by about its thickness also stretches. This takes the stretching out of a
blow's signals, after which all that holds for a linear plate holds again."""

from dataclasses import replace

import numpy as np

from .analysis import Analysis
from .arrays import Array
from .deconvolution import Deconvolved, ModalTwin
from .features import FeatureReader
from .feedback import Feedback

RELIEVE_FROM = 0.1
ROUNDS = 3
# How firmly a fixture holds the edges in the plane: 0 lets them slide, 1 not at all.
TRIED_RESTRAINTS = np.array([0.0, 0.4, 0.8])
USUAL_RESTRAINT, RESTRAINT_SPREAD = 0.3, 0.3
# For the share of the stretching that one even tension does not describe.
LEFT_OVER_DOUBT = 0.15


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
        values, noise, weights, analysis.relief_mm
    )


def relieve(
    twin: ModalTwin, reader: FeatureReader, feedback: Feedback, analysis: Analysis, start_mm: Array
) -> Array:
    """Changes the analysis, with the restraint that fits best. Gives the unknowns that go with it."""
    motion, features, weights = analysis.motion, analysis.features, sound_weights(analysis)
    assert motion and reader.laplace and features.spectra is not None
    noise, unknowns = float((motion.noise * weights).max()), np.r_[start_mm, 0.0]
    values, restraint = motion.values, USUAL_RESTRAINT
    loads: Array | float = 0.0
    for _ in range(ROUNDS):
        relief_mm, unit_loads = twin.struck_at(unknowns, values.shape[1], padding=2).relief(
            values, noise, weights, loads
        )
        covariances = reader.laplace.covariance(
            motion, noise, LEFT_OVER_DOUBT * max(restraint, 0.1)
        )[None]
        trials = replace(features, covariances=covariances).take(
            np.zeros(len(TRIED_RESTRAINTS), int)
        )
        change = reader.laplace.transform(relief_mm[:-1])
        trials.spectra = features.spectra + TRIED_RESTRAINTS[:, None, None] * change
        found = feedback.polish(trials, unknowns[None, :2])
        costs = found.costs + ((TRIED_RESTRAINTS - USUAL_RESTRAINT) / RESTRAINT_SPREAD) ** 2
        curves = np.polyfit(TRIED_RESTRAINTS, np.column_stack([costs, found.unknowns]), 2)
        restraint = float(np.clip(-curves[1, 0] / (2 * max(curves[0, 0], 1e-9)), 0, 1.5))
        unknowns = feedback.within_reach(np.polyval(curves[:, 1:], restraint))
        values, loads = motion.values + restraint * relief_mm[:-1], restraint * unit_loads
    analysis.features = replace(
        features, spectra=features.spectra + restraint * change, covariances=covariances
    )
    analysis.motion, analysis.relief_mm = replace(motion, values=values), restraint * relief_mm[-1]
    return unknowns
