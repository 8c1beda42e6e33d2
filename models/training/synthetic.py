"""Features drawn through a forward model, with noise, to train the network and the bounds."""

import numpy as np

from ..arrays import Array
from ..features import Features
from ..forward import TAIL_DEGREES, Forward

ROUGHEST = 0.25  # A worse error is not noise about the signature, and teaches nothing.


def complex_noise(covariances: Array, channels: int, random: np.random.Generator) -> Array:
    """(events, channels, s), given E[conj(X_k) X_l]."""
    count, size = covariances.shape[:2]
    white = random.standard_normal((count, channels, 2 * size)).view(np.complex128) / 2**0.5
    return white @ np.linalg.cholesky(covariances).conj().mT


def draw_features(
    forward: Forward, like: Features, points_mm: Array, random: np.random.Generator, rough: bool
) -> Features:
    """Blows like the given ones, but weaker or stronger, and sharper or softer.

    `rough` adds the model's own error and lost picks to the sensors' noise.
    """
    count, channels = len(points_mm), like.weights.shape[1]
    drawn = Features(np.ones((count, channels)))
    if signature := forward.signature:
        like = like.take(random.integers(len(like), size=count))
        assert like.spectra is not None and like.covariances is not None
        transfer = signature.transfer.values(points_mm).astype(complex)
        transfer /= np.sqrt((np.abs(transfer) ** 2).mean(1, keepdims=True))
        noise = like.covariances.diagonal(0, 1, 2).real
        sizes = np.sqrt(np.maximum((np.abs(like.spectra) ** 2).mean(1) - noise, 0.05 * noise))
        tilt = np.linspace(1, 6, sizes.shape[1]) ** random.uniform(-0.7, 1.3, (count, 1))
        sizes *= tilt * np.exp(random.uniform(-1.5, 0.7, (count, 1)))
        if rough:
            limit = np.minimum(1, ROUGHEST / np.sqrt(signature.error.diagonal().real))
            transfer += limit * complex_noise(
                signature.error[None], count * channels, random
            ).reshape(transfer.shape)
        drawn.spectra = transfer * sizes[:, None] + complex_noise(
            like.covariances, channels, random
        )
        drawn.covariances = like.covariances
    if scalars := forward.scalars:
        exact = scalars.expected.values(points_mm).astype(float)
        scatter = scalars.noise
        scales = scatter.scales * (
            1 + scatter.lateness[:, None] * (exact - exact.min(2, keepdims=True))
        )
        misses = random.standard_t(TAIL_DEGREES, exact.shape)
        skew = scatter.skew[:, None]
        drawn.scalars = exact + scales * misses * np.where(misses > 0, skew, 1 / skew)
        if rough:
            drawn.scalars[random.random(exact.shape) < 0.02] = np.nan
    return drawn
