"""The features that a model locates by, for one event or many."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np

from . import picks
from .arrays import Array
from .motion import Motion, MotionReader
from .rig import Rig
from .signature import Laplace
from .timing import Timing

ScalarGroup = Literal["arrival", "aic", "energy", "peak"]


@dataclass(frozen=True)
class Recipe:
    """Which features a model uses."""

    s_rad_s: Array | None = None
    """The signature's complex frequencies."""
    lead: int | None = None
    length: int = 0
    """How many samples of a motion the signature and the energy arrival look at."""
    scalars: tuple[ScalarGroup | None, ...] = ()
    """None holds the place of a group that is of no use, and so is not worked out."""
    stretching_doubt: float = 0.0


@dataclass(slots=True)
class Features:
    weights: Array
    """(events, sensors): 1 for a sound channel, less for a noisy one, 0 for one left out."""
    spectra: Array | None = None
    """(events, sensors, s)."""
    covariances: Array | None = None
    """(events, s, s)."""
    scalars: Array | None = None
    """(events, groups, sensors): times in µs, or logarithms of peaks. Only differences count."""

    def __len__(self) -> int:
        return len(self.weights)

    def _parts(self) -> list[Array | None]:
        return [getattr(self, part.name) for part in fields(self)]

    def take(self, events: Array | slice) -> "Features":
        _, *rest = (None if part is None else part[events] for part in self._parts())
        return Features(self.weights[events], *rest)

    def swap(self, event: int, one: int, other: int) -> None:
        """Exchanges two sensors."""
        scalars = None if self.scalars is None else self.scalars.mT
        for part in (self.weights, self.spectra, scalars):
            if part is not None:
                part[event, [one, other]] = part[event, [other, one]]

    @classmethod
    def join(cls, batches: Sequence[Self]) -> "Features":
        columns = zip(*(batch._parts()[1:] for batch in batches), strict=True)
        rest = (None if parts[0] is None else np.concatenate(parts) for parts in columns)
        return Features(np.concatenate([batch.weights for batch in batches]), *rest)


def table_features(recipe: Recipe, arrivals_us: Array, peaks: Array | None) -> Features:
    sizes = np.full_like(arrivals_us, np.nan) if peaks is None else np.abs(peaks)
    groups = {"arrival": arrivals_us, "peak": np.log(np.where(sizes > 0, sizes, np.nan))}
    scalars = np.stack([groups[name or "arrival"] for name in recipe.scalars], axis=1)
    return Features(np.isfinite(arrivals_us).astype(float), scalars=scalars)


class FeatureReader:
    def __init__(self, rig: Rig, timing: Timing, recipe: Recipe) -> None:
        self.recipe, self.us_per_row = recipe, 1e6 / timing.thinned.sample_rate_hz
        self.motions = MotionReader(rig, timing, recipe.lead or timing.lead)
        self.laplace = None
        if recipe.s_rad_s is not None:
            thickness_mm = rig.plate.height_mm if rig.plate else 1
            self.laplace = Laplace(
                recipe.s_rad_s * self.us_per_row / 1e6, recipe.length, thickness_mm
            )

    def read(self, motion: Motion, arrivals: list[float]) -> Features:
        noises = motion.noise.tolist()
        usable = [channel for channel in range(len(noises)) if channel not in motion.unusable]
        usual = sorted(noises[c] for c in usable)[len(usable) // 2] if usable else 1.0
        # Noise-free records, which only simulations have, are as good as float32.
        usual = max(usual, 1e-5 * max(map(abs, motion.peaks)), 1e-30)
        weights = [min(1.0, 1.5 * usual / noise) * (c in usable) for c, noise in enumerate(noises)]
        features = Features(np.array([weights]))
        if self.laplace:
            features.spectra = self.laplace.transform(motion.values)[None]
            features.covariances = self.laplace.covariance(
                motion, usual, self.recipe.stretching_doubt
            )[None]
        if self.recipe.scalars:
            groups = np.array(
                [self._scalar(name, motion, arrivals) for name in self.recipe.scalars]
            )
            features.scalars = np.where(np.isnan(arrivals), np.nan, groups)[None]
        return features

    def _scalar(self, name: ScalarGroup | None, motion: Motion, arrivals: list[float]) -> Array:
        match name:
            case None:
                return np.zeros(len(arrivals))
            case "arrival":
                return np.multiply(arrivals, self.us_per_row)
            case "aic":
                return picks.aic_arrivals(motion) * self.us_per_row
            case "energy":
                return picks.energy_arrivals(motion, self.recipe.length) * self.us_per_row
        sizes = np.abs(motion.peaks) + 1e-300
        sizes[motion.clipped] = np.nan
        return np.log(sizes)


def classic_inputs(arrivals_us: Array, peaks: Array, peak_times_us: Array) -> Array:
    """The published method's inputs: delays against the first sensor, peaks, and their instants."""
    reference_us = arrivals_us[..., :1]
    parts = [arrivals_us[..., 1:] - reference_us, peaks, peak_times_us - reference_us]
    return np.concatenate(parts, axis=-1)
