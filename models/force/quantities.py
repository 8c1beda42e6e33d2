"""Small networks for what no physics gives: further quantities, and the class of a blow."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..signals.motion import Motion
from .estimates import Estimate

# Of a force history, before the first arrival. Stored networks were trained with it.
HISTORY_LEAD = 0.15


@dataclass(frozen=True)
class Quantity:
    name: str
    logarithmic: bool
    half_width: float
    """Of the 95 % interval, in what the network gives."""

    def estimate(self, output: float) -> Estimate:
        ends = (output, output - self.half_width, output + self.half_width)
        value, low, high = map(math.exp, ends) if self.logarithmic else ends
        return value, low, high


@dataclass(frozen=True)
class Quantities:
    """The graph's `quantities` output has these columns, and its `classes` output those."""

    columns: tuple[Quantity, ...]
    untold: tuple[str, ...]
    """Columns that were no better predicted than by their mean. They are always null."""
    classes: tuple[str, ...]
    lowest: Array
    highest: Array
    """The descriptors that the networks can speak for."""
    history_ms: float = 0.0
    """How long the `force_history` output is, from the first arrival. 0 if there is none."""

    def history_times_ms(self, count: int) -> Array:
        return np.linspace(-HISTORY_LEAD, 1, count) * self.history_ms

    def covers(self, descriptors: Array) -> bool:
        return bool(((descriptors >= self.lowest) & (descriptors <= self.highest)).all())


def describe_motion(motion: Motion, onset_row: float, length: int) -> list[float]:
    """The logarithms of a motion's strength, duration and sharpness; and its clipped share."""
    values = motion.usable_values(length)
    energy = np.einsum("ct,ct->t", values, values)
    total = float(energy.sum()) + 1e-300
    some = values[:, :: max(1, length // 128)]
    rise, middle = some[:, 1:] - some[:, :-1], float(energy.cumsum().searchsorted(total / 2))
    figures = (total / len(values), max(middle - onset_row, 1), (rise**2).sum() / total + 1e-300)
    return [*(math.log(figure) for figure in figures), len(motion.clipped) / len(motion.values)]


def describe_peaks(peaks: list[float]) -> float:
    """The mean logarithm of the peaks; 0 for a table that has none."""
    logarithms = [math.log(abs(peak)) for peak in peaks if abs(peak) > 0]
    return sum(logarithms) / max(len(logarithms), 1)
