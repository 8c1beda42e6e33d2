"""Refines a model that has no twin: the blows that it kept are brought up to date by the new
ones, and the forward model is fitted to both."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, dot_along
from ..features import Features
from ..model_file import Contents
from ..rig import Rig
from .examples import Example, measure, sites_of, sum_by
from .graph import Graph
from .inverse import add_inverse
from .radial import Radial
from .robust import centred, robust_scale
from .twin_forward import size_of
from .wave_forward import WaveFitter
from .wave_training import learn_waves


def update_waves(
    graph: Graph,
    old: Contents,
    rig: Rig,
    examples: list[Example],
    summary: dict[str, Any],
    random: np.random.Generator,
) -> tuple[Contents, Array]:
    """Also gives each new blow's error when its position was left out."""
    assert old.calibration
    recipe, kept, kept_mm = old.recipe, old.calibration.features, old.calibration.labels_mm
    if more := len(rig.sensors) - len(old.rig.sensors):
        # A signature needs every channel of every blow. Picks do not.
        recipe = replace(recipe, s_rad_s=None)
        kept = Features(kept.weights, scalars=kept.scalars)
    new = measure(rig, old.timing, recipe, examples)
    before = WaveFitter(old.rig, recipe).forward(kept, kept_mm)
    sensors = len(old.rig.sensors)
    assert before.scalars and kept.scalars is not None and new.features.scalars is not None
    inside = np.all(
        (new.labels_mm >= old.rig.area.low_mm) & (new.labels_mm <= old.rig.area.high_mm), axis=1
    )
    kept = kept.take(np.arange(len(kept)))
    assert kept.scalars is not None
    if inside.any():
        places_mm, seen = new.labels_mm[inside], new.features.take(inside)
        assert seen.scalars is not None
        misses = centred(seen.scalars[:, :, :sensors] - before.scalars.expected.values(places_mm))
        for group in range(misses.shape[1]):
            scale = robust_scale(misses[:, group]) if np.isfinite(misses[:, group]).any() else 1.0
            kept.scalars[:, group] += _smooth(
                places_mm, np.nan_to_num(misses[:, group]), scale, kept_mm
            )
        if before.signature and kept.spectra is not None and seen.spectra is not None:
            expected = before.signature.transfer.values(places_mm)
            force = dot_along(expected, seen.spectra, axis=1) / dot_along(
                expected, expected, axis=1
            )
            ratios = (seen.spectra / force[:, None] - expected) * expected.conj()
            ratios /= np.abs(expected) ** 2 + 0.1 * size_of(expected) ** 2
            for k in range(ratios.shape[2]):
                kept.spectra[:, :, k] *= 1 + _smooth(
                    places_mm, ratios[:, :, k], robust_scale(ratios[:, :, k]), kept_mm
                )
    kept.weights = np.pad(kept.weights, ((0, 0), (0, more)))
    kept.scalars = np.pad(kept.scalars, ((0, 0), (0, 0), (0, more)), constant_values=np.nan)

    learned = learn_waves(
        rig, recipe, Features.join([kept, new.features]), np.vstack([kept_mm, new.labels_mm])
    )
    add_inverse(
        graph, learned.forward, rig.area, new.features if more else learned.features, random
    )
    bounds, misfit, figures = learned.bounds(rig, random)
    figures["validation"]["simulated"] = False
    summary |= figures | {"notes": learned.notes}
    contents = replace(
        old, rig=rig, recipe=recipe, bounds=bounds, misfit=misfit, forward=learned.forward
    )
    return replace(
        contents, network_sensors=len(rig.sensors), calibration=learned.calibration()
    ), learned.errors_mm[len(kept) :]


def _smooth(places_mm: Array, misses: Array, scale: float, at_mm: Array) -> Array:
    """The part of the misses that is a change of the rig, and not scatter."""
    sites_mm, site = sites_of(places_mm)
    counts = np.bincount(site)
    band = (
        sites_mm,
        sum_by(site, misses, len(counts)) / counts[:, None],
        scale**2 * (0.25 + 0.5 / counts),
    )
    return Radial.likeliest(*band).predict(*band, at_mm)
