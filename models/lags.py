"""How many samples some channels run late, found through the forward model from one blow."""

import numpy as np

from .arrays import Array, dot_along
from .features import Features
from .feedback import Feedback
from .signature import project, with_model_error

STARTS = 12
STEPS = 10


def fit_lags(
    feedback: Feedback, features: Features, s: Array, channels: list[int], most: float
) -> tuple[Array, Array, float]:
    """The lags, their standard deviations and the misfit that is left. `s` is per sample."""
    forward = feedback.forward
    assert forward.signature and features.spectra is not None and features.covariances is not None
    lattice, weights = forward.lattices[0], features.weights[0][:, None]
    spectra = features.spectra[0] * weights
    # At each node, each channel's best lag against the force that the other channels imply.
    aligned = [c for c in range(len(weights)) if c not in channels and weights[c]]
    implied = lattice.conj() * spectra
    trust = 1 / (features.covariances[0].diagonal().real + 0.01 * (np.abs(spectra) ** 2).mean(0))
    trust = trust / (np.abs(lattice * weights) ** 2).sum(1)
    tried = np.linspace(-most, most, 61)
    cross = implied[:, channels] * (implied[:, aligned].sum(1).conj() * trust)[:, None]
    lags = np.zeros(implied.shape[:2])
    lags[:, channels] = tried[(cross @ np.exp(1j * np.outer(s.imag, tried))).real.argmax(2)]
    shifted = spectra * np.exp(lags[:, :, None] * s)
    power = (np.abs(shifted) ** 2).sum(1)
    explained = np.abs(dot_along(lattice * weights, shifted, axis=1)) ** 2
    explained /= (np.abs(lattice * weights) ** 2).sum(1)
    signal = np.minimum(power / features.covariances[0].diagonal().real / 100, 1)
    nodes = np.argsort(((1 - explained / power) * signal).sum(1))[:STARTS]

    surface, grid = forward.signature.transfer, forward.signature.transfer.grid
    places, lags = np.zeros((STARTS, surface.unknowns)), lags[nodes]
    places[:, :2] = forward.search.nodes_mm[nodes]
    late = np.eye(len(weights))[channels][:, :, None] * -s
    reach = np.r_[[grid.span_mm / 20] * 2, [most / 5] * len(channels)]
    every = np.broadcast_to(spectra, (STARTS, *spectra.shape))
    for _ in range(STEPS):
        rows = surface.at(places) * weights * np.exp(-lags[:, None, :, None] * s)
        rows = np.concatenate([rows[:, :2], rows[:, -1:] * late, rows[:, -1:]], axis=1)
        total = with_model_error(features.covariances, every, rows[:, -1], forward.signature.error)
        gram = project(every, np.linalg.inv(total), rows)
        covariances = np.linalg.inv(gram[:, :-1, :-1] + np.diag(reach**-2))
        step = np.vecdot(covariances, gram[:, -1:, :-1])
        step /= np.maximum(np.abs(step / reach).max(1, keepdims=True), 1)
        places[:, :2] = (places[:, :2] + step[:, :2]).clip(grid.low_mm, grid.high_mm)
        lags[:, channels] += step[:, 2:]
    best = gram[:, -1, -1].argmin()
    misfit = gram[best, -1, -1] / forward.signature.freedom(features)[0] * forward.signature.weight
    return lags[best, channels], np.sqrt(covariances[best].diagonal()[2:]), float(misfit)
