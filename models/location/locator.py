"""From features to a position, its region, and whether to trust it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arrays import Array
from ..rig import Domain
from ..signals.features import Features
from .answer import Answer, MisfitScale, Regions
from .feedback import Feedback, Solution
from .forward import Forward

LEAST_SENSORS = 3
# Times the high misfit of sound blows. Below it, a search was never seen to find a better place.
SEARCH_FROM = 1.3
SEARCH_FROM_TYPICAL = 5
# The bounds were measured with all sensors, and the model's error averages less with one fewer.
WIDER_WITHOUT_A_SENSOR = 1.5
# A second place is as good as the first unless it costs this much more chi-square, which is odds
# of 1 in 50.
AMBIGUOUS_WITHIN = 8
MOST_TO_SWAP = 5  # More sensors outvote a swapped pair.
# Sound blows on simulated piezos stay under this many typical misfits, or gain less than this
# from any swap.
SWAP_FROM, SWAP_LEAVES = 1.5, 0.7


@dataclass(frozen=True)
class Checks:
    """What any solution goes through to become an answer."""

    domain: Domain
    regions: Regions
    misfit: MisfitScale

    def answer(self, solution: Solution, widen: float = 1) -> Answer:
        misfit = solution.misfits.item(0)
        x_mm, y_mm = self.domain.wrapped(solution.positions_mm[0]).tolist()
        if not math.isfinite(x_mm + y_mm + misfit):
            return Answer(failed=["misfit"])
        widen *= self.misfit.widening(misfit)
        region = self.regions.ellipse(x_mm, y_mm, solution.covariances[0].tolist(), widen)
        failed = ["misfit"] if misfit > self.misfit.limit else []
        if not region.semi_major_mm < self.domain.span_mm / 2:
            failed.append("ambiguous")
        if region.is_outside(self.domain, x_mm, y_mm):
            failed.append("outside_area")
        log_stiffness = sum(solution.unknowns[0, 2:].tolist())
        return Answer((x_mm, y_mm), region, misfit / self.misfit.limit, failed, [], log_stiffness)


class Locator:
    """Inverts a forward model: a network gives the start, and feedback polishes it."""

    def __init__(
        self, forward: Forward, network: Callable[[Features], Array], checks: Checks
    ) -> None:
        self.feedback, self._network, self.checks = Feedback(forward), network, checks

    def solve(self, features: Features) -> Solution:
        return self.feedback.polish(features, self._network(features))

    def has_enough(self, features: Features) -> bool:
        return int(np.count_nonzero(features.weights)) >= LEAST_SENSORS

    def _needs_search(self, misfit: float, weights: list[float]) -> bool:
        raised = misfit > SEARCH_FROM * self.checks.misfit.high
        return raised or len(weights) == LEAST_SENSORS or not all(weights)

    def locate(self, features: Features, solution: Solution | None = None) -> Answer:
        """For one event. `solution` is what `solve` gave, if it was called already."""
        return self.locate_all(features, solution)[0]

    def locate_all(self, features: Features, solution: Solution | None = None) -> list[Answer]:
        """Each event gets the answer that it would get alone."""
        weights = features.weights.tolist()
        left_out = [[c for c, weight in enumerate(own) if not weight] for own in weights]
        enough = [len(weights[0]) - len(own) >= LEAST_SENSORS for own in left_out]
        if not all(enough):
            others = iter(self.locate_all(features.take(np.array(enough))) if any(enough) else ())
            return [
                next(others) if has_enough else Answer(failed=["too_few_sensors"], left_out=own)
                for has_enough, own in zip(enough, left_out, strict=True)
            ]
        solution, rivals = self._searched(features, solution, weights)
        averaged = self.feedback.average(features, solution)
        if len(weights) == 1:
            return [self._judged(features, solution, averaged, rivals.get(0), left_out[0])]
        events = (slice(row, row + 1) for row in range(len(weights)))
        return [
            self._judged(
                features.take(at), solution.take(at), averaged.take(at), rivals.get(at.start), own
            )
            for at, own in zip(events, left_out, strict=True)
        ]

    def _searched(
        self, features: Features, solution: Solution | None, weights: list[list[float]]
    ) -> tuple[Solution, dict[int, Solution]]:
        """With any better place in the whole area; and the runner-up of each event searched for."""
        solution = solution or self.solve(features)
        pairs = enumerate(zip(solution.misfits.tolist(), weights, strict=True))
        if not (rows := [row for row, pair in pairs if self._needs_search(*pair)]):
            return solution, {}
        found, rivals = self.feedback.search(features.take(np.array(rows)))
        chosen, better = np.arange(len(weights)), found.costs < solution.costs[rows]
        chosen[np.compress(better, rows)] = len(weights) + np.flatnonzero(better)
        return Solution.join([solution, found]).take(chosen), _by_row(rivals, rows)

    def _judged(
        self,
        features: Features,
        solution: Solution,
        averaged: Solution,
        rivals: Solution | None,
        left_out: list[int],
    ) -> Answer:
        if solution.misfits[0] > self.checks.misfit.limit and (
            rescue := self._without_one_sensor(features)
        ):
            sensor, features, solution, rivals = rescue
            left_out = sorted([*left_out, sensor])
            averaged = self.feedback.average(features, solution)
        # Tables lack a pick now and then, and the bounds were measured with that.
        widen = WIDER_WITHOUT_A_SENSOR if left_out and features.from_record else 1
        answer = self.checks.answer(averaged, widen)
        answer.left_out = left_out
        if rivals and not self.feedback.forward.temperature and self._is_rivalled(answer, rivals):
            answer.failed.append("ambiguous")
        if not answer.failed and self._seems_swapped(features, solution):
            answer.failed.append("misfit")
        return answer

    def without_each_sensor(self, features: Features) -> tuple[Array, Features]:
        """The sensors in use, and the event once without each of them."""
        sensors = np.flatnonzero(features.weights[0])
        trials = features.take(np.zeros(len(sensors), int))
        trials.weights[np.arange(len(sensors)), sensors] = 0
        return sensors, trials

    def _without_one_sensor(
        self, features: Features
    ) -> tuple[int, Features, Solution, Solution] | None:
        # Picks have too little to spare for this, and their loss already ignores a wild one.
        if not self.feedback.forward.signature:
            return None
        sensors, trials = self.without_each_sensor(features)
        if len(sensors) <= LEAST_SENSORS:
            return None
        found, rivals = self.feedback.search(trials)
        best, second = np.argsort(found.misfits)[:2]
        scale = self.checks.misfit
        if (
            found.misfits[best] > (scale.high + scale.limit) / 2
            or found.misfits[second] < scale.limit
        ):
            return None
        # Of two swapped channels one would stay in, and few sensors may fit a wrong place.
        pairs = [(sensors[best], other) for other in np.delete(sensors, best)]
        if self._misfit_if_swapped(features, pairs) < scale.limit:
            return None
        chosen = slice(best, best + 1)
        return int(sensors[best]), trials.take(chosen), found.take(chosen), rivals.take(chosen)

    def _seems_swapped(self, features: Features, solution: Solution) -> bool:
        """Modes fit no place with two channels swapped, so the misfit has said it all."""
        return False

    def _misfit_if_swapped(self, features: Features, pairs: list[tuple[int, int]]) -> float:
        """The least, over these pairs of sensors."""
        trials = features.take(np.zeros(len(pairs), int))
        for trial, pair in enumerate(pairs):
            trials.swap(trial, *pair)
        return float(self.feedback.search(trials)[0].misfits.min())

    def _is_rivalled(self, answer: Answer, rivals: Solution) -> bool:
        if not (answer.region and answer.position_mm and answer.misfit is not None):
            return False
        misfit = answer.misfit * self.checks.misfit.limit
        margin = AMBIGUOUS_WITHIN * max(misfit, self.checks.misfit.typical)
        margin = min(margin, misfit * rivals.freedom[0])
        apart_mm = self.checks.domain.offsets_mm(
            rivals.positions_mm[0], np.array(answer.position_mm)
        )
        is_apart = answer.region.reach(*apart_mm) > 2
        return bool(is_apart and rivals.costs[0] < misfit * rivals.freedom[0] + margin)


def _by_row(solutions: Solution, rows: Iterable[int]) -> dict[int, Solution]:
    return {row: solutions.take(slice(index, index + 1)) for index, row in enumerate(rows)}


class PickLocator(Locator):
    def _needs_search(self, misfit: float, weights: list[float]) -> bool:
        """A wrong minimum of picks may fit no worse than the worst sites of a calibration did. At
        a cylinder's seam, the network's start is midway between the two ends."""
        raised = misfit > SEARCH_FROM_TYPICAL * self.checks.misfit.typical
        is_closed = bool(self.feedback.forward.round_mm)
        return raised or is_closed or super()._needs_search(misfit, weights)


class SearchingLocator(Locator):
    """For a signature that fits nearly as well a wavelength away."""

    def _searched(
        self, features: Features, solution: Solution | None, weights: list[list[float]]
    ) -> tuple[Solution, dict[int, Solution]]:
        guess_mm = solution.positions_mm if solution else self._network(features)
        found, rivals = self.feedback.search(features, guess_mm)
        return found, _by_row(rivals, range(len(weights)))


class ShortWaveLocator(SearchingLocator):
    def _seems_swapped(self, features: Features, solution: Solution) -> bool:
        sensors, misfit = np.flatnonzero(features.weights[0]), solution.misfits.item(0)
        if len(sensors) > MOST_TO_SWAP or misfit < SWAP_FROM * self.checks.misfit.typical:
            return False
        pairs = list(combinations(sensors.tolist(), 2))
        return self._misfit_if_swapped(features, pairs) < SWAP_LEAVES * misfit
