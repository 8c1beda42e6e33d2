"""Feedback: runs a position through the forward model and corrects it by what does not match."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..numerics.gauss_newton import gauss_newton
from ..signals.features import Features
from .comparison import ALL, Events
from .forward import Forward

STIFFNESS_SPREAD = 0.05  # Temperature changes a plate's stiffness by a few per cent.
STIFFNESS_REACH = 0.3
MOST_STEPS = 12
SEARCH_STARTS = 3
# These are in spans: the table's diagonal, or this much in the logarithm of the stiffness.
STIFFNESS_SPAN = 2.5
FIRST_REACH, REACH_SHRINKS = 0.08, 0.75  # About a quarter of the shortest wave in the band.
# A step's own error is about its square. Reweighting picks converges more slowly.
CLOSE, CLOSE_FOR_PICKS = 4e-3, 2e-4
SAME_PLACE = 0.02


@dataclass(slots=True)
class Solution:
    """One row per event."""

    unknowns: Array
    """x and y in mm and, on modes, the logarithm of the stiffness."""
    covariances: Array
    """Of the position, as the curvature of the cost gives it."""
    costs: Array
    freedom: Array

    @property
    def positions_mm(self) -> Array:
        return self.unknowns[:, :2]

    @property
    def deviations_mm(self) -> Array:
        return np.sqrt(self.covariances.trace(axis1=1, axis2=2))

    @property
    def misfits(self) -> Array:
        return self.costs / self.freedom

    @classmethod
    def join(cls, parts: list[Solution]) -> Solution:
        columns = ([getattr(part, each.name) for part in parts] for each in fields(cls))
        return cls(*map(np.concatenate, columns))

    def take(self, events: Array | slice) -> Solution:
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
        # The position's entries only keep a blind direction from making the step singular.
        sizes_mm = grid.high_mm - grid.low_mm
        self._prior = np.diag(np.r_[sizes_mm**-2, STIFFNESS_SPREAD**-2][:count])
        self._spans = np.array([grid.span_mm, grid.span_mm, STIFFNESS_SPAN])[:count]
        self._close_enough = (CLOSE_FOR_PICKS if forward.scalars else CLOSE) * self._spans

    @cached_property
    def _nodes_mm(self) -> Array:
        """(2, nodes), since NumPy is slow along a short last axis."""
        return self.forward.search.nodes_mm.T.copy()

    def within_reach(self, unknowns: Array) -> Array:
        return np.minimum(np.maximum(unknowns, self._low), self._high)

    def polish(self, features: Features, starts_mm: Array, sets: Array | None = None) -> Solution:
        """Gauss-Newton steps, within a reach that shrinks so that they cannot go to and fro.

        Events with the same number in `sets` go on until all of them are close.
        """
        groups = [group for group, _ in self.forward.groups]
        first, *others = (group.compare(features) for group in groups)
        starts = np.zeros((len(features), len(self._low)))
        starts[:, :2] = starts_mm
        before = self.within_reach(starts)  # Beside a beam's table, its polynomials run wild.
        events: Events = ALL
        equations = np.empty((len(before), len(self._low) + 1, len(self._low) + 1))
        for step_number in range(MOST_STEPS):
            equations[events] = first(before[events], events)
            for other in others:
                equations[events] += other(before[events], events)
            step = gauss_newton(equations, self._prior, self._pull * before)
            is_close = np.abs(step.change) < self._close_enough
            if 0 not in is_close.tobytes():  # Quicker than `all`.
                after = self.within_reach(before + step.change)
                break
            reach = FIRST_REACH * REACH_SHRINKS**step_number * self._spans
            after = self.within_reach(before + step.within(np.maximum(reach, self._close_enough)))
            if step_number + 1 == MOST_STEPS:
                break
            if len(before) > 1:  # An event that is close rests, as it would by itself.
                moves = ~is_close.all(1)
                events = (moves if sets is None else np.bincount(sets, moves)[sets]).nonzero()[0]
            before[events] = after[events]
        gained = np.vecdot(after - before, step.gradient)
        costs = equations[:, -1, -1] + (before * before) @ self._pull - gained
        freedom = np.maximum(sum(group.freedom(features) for group in groups) - 2, 0.5)
        return Solution(after, step.covariance[:, :2, :2], np.maximum(costs, 0), freedom)

    def search(
        self, features: Features, guess_mm: Array | None = None
    ) -> tuple[Solution, Solution]:
        """Polishes the best few places of the whole area. Returns the winner and the runner-up.

        A guess is polished in the same batch, and wins unless the search finds a better place.
        """
        grid, events = self.forward.search, np.arange(len(features))
        costs, starts_mm = self.forward.rough_costs(features), []
        for _ in range(SEARCH_STARTS):
            starts_mm.append(grid.nodes_mm[costs.argmin(1)])
            near = np.abs(self._nodes_mm - starts_mm[-1][..., None]) < FIRST_REACH * grid.span_mm
            costs[near[:, 0] & near[:, 1]] = np.inf
        sets, count = [events] * SEARCH_STARTS, len(events)
        if guess_mm is not None:
            starts_mm, sets = [*starts_mm, guess_mm], [*sets, count + events]
        tries = np.concatenate(sets)
        found = self.polish(features.take(tries % count), np.concatenate(starts_mm), tries)
        costs = found.costs.reshape(-1, count)[:SEARCH_STARTS].copy()
        best = costs.argmin(0) * count + events
        places_mm = found.positions_mm.reshape(-1, count, 2)[:SEARCH_STARTS]
        apart_mm = places_mm - found.positions_mm[best]
        costs[np.abs(apart_mm).max(2) < SAME_PLACE * grid.span_mm] = np.inf
        second = found.take(costs.argmin(0) * count + events)
        second.costs = costs.min(0)
        if guess_mm is not None:
            guessed = SEARCH_STARTS * count + events
            best = np.where(found.costs[best] < found.costs[guessed], best, guessed)
        return found.take(best), second

    def average(self, features: Features, solution: Solution) -> Solution:
        """Where picks scatter widely, the mean of all that fits is nearer than the best fit."""
        if not self.forward.temperature:
            return solution
        return mean_position(self.forward, self.forward.node_costs(features), solution)


def mean_position(forward: Forward, costs: Array, solution: Solution) -> Solution:
    nodes_mm = forward.search.nodes_mm
    shares = np.exp((costs.min(1, keepdims=True) - costs) / (2 * forward.temperature))
    if forward.round_mm:  # The lattice goes past the seam, and no place may count twice.
        shares *= np.abs(nodes_mm[:, 1] - nodes_mm[:, 1].mean()) < forward.round_mm / 2
    shares /= shares.sum(1, keepdims=True) + 1e-300
    means_mm = shares @ nodes_mm
    squares = (shares @ (nodes_mm[:, :, None] * nodes_mm[:, None]).reshape(-1, 4)).reshape(-1, 2, 2)
    if forward.round_mm:
        turns = np.round((nodes_mm[:, 1] - nodes_mm[costs.argmin(1), 1:]) / forward.round_mm)
        near_mm = nodes_mm - turns[..., None] * (0, forward.round_mm)
        weighted_mm = near_mm * shares[..., None]
        means_mm, squares = weighted_mm.sum(1), weighted_mm.mT @ near_mm
    spacing_mm = nodes_mm[1, 1] - nodes_mm[0, 1]
    covariances = (
        squares - means_mm[:, :, None] * means_mm[:, None] + spacing_mm**2 / 12 * np.eye(2)
    )
    return Solution(means_mm, covariances, solution.costs, solution.freedom)
