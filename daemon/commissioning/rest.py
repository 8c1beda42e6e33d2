"""What one sensor reads while the plate is at rest."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks, periodogram

from ...models.arrays import Array

SEGMENT_S = 0.2
LEAST_SAMPLES = 256
MOST_TONES = 3
TONE_OVER_FLOOR = 25
"""In power. Noise alone does not get there, even in one segment of a million samples."""


class Tone(NamedTuple):
    frequency_hz: float
    amplitude: float


class Rest(NamedTuple):
    level: float
    noise: float
    """The standard deviation without the tones."""
    tones: list[Tone]
    averaged_samples: float
    """The length of the moving average that would give this noise its memory."""


def measure_rest(values: Array, rate_hz: float) -> Rest | None:
    """None if too few values are valid. Stretches with a blow in them are left out."""
    valid = np.flatnonzero(np.isfinite(values))
    if len(valid) < max(LEAST_SAMPLES, len(values) // 2):
        return None
    values = np.interp(np.arange(len(values)), valid, values[valid])
    length = min(max(round(SEGMENT_S * rate_hz), LEAST_SAMPLES), len(values))
    segments = values[: len(values) // length * length].reshape(-1, length)
    variances = segments.var(axis=1)
    segments = segments[variances <= 1.2 * variances.min()]
    level = float(np.median(segments))
    if not np.ptp(segments):
        return Rest(level, 0.0, [], 1.0)

    frequencies_hz, densities = periodogram(segments, rate_hz, "hann", detrend="linear")
    power = densities.mean(axis=0) * frequencies_hz[1]
    floor = median_filter(power, size=31, mode="reflect")
    noise_power, tones = power.copy(), []
    for peak in find_peaks(power / (floor + 1e-6 * power.mean()), TONE_OVER_FLOOR, distance=4)[0]:
        lobe = slice(max(peak - 3, 0), peak + 4)
        frequency_hz = np.average(frequencies_hz[lobe], weights=power[lobe])
        tones.append(Tone(float(frequency_hz), float(2 * (power - floor)[lobe].sum()) ** 0.5))
        noise_power[lobe] = floor[lobe]
    memory = np.average(np.cos(2 * np.pi * frequencies_hz / rate_hz), weights=noise_power)
    tones.sort(key=lambda tone: -tone.amplitude)
    return Rest(level, float(noise_power.sum() ** 0.5), tones[:MOST_TONES], 1 / (1 - float(memory)))
