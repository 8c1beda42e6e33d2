"""Labelled blows, as training receives them and as it works on them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..analyser import Analyser
from ..analysis import Analysis
from ..arrays import Array
from ..block import Block
from ..features import Features, Recipe
from ..rig import Rig
from ..timing import Timing
from ..trigger import Trigger
from ..window import Window

Progress = Callable[[str, float], None]
"""Is told what is being done, and what share of the whole is finished."""

MOST_FOLDS = 25


@dataclass
class Example:
    """A record's window, or a row of a table."""

    name: str
    position_mm: Array
    window: Window | None = None
    force_N: Array | None = None
    """Measured, per row of the window."""
    arrivals_us: Array | None = None
    peaks: Array | None = None
    numbers: dict[str, float] = field(default_factory=dict)
    label: str | None = None
    is_rebound: bool = False

    @property
    def energy_J(self) -> float:
        numbers = self.numbers
        kinetic_J = numbers.get("mass_kg", math.nan) * numbers.get("speed_m_s", math.nan) ** 2 / 2
        return numbers.get("energy_J", kinetic_J)


@dataclass
class Measured:
    """Examples with their features."""

    examples: list[Example]
    analyses: list[Analysis]

    @cached_property
    def features(self) -> Features:
        return Features.join([analysis.features for analysis in self.analyses])

    @cached_property
    def labels_mm(self) -> Array:
        return np.array([example.position_mm for example in self.examples])

    def take(self, rows: Array) -> "Measured":
        return Measured([self.examples[i] for i in rows], [self.analyses[i] for i in rows])


def measure(rig: Rig, timing: Timing | None, recipe: Recipe, examples: list[Example]) -> Measured:
    analyser = Analyser(rig, timing, None, recipe)
    analyses = []
    for example in examples:
        if example.window is not None:
            analyses.append(analyser.measure(example.window))
        else:
            assert example.arrivals_us is not None
            analyses.append(analyser.measure_row(example.arrivals_us, example.peaks))
    return Measured(examples, analyses)


def windows_in(rig: Rig, timing: Timing, blocks: Iterable[Block]) -> list[Window]:
    trigger = Trigger(rig, timing)
    found = [each for block in blocks for each in trigger.feed(block)] + [*trigger.flush()]
    return [window for window in found if isinstance(window, Window)]


def sites_of(labels_mm: Array) -> tuple[Array, Array]:
    """The distinct positions, and which one each label is. Near twins are one site, or leaving
    one out would leave its neighbour in."""
    tolerance_mm = max(float(np.hypot(*np.ptp(labels_mm, axis=0))) / 200, 1e-6)
    distinct_mm, which = np.unique(labels_mm, axis=0, return_inverse=True)
    site = np.full(len(distinct_mm), -1)
    firsts: list[int] = []
    for index, place_mm in enumerate(distinct_mm):
        if site[index] < 0:
            near = slice(index, np.searchsorted(distinct_mm[:, 0], place_mm[0] + tolerance_mm))
            close = (np.abs(distinct_mm[near] - place_mm).max(1) < tolerance_mm) & (site[near] < 0)
            site[near][close] = len(firsts)
            firsts.append(index)
    return distinct_mm[firsts], site[which]


def folds_of(labels_mm: Array, most: int = MOST_FOLDS) -> list[Array]:
    """Masks of the records to leave out in turn. All blows at a position go together."""
    sites_mm, site = sites_of(labels_mm)
    count = len(sites_mm) if len(sites_mm) <= most else min(most, 10)
    fold = np.random.default_rng(0).permutation(len(sites_mm))[site] % count
    return [fold == index for index in range(count)]


def sum_by(index: Array, values: Array, count: int) -> Array:
    totals = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, index, values)
    return totals


def error_figures(errors_mm: Array) -> dict[str, float]:
    median_mm, p95_mm, max_mm = np.quantile(errors_mm, (0.5, 0.95, 1)).tolist()
    return {
        "mean_mm": float(errors_mm.mean()),
        "median_mm": median_mm,
        "p95_mm": p95_mm,
        "max_mm": max_mm,
    }
