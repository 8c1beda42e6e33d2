"""Refines a model of identified modes: the transfer functions that it kept are brought up to date
by the new taps, and the modes are identified from both."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...location.feedback import Feedback
from ...location.modal_map import ModalMap, noise_of
from ...rig import Rig
from ...signals.features import Features
from ...signals.signature import Laplace
from ...storage.contents import Contents
from ...storage.model_file import Model
from ..examples import Example, measure
from .forces import measured_forces
from .modes import ALIKE
from .poles import stacked

ROUNDS = 3
# A sensor reads each mode otherwise by one of these shares: it is sound, knocked, or elsewhere.
CHANGES = (0.0, 0.1, 0.5)


def update_identified(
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
    from .training import IdentifiedTraining

    old = model.contents
    assert old.calibration and old.forward and old.timing and old.forward.modes
    modal = old.forward.modes
    if len(rig.sensors) > len(old.rig.sensors):
        raise InputError(f"{model.name} has identified modes; for a further sensor, train anew")
    new, kept_mm = measure(rig, old.timing, old.recipe, examples), old.calibration.labels_mm
    features, kept = new.features, old.calibration.features.spectra
    assert kept is not None and features.spectra is not None and features.covariances is not None
    forces, noise = measured_forces(new, Laplace(modal.s, old.recipe.length)), noise_of(features)
    known = forces.any(1, keepdims=True) & bool(old.pulse_force)
    inside = old.rig.domain.distances_mm(new.labels_mm, old.rig.domain.nearest(new.labels_mm)) == 0
    places = np.column_stack([old.rig.domain.nearest(new.labels_mm), np.zeros(len(features))])
    places[:, 2] = np.median(Feedback(old.forward).polish(features, places[:, :2]).unknowns[:, 2])
    now, readings = modal, modal.modes.readings
    for _ in range(ROUNDS):
        pulse, power = now.pulse(features.spectra, noise, now.transfer(places))
        forces = np.where(known, forces, pulse.force / modal.gains(places))
        trust = inside[:, None, None] / (noise + power[:, None] * modal.variances)
        left = features.spectra - modal.transfer(places) * pulse.force[:, None]
        change = _change_of_readings(modal, places, pulse.force, left, trust)
        now = replace(modal, modes=replace(modal.modes, readings=readings + change))
    stiffer, before = (np.c_[kept_mm, np.full(len(kept), each)] for each in (places[0, 2], 0))
    kept = kept + (now.transfer(stiffer) - modal.transfer(before)) * modal.gains(before)[..., None]
    # Each kept one stands in as a tap with the force of a new one.
    like = np.arange(len(kept)) % len(features)
    stand_ins = Features(
        np.ones(kept.shape[:2]), kept * forces[like, None], features.covariances[like]
    )
    training, graph = IdentifiedTraining(rig, old.timing, old.recipe), Graph.of(model)
    training.has_scale = True
    learned = training.learn(
        Features.join([stand_ins, features]),
        np.vstack([kept_mm, new.labels_mm]),
        np.vstack([forces[like], forces]),
    )
    add_inverse(graph, train_inverse(learned.forward, rig.domain, features, random))
    contents = training.contents(learned, summary, random)
    summary["validation"]["simulated"] = False
    contents = replace(
        contents,
        quantities=old.quantities,
        pulse_force=old.pulse_force,
        calibration=training.calibration(learned),
    )
    return graph.to_bytes(), contents, np.hypot(*training.offsets_mm(learned)[len(kept) :].T)


def _change_of_readings(
    modal: ModalMap, places: Array, forces: Array, left: Array, trust: Array
) -> Array:
    """What explains the residuals `left`, with each sensor's likeliest size of change."""
    readings, shapes = modal.modes.readings, modal.shapes.values(places[:, :2])
    terms = modal.modes.poles.terms(modal.s * np.exp(-places[0, 2] / 2))
    columns = (forces[..., None] * shapes[:, None])[..., None] * terms
    sizes = np.linalg.norm(readings, axis=2)
    by_sensor = np.median(sizes, axis=0)
    usual = np.sqrt(((sizes / by_sensor) ** 2).mean(1))[:, None] * by_sensor
    change = np.zeros_like(readings)
    for sensor, own in enumerate(usual.T.repeat(2, axis=1)):
        weights = np.sqrt(2 / ALIKE * trust[:, sensor]).reshape(-1, 1)
        design = stacked(columns.reshape(len(weights), -1) * own * weights)
        strengths, directions = np.linalg.eigh(design.T @ design)
        along = (directions.T @ design.T @ stacked(left[:, sensor].reshape(-1, 1) * weights))[:, 0]
        priors = np.square(CHANGES)[:, None]
        gains = priors / (1 + priors * strengths)
        best = (gains * along**2 - np.log1p(priors * strengths)).sum(1).argmax()
        change[:, sensor] = (own * (directions @ (gains[best] * along))).reshape(-1, 2)
    return change
