"""Trains a model with whatever there is: a drawing, modes, a wave speed, records or tables."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..detection.timing import Timing
from ..numerics.groups import sites_of
from ..numerics.processes import in_background
from ..rig import Rig
from ..storage.contents import Contents, Method
from ..storage.model_file import Model
from ..structures.structure import ModeTable
from . import checks
from .examples import Example, Measured, Progress
from .identified.training import IdentifiedTraining
from .learning import Learned, Training
from .modal.training import ModalTraining
from .networks.graph import Graph
from .networks.inverse import add_inverse, train_inverse
from .networks.quantity_fit import add_small_networks
from .published.training import LEAST_SITES, train_published
from .waves.training import WaveTraining

# The taps' own forces shape identified modes, so another impactor costs them more than waves.
MODES_BETTER = 0.75


def training_for(
    rig: Rig, timing: Timing | None, examples: list[Example], modes: ModeTable | None = None
) -> Training:
    """By the rig file. Without a twin, `_calibrated` may yet prefer identified modes."""
    if timing and rig.has_twin:
        return ModalTraining.of(rig, timing, modes)
    return WaveTraining.of(rig, timing, examples)


def train(
    rig: Rig,
    timing: Timing | None,
    examples: list[Example],
    method: Method,
    summary: dict[str, Any],
    seed: int,
    progress: Progress,
    modes: ModeTable | None = None,
) -> Model:
    """`timing` is None where only arrival times count. `summary` is added to and stored."""
    checks.check_inputs(rig, examples, method)
    random, graph = np.random.default_rng(seed), Graph()
    progress("Measuring the features", 0.05)
    training = training_for(rig, timing, examples, modes)
    summary |= {"method": method, "notes": []}
    if method == "feedback":
        contents, measured, found_mm = _train_feedback(
            graph, training, examples, summary, random, progress
        )
    else:
        checks.check_layout(rig, examples, LEAST_SITES)
        contents, measured, found_mm = train_published(
            graph, method, training, examples, summary, random, progress
        )
    summary["validation"]["simulated"] = not examples
    summary["records"] = len(measured.examples) if examples else 0
    summary["positions"] = len(sites_of(measured.labels_mm)[0]) if examples else 0
    contents = replace(contents, rig=rig.without_links())
    model = graph.to_model(contents)
    if not examples:
        return model
    progress("Training the small networks", 0.95)
    networks, summary["quantities"] = add_small_networks(graph, model, measured, found_mm, random)
    return graph.to_model(replace(contents, quantities=networks)) if networks else model


def _calibrated(
    training: Training, examples: list[Example], progress: Progress
) -> tuple[Training, Learned, Measured]:
    """Of travelling waves and identified modes, the one that better locates positions left out."""
    learned, measured = training.calibrate(examples)
    if training.rig.has_twin or not training.timing:
        return training, learned, measured
    progress("Looking for modes", 0.3)
    waves_mm = training.error_mm(learned.left_out.positions_mm, learned.labels_mm)
    if not (rival := IdentifiedTraining.best(training.rig, training.timing, examples, waves_mm)):
        return training, learned, measured
    on_modes, remeasured = rival.calibrate(examples)
    modes_mm = rival.error_mm(on_modes.left_out.positions_mm, on_modes.labels_mm)
    if modes_mm < MODES_BETTER * waves_mm:
        return rival, on_modes, remeasured
    return training, learned, measured


def _train_feedback(
    graph: Graph,
    training: Training,
    examples: list[Example],
    summary: dict[str, Any],
    random: np.random.Generator,
    progress: Progress,
) -> tuple[Contents, Measured, Array]:
    progress("Fitting the forward model", 0.1)
    if examples:
        checks.check_layout(training.rig, examples, training.least_sites)
        training, learned, measured = _calibrated(training, examples, progress)
        if suspects := training.suspects(learned):
            progress("Fitting again without the doubtful records", 0.45)
            summary["left_out"] += [
                f"{examples[row].name} {suspects[row]}" for row in sorted(suspects)
            ]
            kept = [example for row, example in enumerate(examples) if row not in suspects]
            checks.check_layout(training.rig, kept, training.least_sites)
            learned, measured = training.calibrate(kept)
    else:
        learned, measured = training.from_description(random)
    progress("Precomputing the bounds and training the inverse network", 0.7)
    forward, domain, (own,) = learned.forward, training.rig.domain, random.spawn(1)
    with in_background(partial(train_inverse, forward, domain, learned.features, own)) as network:
        contents = training.contents(learned, summary, random)
        if examples:
            contents = replace(contents, calibration=training.calibration(learned))
        contents = training.completed(contents, learned, measured, random)
        add_inverse(graph, network())
    return contents, measured, learned.left_out.positions_mm
