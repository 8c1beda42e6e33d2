"""The offset between two channels' records of one blow, without a model."""

import numpy as np

from ...models.arrays import Array

MOST_MATCHES = 4
LEAST_CORRELATION = 0.5
FADING_PERIODS = 4


def matching_places(values: Array, pattern: Array) -> list[int]:
    """The places in `values` that correlate well with the pattern, best first."""
    valid = np.flatnonzero(np.isfinite(values))
    if len(valid) < len(pattern) // 2:
        return []
    values = np.interp(np.arange(len(values)), valid, values[valid])
    values, pattern = values - values.mean(), pattern - pattern.mean()
    count, size = len(pattern), 1 << len(values).bit_length()
    spectrum = np.fft.rfft(values, size) * np.fft.rfft(pattern, size).conj()
    products = np.fft.irfft(spectrum, size)[: len(values) - count + 1]
    sums, squares = (np.r_[0, np.cumsum(power)] for power in (values, values**2))
    energies = squares[count:] - squares[:-count] - (sums[count:] - sums[:-count]) ** 2 / count
    # Far from a blow, or where the link was down, there is nothing to correlate with.
    scales = np.sqrt(np.maximum(energies, 1e-3 * (pattern @ pattern)) * (pattern @ pattern))
    correlations = np.abs(products) / scales
    places: list[int] = []
    while len(places) < MOST_MATCHES and correlations.max() > LEAST_CORRELATION:
        places.append(place := int(correlations.argmax()))
        correlations[max(place - count, 0) : place + count] = 0
    return places


def lags_from_phase(motion: Array, reference: Array, period: int) -> Array:
    """How many samples late the columns of `motion` are. They start at rest, and end in ringing.

    Below its first resonance, a lightly damped plate moves in step everywhere, so any phase
    between two sensors is a lag. Damping leaves an error of about 1 % of the period.
    """
    fading = FADING_PERIODS * period
    weights = np.r_[np.ones(len(motion) - fading), np.hanning(2 * fading)[fading:]]
    turn_per_sample = np.linspace(0.1, 0.5, 8)[:, None] * 2 * np.pi / period
    transform = np.exp(-1j * turn_per_sample * np.arange(len(motion))) * weights
    cross = (transform @ motion) * (transform @ reference).conj()[:, None]
    phases = np.angle(cross**2) / 2  # Squared, since a part of the plate may move the other way.
    trust = np.abs(cross) * turn_per_sample
    return -(trust * phases).sum(axis=0) / (trust * turn_per_sample).sum(axis=0)
