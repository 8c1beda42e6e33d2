"""Compares picks with distances where no calibration has measured the wave's speed.

A stated speed is often that of another wave or frequency, so each blow fits its own. Where the
sensors cannot tell the speed from the position, the speed's prior widens the position's covariance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..numerics.robust import centred
from ..numerics.spline import Spline
from ..signals.features import Features
from .comparison import Comparison, Events
from .lattice import Lattice

ROUNDS = 4  # Of reweighting.
TAIL_DEGREES = 3  # Of Student's t, for the picks and for the speed.
# A pick's error grows with the spread of a blow's picks, but is this share of the usual one even
# where all come at once.
LEAST_ERROR = 0.3
# The position keeps to the stated speed within these shares, without and with a pick to spare,
# unless the picks speak against that. Only its covariance allows for the whole spread.
KEPT_WITHIN, UNKNOWNS = (0.15, 0.3), 4
LEAST_SLOWNESS = 0.02  # Of the stated one. Picks in reverse order would make it negative.


class _Fit(NamedTuple):
    """The last axis is the sensors', or has one entry."""

    slowness: Array
    residuals: Array
    weights: Array
    prior_weight: Array
    costs: Array


@dataclass(frozen=True)
class FreeSpeed:
    expected: Spline
    """(1, sensors): travel times at the stated speed."""
    pick_us: float
    usual_spread_us: float
    """The mean distance of a blow's picks from their median."""
    spread: float
    """Of the logarithm of the speed."""

    @cached_property
    def _blind(self) -> Array:
        """Keeps a direction that no sensor sees from making the step singular."""
        grid = self.expected.grid
        return np.diag(np.r_[0, (grid.high_mm - grid.low_mm) ** -2])

    def scaled(self, features: Features) -> tuple[Array, Array, Array]:
        """The picks as if they had the usual spread, which are present, and the factor taken."""
        assert features.scalars is not None
        times = centred(np.where(features.weights > 0, features.scalars[:, 0], np.nan))
        present = np.isfinite(times)
        times = np.where(present, times, 0)
        sizes = np.abs(times).sum(1, keepdims=True) / np.maximum(present.sum(1, keepdims=True), 1)
        factors = 1 / np.hypot(sizes / self.usual_spread_us, LEAST_ERROR)
        return times * factors, present, factors

    def _fit(self, times: Array, present: Array, stated: Array, paths: Array) -> _Fit:
        """The blow's instant and the slowness, by reweighted least squares."""
        trust = weights = present / self.pick_us**2
        prior_weight = 1 / (self.spread**2 * stated)
        has_spare = present.sum(-1, keepdims=True) > UNKNOWNS
        spread = np.array(KEPT_WITHIN, stated.dtype)[has_spare.astype(int)]
        for _ in range(ROUNDS):
            shares = weights / (weights.sum(-1, keepdims=True) + 1e-30)
            along, seen = (each - _dot(shares, each) for each in (paths, times))
            weighted = weights * along
            slowness = (_dot(weighted, seen) + prior_weight * stated) / (
                _dot(weighted, along) + prior_weight
            )
            slowness = np.maximum(slowness, LEAST_SLOWNESS * stated)
            residuals = seen - slowness * along
            relief = 1 + trust * residuals * residuals / TAIL_DEGREES
            weights, prior_weight = trust / relief, _prior(slowness, stated, spread)[0]
        costs = np.log(relief).sum(-1) + np.log(_prior(slowness, stated, self.spread)[1][..., 0])
        costs *= TAIL_DEGREES + 1
        return _Fit(slowness, residuals, weights, prior_weight, costs)

    def compare(self, features: Features) -> Comparison:
        scaled = self.scaled(features)

        def at(unknowns: Array, events: Events) -> Array:
            times, present, stated = (each[events] for each in scaled)
            surface = self.expected.at(unknowns)[:, :, 0].astype(float)
            fit = self._fit(times, present, stated, surface[:, -1])
            slopes = surface[:, :2] * fit.slowness[..., None]
            rows = np.concatenate([surface[:, -1:], slopes, fit.residuals[:, None]], axis=1)
            weights = fit.weights[:, None]
            rows -= _dot(rows, weights) / (weights.sum(2, keepdims=True) + 1e-300)
            gram = (rows * weights) @ rows.mT
            normal = gram[:, :3, :3] + self._blind
            normal[:, 0, :1] += fit.prior_weight
            gram[:, 0, 3:] += fit.prior_weight * (stated - fit.slowness)
            step = np.linalg.solve(normal, gram[:, :3, 3:])[:, 1:]
            of_speed = gram[:, :1, :1] + _prior(fit.slowness, stated, self.spread)[0][..., None]
            wide = gram[:, 1:3, 1:3] - gram[:, 1:3, :1] * gram[:, :1, 1:3] / of_speed
            # Equations that give the narrow prior's step, and the wide one's covariance.
            gram = np.empty((len(wide), 3, 3))
            gram[:, :2, :2] = wide
            gram[:, :2, 2] = gram[:, 2, :2] = ((wide + self._blind[1:, 1:]) @ step)[..., 0]
            gram[:, 2, 2] = fit.costs
            return gram

        return at

    def freedom(self, features: Features) -> Array:
        """The speed takes one, and its prior gives one."""
        assert features.scalars is not None
        present = np.isfinite(features.scalars[:, 0]) & (features.weights > 0)
        return np.maximum(present.sum(1) - 1.0, 0)

    def rough_costs(self, features: Features, lattice: Lattice) -> Array:
        times, present, stated = (
            each[:, None].astype(np.float32) for each in self.scaled(features)
        )
        return self._fit(times, present, stated, lattice.values[:, 0]).costs


def _prior(slowness: Array, stated: Array, spread: float | Array) -> tuple[Array, Array]:
    """The weight of the stated slowness, and what the loss's tail has divided it by."""
    # The square is then nearly that of the logarithm, and the problem stays linear.
    trust = 1 / (spread**2 * stated * slowness)
    relief = 1 + trust * (slowness - stated) ** 2 / TAIL_DEGREES
    return trust / relief, relief


def _dot(one: Array, other: Array) -> Array:
    return np.einsum("...c,...c->...", one, other)[..., None]
