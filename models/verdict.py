"""From class probabilities to the action with the least expected loss."""

import math
from itertools import pairwise

from .force import Estimate
from .rig import Verdict

# A sigmoid of this slope leaves 2.5 % beyond each end of a 95 % interval.
SIGMOID_SLOPE = math.log(0.975 / 0.025)


def threshold_probabilities(verdict: Verdict, estimate: Estimate) -> list[float]:
    """One sigmoid unit per threshold. Their slope is set by the estimate's calibrated interval."""
    value, low, high = estimate
    above = []
    for threshold in verdict.thresholds:
        half_width = max(high - value if threshold > value else value - low, 1e-9)
        above.append((1 + math.tanh(SIGMOID_SLOPE * (value - threshold) / half_width / 2)) / 2)
    return [more - less for more, less in pairwise([1.0, *above, 0.0])]


def best_action(verdict: Verdict, probabilities: list[float] | None) -> str:
    """Without probabilities, the action whose worst case costs least."""

    def loss(action: str) -> float:
        costs = verdict.costs[action]
        if probabilities is None:
            return max(costs)
        return sum(p * cost for p, cost in zip(probabilities, costs, strict=True))

    return min(verdict.costs, key=loss)
