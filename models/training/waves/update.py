"""Refines a model of travelling waves: the blows that it kept are brought up to date by the new
ones, and the forward model is fitted to both."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...numerics.groups import sites_of, sum_by
from ...numerics.projection import channel_rms, plain_force
from ...numerics.radial import Radial
from ...numerics.robust import centred, robust_scale
from ...rig import Rig
from ...signals.features import Features
from ...storage.contents import Contents
from ...storage.model_file import Model
from ..examples import Example, measure


def update_waves(
    model: Model,
    rig: Rig,
    examples: list[Example],
    new_specimen: bool,
    summary: dict[str, Any],
    random: np.random.Generator,
) -> tuple[bytes, Contents, Array]:
    """The network, the new contents, and each new blow's error when its position was left out."""
    # onnx and SciPy's optimisers are slow to import, and a twin's update does without.
    from ..networks.graph import Graph
    from ..networks.inverse import add_inverse, train_inverse
    from .forward import WaveFitter
    from .training import WaveTraining

    old = model.contents
    assert old.calibration
    recipe, kept, kept_mm = old.recipe, old.calibration.features, old.calibration.labels_mm
    if more := len(rig.sensors) - len(old.rig.sensors):
        # A signature needs every channel of every blow. Picks do not.
        recipe = replace(recipe, s_rad_s=None)
        kept = Features(kept.weights, scalars=kept.scalars, from_record=kept.from_record)
    new = measure(rig, old.timing, recipe, examples)
    before = WaveFitter(old.rig, recipe).forward(kept, kept_mm)
    sensors = len(old.rig.sensors)
    assert before.scalars and kept.scalars is not None and new.features.scalars is not None
    inside = np.all(
        (new.labels_mm >= old.rig.domain.low_mm) & (new.labels_mm <= old.rig.domain.high_mm), axis=1
    )
    kept = kept.take(np.arange(len(kept)))
    assert kept.scalars is not None
    if inside.any():
        places_mm, seen = new.labels_mm[inside], new.features.take(inside)
        assert seen.scalars is not None
        residuals = centred(
            seen.scalars[:, :, :sensors] - before.scalars.expected.values(places_mm)
        )
        for group in range(residuals.shape[1]):
            scale = (
                robust_scale(residuals[:, group]) if np.isfinite(residuals[:, group]).any() else 1.0
            )
            kept.scalars[:, group] += _smooth(
                places_mm, np.nan_to_num(residuals[:, group]), scale, kept_mm
            )
        if before.signature and kept.spectra is not None and seen.spectra is not None:
            expected = before.signature.transfer.values(places_mm)
            force = plain_force(expected, seen.spectra)
            ratios = (seen.spectra / force[:, None] - expected) * expected.conj()
            ratios /= np.abs(expected) ** 2 + 0.1 * channel_rms(expected) ** 2
            for k in range(ratios.shape[2]):
                kept.spectra[:, :, k] *= 1 + _smooth(
                    places_mm, ratios[:, :, k], robust_scale(ratios[:, :, k]), kept_mm
                )
    kept.weights = np.pad(kept.weights, ((0, 0), (0, more)))
    kept.scalars = np.pad(kept.scalars, ((0, 0), (0, 0), (0, more)), constant_values=np.nan)

    training, graph = WaveTraining(rig, old.timing, recipe), Graph.of(model)
    learned = training.learn(
        Features.join([kept, new.features]), np.vstack([kept_mm, new.labels_mm])
    )
    like = new.features if more else learned.features
    add_inverse(graph, train_inverse(learned.forward, rig.domain, like, random))
    contents = training.contents(learned, summary, random)
    summary["validation"]["simulated"] = False
    contents = replace(
        contents, quantities=old.quantities, calibration=training.calibration(learned)
    )
    return graph.to_bytes(), contents, np.hypot(*training.offsets_mm(learned)[len(kept) :].T)


def _smooth(places_mm: Array, residuals: Array, scale: float, at_mm: Array) -> Array:
    """The part of the residuals that is a change of the rig, and not scatter."""
    sites_mm, site = sites_of(places_mm)
    counts = np.bincount(site)
    band = (
        sites_mm,
        sum_by(site, residuals, len(counts)) / counts[:, None],
        scale**2 * (0.25 + 0.5 / counts),
    )
    return Radial.likeliest(*band).predict(*band, at_mm)
