"""From features to a position, its region, and whether to trust it."""

import math
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from .arrays import Array
from .bounds import Ellipse
from .features import Features
from .feedback import Feedback, Solution
from .model_file import Model

LEAST_SENSORS = 3
MOST_TO_SWAP = 5  # More sensors outvote a swapped pair.
SEARCH_FROM = 1.3
WIDER_WITHOUT_A_SENSOR = 1.5
# A second place is as good as the first unless it costs this much more chi-square.
AMBIGUOUS_WITHIN = 8


@dataclass(slots=True)
class Answer:
    position_mm: tuple[float, float] | None = None
    region: Ellipse | None = None
    misfit: float | None = None
    """As a share of the limit."""
    failed: list[str] = field(default_factory=list)
    """The checks that make it suspect."""
    left_out: list[int] = field(default_factory=list)
    log_stiffness: float = 0.0


class Locator:
    def __init__(self, model: Model) -> None:
        self.model, self._contents = model, model.contents
        forward = model.contents.forward
        self._short_waves = bool(forward and forward.signature and not model.contents.force)
        self._vague_mm = float(np.hypot(*(model.rig.area.high_mm - model.rig.area.low_mm))) / 2
        self.feedback = Feedback(forward) if forward else None

    def solve(self, features: Features) -> Solution:
        """The network's answer, polished."""
        assert self.feedback
        inputs = self.feedback.forward.network_inputs(features, self._contents.network_sensors)
        (starts_mm,) = self.model.run(["position_mm"], "features", inputs)
        return self.feedback.polish(features, starts_mm)

    def has_enough(self, features: Features) -> bool:
        return int(np.count_nonzero(features.weights)) >= LEAST_SENSORS

    def locate(self, features: Features, solution: Solution | None = None) -> Answer:
        """For one event. `solution` is what `solve` gave, if it was called already."""
        assert self.feedback
        scale = self._contents.misfit
        left_out = [c for c, weight in enumerate(features.weights[0].tolist()) if not weight]
        if not self.has_enough(features):
            return Answer(failed=["too_few_sensors"], left_out=left_out)
        solution, rivals = solution or self.solve(features), None
        few = features.weights.shape[1] - len(left_out) == LEAST_SENSORS
        # Short waves fit nearly as well a wavelength away, so only a twin's start is trusted.
        if left_out or few or self._short_waves or solution.misfits[0] > SEARCH_FROM * scale.high:
            found, rivals = self.feedback.search(features)
            solution = found if found.costs[0] < solution.costs[0] else solution
        if solution.misfits[0] > scale.limit and (rescue := self._without_one_sensor(features)):
            sensor, features, solution, rivals = rescue
            left_out = sorted([*left_out, sensor])
        averaged = self.feedback.average(features, solution)
        # Tables lack a pick now and then, and the bounds were measured with that.
        widen = WIDER_WITHOUT_A_SENSOR if left_out and self._contents.timing else 1
        answer = self.answer(averaged, widen)
        answer.left_out = left_out
        if rivals and not self.feedback.forward.temperature and self._is_rivalled(answer, rivals):
            answer.failed.append("ambiguous")
        if not answer.failed and self._seems_swapped(features, solution.misfits.item(0)):
            answer.failed.append("misfit")
        return answer

    def answer(self, solution: Solution, widen: float = 1) -> Answer:
        contents, misfit = self._contents, solution.misfits.item(0)
        x_mm, y_mm, *stiffness = solution.unknowns[0].tolist()
        if not math.isfinite(x_mm + y_mm + misfit):
            return Answer(failed=["misfit"])
        widen *= contents.misfit.widening(misfit)
        region = contents.bounds.ellipse(x_mm, y_mm, solution.covariances[0].tolist(), widen)
        failed = ["misfit"] if misfit > contents.misfit.limit else []
        if not region.semi_major_mm < self._vague_mm:
            failed.append("ambiguous")
        if region.misses(contents.rig.area, x_mm, y_mm):
            failed.append("outside_area")
        return Answer(
            (x_mm, y_mm), region, misfit / contents.misfit.limit, failed, [], sum(stiffness)
        )

    def without_each_sensor(self, features: Features) -> tuple[Array, Features]:
        """The sensors in use, and the event once without each of them."""
        sensors = np.flatnonzero(features.weights[0])
        trials = features.take(np.zeros(len(sensors), int))
        trials.weights[np.arange(len(sensors)), sensors] = 0
        return sensors, trials

    def _without_one_sensor(
        self, features: Features
    ) -> tuple[int, Features, Solution, Solution] | None:
        assert self.feedback
        sensors, trials = self.without_each_sensor(features)
        # Picks have too little to spare for this, and their loss already ignores a wild one.
        if len(sensors) <= LEAST_SENSORS or not self.feedback.forward.signature:
            return None
        found, rivals = self.feedback.search(trials)
        best, second = np.argsort(found.misfits)[:2]
        scale = self._contents.misfit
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

    def _seems_swapped(self, features: Features, misfit: float) -> bool:
        """Without a twin, a few channels in the wrong order can still fit some place passably."""
        sensors = np.flatnonzero(features.weights[0])
        typical = self._contents.misfit.typical
        if not self._short_waves or len(sensors) > MOST_TO_SWAP or misfit < 1.5 * typical:
            return False
        return self._misfit_if_swapped(features, list(combinations(sensors, 2))) < 0.7 * misfit

    def _misfit_if_swapped(self, features: Features, pairs: list[tuple[int, int]]) -> float:
        """The least, over these pairs of sensors."""
        assert self.feedback
        trials = features.take(np.zeros(len(pairs), int))
        for trial, pair in enumerate(pairs):
            trials.swap(trial, *pair)
        return float(self.feedback.search(trials)[0].misfits.min())

    def _is_rivalled(self, answer: Answer, rivals: Solution) -> bool:
        if not (answer.region and answer.position_mm and answer.misfit is not None):
            return False
        misfit = answer.misfit * self._contents.misfit.limit
        margin = AMBIGUOUS_WITHIN * max(misfit, self._contents.misfit.typical)
        margin = min(margin, misfit * rivals.freedom[0])
        apart = answer.region.reach(*(rivals.positions_mm[0] - answer.position_mm)) > 2
        return bool(apart and rivals.costs[0] < misfit * rivals.freedom[0] + margin)

    def locate_directly(self, inputs: Array, noise_to_signal: float) -> Answer:
        """For the published methods, whose graph gives the position and its misfit."""
        if not np.isfinite(inputs).all():
            return Answer(failed=["too_few_sensors"])
        ports = ["position_mm", "misfit"]
        position_mm, misfit = self.model.run(ports, "features", inputs.astype(np.float32))
        own = noise_to_signal**2 * np.eye(2)[None]
        return self.answer(Solution(position_mm, own, misfit.ravel(), np.ones(1)))
