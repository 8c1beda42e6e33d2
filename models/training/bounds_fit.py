"""Precomputes the bounds: the sensors' part by Monte Carlo, the model's from positions left out."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..bounds import CHI_SQUARE_95, Bounds, cell_centres_mm
from ..features import Features
from ..feedback import Feedback
from ..forward import Forward
from ..model_file import MisfitScale
from ..rig import Area
from .simplex import minimise
from .synthetic import draw_features

CELLS = 8
LEVEL_SHARES = (0.25, 0.5, 0.75)
TRIALS = 2000
# Later blows differ from the calibration's in impactor, day and place.
SAFETY = 1.3


@dataclass(frozen=True)
class Errors:
    places_mm: Array
    errors_mm: Array
    covariances: Array
    """Each event's own."""

    @property
    def levels_mm2(self) -> Array:
        return self.covariances.trace(axis1=1, axis2=2)


def noise_trials(
    forward: Forward, area: Area, like: Features, random: np.random.Generator, count: int = TRIALS
) -> Errors:
    points_mm = random.uniform(area.low_mm, area.high_mm, (count, 2))
    feedback = Feedback(forward)
    features = draw_features(forward, like, points_mm, random, False)
    solution = feedback.average(features, feedback.polish(features, points_mm))
    return Errors(points_mm, solution.positions_mm - points_mm, solution.covariances)


def _squares(errors_mm: Array, covariances: Array) -> Array:
    return np.vecdot(errors_mm, np.linalg.solve(covariances, errors_mm[:, :, None])[:, :, 0])


def nearness(from_mm: Array, to_mm: Array, area: Area) -> Array:
    offsets = (from_mm[:, None] - to_mm) / (area.high_mm - area.low_mm)
    return np.exp(-(offsets**2).sum(2) / (2 * 0.18**2))


def fit_bounds(
    area: Area,
    noise: Errors,
    left_out: Errors,
    sites_mm: Array,
    label_scatter_mm: float = 0.0,
    growth: float = 0.0,
) -> tuple[Bounds, dict[str, float]]:
    """Also gives the typical standard uncertainty of each part, and the coverage of `left_out`.

    Beyond the sites' spacing the model's part grows with the distance, to the power `growth`.
    """
    centres_mm = cell_centres_mm(area, CELLS).reshape(-1, 2)
    levels_mm2 = np.quantile(noise.levels_mm2, LEVEL_SHARES)
    ratios = np.minimum(_squares(noise.errors_mm, noise.covariances) / 2, 20)
    at_level = np.searchsorted(levels_mm2, noise.levels_mm2)[:, None] == np.arange(
        len(levels_mm2) + 1
    )
    near = nearness(centres_mm, noise.places_mm, area)
    sensors = (near @ (at_level * ratios[:, None]) + 5 * ratios.mean()) / (near @ at_level + 5)

    errors_mm, own = left_out.errors_mm, left_out.covariances
    cell = np.linalg.norm(
        (left_out.places_mm[:, None] - centres_mm) / (area.high_mm - area.low_mm), axis=2
    ).argmin(1)
    by_noise = sensors[cell, np.searchsorted(levels_mm2, left_out.levels_mm2)]
    typical_mm2 = float(np.median((errors_mm**2).sum(1))) + 1e-12

    def covariances(guess: Array) -> Array:
        more, *floors = np.exp(guess.clip(-10, 10))
        return (by_noise + more)[:, None, None] * own + typical_mm2 * np.diag(floors)

    def cost(guess: Array) -> float:
        total = covariances(guess) + label_scatter_mm**2 * np.eye(2)
        likelihood = 10 * np.log1p(_squares(errors_mm, total) / 8) + np.linalg.slogdet(total)[1]
        # Blows at one site share the model's error, so only sites are evidence of its direction.
        return float(likelihood.mean() * len(sites_mm) + (guess[1] - guess[2]) ** 2)

    guess = minimise(cost, np.full(3, -1.5), np.ones(3), 120)
    squares = _squares(errors_mm, covariances(guess) + label_scatter_mm**2 * np.eye(2))
    # Where errors were larger than this law says, the cell is widened. Few sites say little.
    near = nearness(centres_mm, left_out.places_mm, area) * len(sites_mm) / len(squares)
    capped = np.minimum(squares, np.quantile(squares, 0.97))
    local = (near @ capped / capped.mean() + 3) / (near.sum(1) + 3)
    share = min(0.95 * (1 + 1 / len(squares)), 1)
    overall = float(np.quantile(squares / local[cell], share)) / CHI_SQUARE_95
    overall = max(overall, 0.8) * SAFETY * (1 + 2 / len(sites_mm))

    more, floors_mm2 = np.exp(guess[0]), typical_mm2 * np.exp(guess[1:])
    # Taps that scatter about their labels leave a common offset that nothing reveals.
    floors_mm2 += label_scatter_mm**2 * (0.02 + 1 / len(sites_mm))
    reach = _reach(centres_mm, sites_mm) ** (2 * growth)
    extra_mm2 = (reach - 1)[:, None] * (floors_mm2 + more * np.median(left_out.levels_mm2) / 2)
    scales = overall * local[:, None] * (sensors + more)
    floors = overall * local[:, None] * (floors_mm2 + extra_mm2)
    bounds = Bounds(
        area, levels_mm2.tolist(), scales.reshape(CELLS, CELLS, -1), floors.reshape(CELLS, CELLS, 2)
    )
    budget = {
        "sensors_mm": float(np.sqrt(np.median(by_noise * left_out.levels_mm2) / 2)),
        "model_mm": float(np.sqrt(more * np.median(left_out.levels_mm2) / 2 + floors_mm2.mean())),
    }
    return bounds, budget


def _reach(points_mm: Array, sites_mm: Array) -> Array:
    """The distance to the nearest site, in units of the sites' spacing; at least 1."""
    some_mm = sites_mm[:: len(sites_mm) // 500 + 1]
    between_mm = np.sort(np.linalg.norm(some_mm[:, None] - sites_mm, axis=2), axis=1)
    spacing_mm = np.median(between_mm[:, min(1, len(sites_mm) - 1)]) + 1e-9
    return np.maximum(np.linalg.norm(points_mm[:, None] - sites_mm, axis=2).min(1) / spacing_mm, 1)


def coverage_of(bounds: Bounds, left_out: Errors) -> float:
    rows = zip(left_out.places_mm, left_out.errors_mm, left_out.covariances.tolist(), strict=True)
    return float(
        np.mean(
            [
                bounds.ellipse(at[0] + miss[0], at[1] + miss[1], own).reach(*miss) <= 1
                for at, miss, own in rows
            ]
        )
    )


def misfit_scale(misfits: Array, many_terms: bool, whitened: bool) -> MisfitScale:
    """A `whitened` misfit is a true chi-square, which any sound blow may bring to 1."""
    typical, high, highest = np.quantile(misfits, (0.5, 0.9, 0.99)).tolist()
    if not many_terms:
        high = max(high, 1e-9)
        return MisfitScale(typical, high, max(highest * (1 + 10 / len(misfits)), 1e-9), 1.0, high)
    # The less sound blows differ in misfit, the more an excess means.
    steepness = float(np.clip(2 * typical / (high - typical + 1e-9), 1, 10))
    high = max(1.05 * high, 1.15 if whitened else 1e-9)
    # Without a twin the model's error differs much from place to place, and the misfit shows it.
    widen_from = high if whitened else max(typical, 1e-9)
    return MisfitScale(typical, high, max(1.2 * highest, 2 * high), steepness, widen_from)
