"""Features drawn through a forward model, with noise, to train the network and the bounds."""

import numpy as np

from ..arrays import Array
from ..location.forward import TAIL_DEGREES, Forward
from ..numerics.projection import channel_rms, times
from ..signals.features import Features
from ..signals.signature import noise_power

ROUGHEST = 0.25  # A worse error is not noise about the signature, and teaches nothing.
FAINTEST = 0.05  # Of the noise's power, where a blow shows nothing above it.
# Later blows may be a fifth to twice as strong as the calibration's, and have a third to ten times
# its content at the top of the band.
LOG_SIZES, TILT, TILT_POWERS = (-1.5, 0.7), 6, (-0.7, 1.3)
LOST_PICKS = 0.02


def _roots(covariances: Array) -> Array:
    return np.linalg.cholesky(covariances).conj().mT


def _coloured(roots: Array, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    white = random.standard_normal((*shape, 2)).view(np.complex128)[:, None, ..., 0] / 2**0.5
    return times(white, roots)[:, 0]


def complex_noise(covariances: Array, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Of this (events, channels, s) shape."""
    return _coloured(_roots(covariances), shape, random)


def draw_features(
    forward: Forward, like: Features, points_mm: Array, random: np.random.Generator, rough: bool
) -> Features:
    """Blows like the given ones, but weaker or stronger, and sharper or softer.

    `rough` adds the model's own error and lost picks to the sensors' noise.
    """
    count, channels = len(points_mm), like.weights.shape[1]
    drawn = Features(np.ones((count, channels)))
    if signature := forward.signature:
        rows = random.integers(len(like), size=count)
        assert like.covariances is not None
        roots, like = _roots(like.covariances)[rows], like.take(rows)
        assert like.spectra is not None and like.covariances is not None
        transfer = signature.transfer.values(points_mm).astype(complex)
        transfer /= channel_rms(transfer)
        noise = noise_power(like.covariances).mean(1)
        power = channel_rms(like.spectra)[:, 0] ** 2
        sizes = np.sqrt(np.maximum(power - noise, FAINTEST * noise))
        sizes *= np.linspace(1, TILT, sizes.shape[1]) ** random.uniform(*TILT_POWERS, (count, 1))
        sizes *= np.exp(random.uniform(*LOG_SIZES, (count, 1)))
        if rough:
            error = signature.error.relative
            limit = np.minimum(1, ROUGHEST / np.sqrt(error.diagonal(0, 1, 2).real))
            transfer += limit * complex_noise(error[None], transfer.shape, random)
        drawn.covariances = like.covariances
        drawn.spectra = transfer * sizes[:, None]
        drawn.spectra += _coloured(roots, transfer.shape, random)
    if scalars := forward.scalars:
        exact = scalars.expected.values(points_mm).astype(float)
        scatter = scalars.noise
        scales = scatter.scales * (
            1 + scatter.lateness[:, None] * (exact - exact.min(2, keepdims=True))
        )
        errors = random.standard_t(TAIL_DEGREES, exact.shape)
        skew = scatter.skew[:, None]
        drawn.scalars = exact + scales * errors * np.where(errors > 0, skew, 1 / skew)
        if forward.law:
            nodes_mm = forward.search.nodes_mm
            nodes = ((nodes_mm**2).sum(1) - 2 * points_mm @ nodes_mm.T).argmin(1)
            moved_us = exact[:, 0] - forward.lattices[-1].values[nodes, 0]
            drawn.scalars[:, 0] = forward.law.draw(nodes, random) + moved_us
        if forward.speed_spread:
            drawn.scalars *= random.lognormal(0, forward.speed_spread, (count, 1, 1))
        if rough:
            drawn.scalars[random.random(exact.shape) < LOST_PICKS] = np.nan
    return drawn
