"""All that is known about one window or one row of a table, and how networks see it."""

import math
from dataclasses import dataclass, field

import numpy as np

from .arrays import Array
from .features import Features, classic_inputs
from .force import Estimate, Force
from .forward import signature_inputs
from .locator import Answer
from .motion import Motion


@dataclass(slots=True)
class Analysis:
    arrivals_us: list[float]
    peaks: list[float]
    peak_times_us: list[float]
    flags: list[str]
    features: Features
    motion: Motion | None = None
    relief_mm: Array | None = None
    """If stretching was taken out of the motion: by how much it lessened the deflection."""
    answer: Answer = field(default_factory=Answer)
    force: Force | None = None
    quantities: dict[str, Estimate | None] = field(default_factory=dict)
    probabilities: list[float] | None = None

    @property
    def located(self) -> bool:
        return self.answer.position_mm is not None and not self.answer.failed

    @property
    def first_arrival_us(self) -> float:
        return min((us for us in self.arrivals_us if not math.isnan(us)), default=math.nan)

    @property
    def noise_to_signal(self) -> float:
        if self.motion is None:
            return 1.0
        return float(self.motion.noise.mean() / (np.abs(self.motion.peaks).mean() + 1e-300))

    def direct_inputs(self, method: str) -> Array:
        """(1, inputs) of a published method's network."""
        features, arrivals_us = self.features, np.array([self.arrivals_us])
        if features.spectra is None or features.covariances is None:
            # Of a table, only the arrivals. A missing pick is taken as a late one.
            arrivals_us = np.nan_to_num(arrivals_us, nan=np.fmax.reduce(arrivals_us, None))
            if method == "paper":
                return arrivals_us[:, 1:] - arrivals_us[:, :1]
            return arrivals_us - np.median(arrivals_us)
        if method == "rbf":
            return signature_inputs(features.spectra, features.covariances)
        # A channel that barely moved has no arrival, and its peak stands in.
        peak_times_us = np.array([self.peak_times_us])
        arrivals_us = np.where(np.isnan(arrivals_us), peak_times_us, arrivals_us)
        return classic_inputs(arrivals_us, np.array([self.peaks]), peak_times_us)
