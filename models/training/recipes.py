"""Chooses the features for a rig, and for a structure without a twin, from its records."""

import math

import numpy as np

from ..features import Recipe, ScalarGroup
from ..rig import Rig
from ..signature import PLATE_FREQUENCIES
from ..timing import Timing
from .examples import Example, measure

WINDOW_DECAY = 4.5  # The signature's kernel falls by this many e-folds over its window.
MOST_LOOKED_AT = 100
# From a fixture that holds the edges firmly in the plane, to one that lets them slide.
STRETCHING_DOUBTS = (0.2, 0.07, 0.02)


def recipe_for(rig: Rig, timing: Timing | None, examples: list[Example]) -> Recipe:
    if timing is None:
        with_peaks = bool(examples) and all(example.peaks is not None for example in examples)
        return Recipe(scalars=("arrival", "peak") if with_peaks else ("arrival",))
    if timing.period:
        first_rad_s = 2 * math.pi * timing.sample_rate_hz / timing.period
        return Recipe(
            first_rad_s * PLATE_FREQUENCIES,
            timing.lead,
            timing.thinned.window + (9 if timing.floating else 3) * timing.thinned.period,
            (),
            STRETCHING_DOUBTS[0],
        )
    some = examples[:: len(examples) // MOST_LOOKED_AT + 1]
    spreads, available, bands = [], [], []
    for example, analysis in zip(some, measure(rig, timing, Recipe(), some).analyses, strict=True):
        assert example.window and analysis.motion
        rows = np.array(analysis.arrivals_us) * timing.sample_rate_hz / 1e6
        spreads.append(np.nan_to_num(np.fmax.reduce(rows) - np.fmin.reduce(rows)))
        available.append(len(example.window.samples) - example.window.trigger_at)
        values = analysis.motion.values
        fading = np.cos(np.linspace(0, math.pi / 2, values.shape[1])) ** 2
        power = (np.abs(np.fft.rfft(values * fading, 4 * values.shape[1])) ** 2).sum(0)
        power -= (analysis.motion.noise**2).sum() * (fading @ fading)
        shares = np.maximum.accumulate(power.cumsum()) / power.sum()
        bands.append(np.searchsorted(shares, (0.01, 0.5, 0.9995)) * math.pi / len(power))
    low, middle, high = np.median(bands, axis=0)
    # Long enough for the wave to reach all sensors and swing a few times; echoes add little.
    length = 3 * np.quantile(spreads, 0.9) + 3 * 2 * math.pi / max(middle, 1e-6)
    length = max(32, min(length, np.quantile(available, 0.1)))
    lead = max(4, round(0.1 * length))
    damping = WINDOW_DECAY / length
    step = np.clip((high - low) / len(PLATE_FREQUENCIES), 0.9 * damping, 3 * damping)
    low = max(low, middle - step * len(PLATE_FREQUENCIES) / 2, step / 2)
    s = damping + 1j * (low + step * np.arange(len(PLATE_FREQUENCIES)))
    scalars: tuple[ScalarGroup, ...] = ("arrival", "aic", "energy", "peak")
    return Recipe(s[s.imag < math.pi] * timing.sample_rate_hz, lead, round(length) + lead, scalars)
