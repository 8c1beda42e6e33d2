"""Feedback: runs a position through the forward model and corrects it by what does not match."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .features import Features
from .forward import Forward

STIFFNESS_SPREAD = 0.05  # Temperature changes a plate's stiffness by a few per cent.
STIFFNESS_REACH = 0.3
MOST_STEPS = 12
SEARCH_STARTS = 3


@dataclass(slots=True)
class Solution:
    """One row per event."""

    unknowns: Array
    """x and y in mm and, for a twin, the logarithm of the stiffness."""
    covariances: Array
    """Of the position, as the curvature of the cost gives it."""
    costs: Array
    freedom: Array

    @property
    def positions_mm(self) -> Array:
        return self.unknowns[:, :2]

    @property
    def misfits(self) -> Array:
        return self.costs / self.freedom

    def take(self, events: Array | slice) -> "Solution":
        return Solution(
            self.unknowns[events],
            self.covariances[events],
            self.costs[events],
            self.freedom[events],
        )


class Feedback:
    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        surface = forward.groups[0][1]
        grid, count = surface.grid, surface.unknowns
        self._low = np.r_[grid.low_mm, -STIFFNESS_REACH][:count]
        self._high = np.r_[grid.high_mm, STIFFNESS_REACH][:count]
        self._pull = np.array([0, 0, STIFFNESS_SPREAD**-2])[:count]
        # The position's entry only keeps a blind direction from making the step singular.
        self._prior = np.diag(self._pull + np.array([1, 1, 0])[:count] / grid.span_mm**2)
        self._per_span = np.array([1 / grid.span_mm, 1 / grid.span_mm, 0.4])[:count]
        # A step's own error is about its square. Reweighting picks converges more slowly.
        self._close_enough = 2e-4 if forward.scalars else 4e-3

    def within_reach(self, unknowns: Array) -> Array:
        return np.minimum(np.maximum(unknowns, self._low), self._high)

    def polish(self, features: Features, starts_mm: Array) -> Solution:
        """Gauss-Newton steps, within a reach that shrinks so that they cannot go to and fro."""
        groups = [group for group, _ in self.forward.groups]
        first, *others = (group.compare(features) for group in groups)
        unknowns = np.zeros((len(features), len(self._low)))
        unknowns[:, :2] = starts_mm
        for step_number in range(MOST_STEPS):
            gram = first(unknowns)
            for other in others:
                gram += other(unknowns)
            slope = gram[:, -1, :-1] - self._pull * unknowns
            covariances = np.linalg.inv(gram[:, :-1, :-1] + self._prior)
            step = np.vecdot(covariances, slope[:, None])
            length = np.abs(step * self._per_span).max(1, keepdims=True)
            before = unknowns
            unknowns = before + step / np.maximum(length / (0.08 * 0.75**step_number), 1)
            unknowns = self.within_reach(unknowns)
            if length.max() < self._close_enough:
                break
        gained = np.vecdot(unknowns - before, slope)
        costs = gram[:, -1, -1] + (before * before) @ self._pull - gained
        freedom = np.maximum(sum(group.freedom(features) for group in groups) - 2, 0.5)
        return Solution(unknowns, covariances[:, :2, :2], np.maximum(costs, 0), freedom)

    def search(self, features: Features) -> tuple[Solution, Solution]:
        """Polishes the best few places of the whole area. Returns the winner and the runner-up."""
        grid, events = self.forward.search, np.arange(len(features))
        costs, starts_mm = self.forward.rough_costs(features), []
        for _ in range(SEARCH_STARTS):
            starts_mm.append(grid.nodes_mm[costs.argmin(1)])
            offsets_mm = np.abs(grid.nodes_mm - starts_mm[-1][:, None])
            costs[np.maximum(offsets_mm[..., 0], offsets_mm[..., 1]) < 0.08 * grid.span_mm] = np.inf
        found = self.polish(features.take(np.tile(events, SEARCH_STARTS)), np.vstack(starts_mm))
        costs = found.costs.reshape(SEARCH_STARTS, -1).copy()
        best = found.take(costs.argmin(0) * len(events) + events)
        apart_mm = found.positions_mm.reshape(SEARCH_STARTS, -1, 2) - best.positions_mm
        costs[np.abs(apart_mm).max(2) < 0.02 * grid.span_mm] = np.inf
        second = found.take(costs.argmin(0) * len(events) + events)
        second.costs = costs.min(0)
        return best, second

    def average(self, features: Features, solution: Solution) -> Solution:
        """Where picks scatter widely, the mean of all that fits is nearer than the best fit."""
        if not self.forward.temperature:
            return solution
        return mean_position(self.forward, self.forward.rough_costs(features), solution)


def mean_position(forward: Forward, costs: Array, solution: Solution) -> Solution:
    nodes_mm = forward.search.nodes_mm
    shares = np.exp((costs.min(1, keepdims=True) - costs) / (2 * forward.temperature))
    shares /= shares.sum(1, keepdims=True)
    means_mm = shares @ nodes_mm
    squares = (shares @ (nodes_mm[:, :, None] * nodes_mm[:, None]).reshape(-1, 4)).reshape(-1, 2, 2)
    spacing_mm = nodes_mm[1, 1] - nodes_mm[0, 1]
    covariances = (
        squares - means_mm[:, :, None] * means_mm[:, None] + spacing_mm**2 / 12 * np.eye(2)
    )
    return Solution(means_mm, covariances, solution.costs, solution.freedom)
