"""Trains a model with whatever there is: a drawing, a wave speed, records or tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..features import Recipe
from ..model_file import Contents, FittedTwin, Method, Model
from ..rig import Rig
from ..timing import Timing
from . import checks
from .examples import Example, Measured, Progress, measure, sites_of
from .force_fit import KnownBlows, calibrate_force
from .graph import Graph
from .inverse import add_inverse
from .learning import Learned
from .multilateration import learn_multilateration
from .plate_training import PlateTraining
from .published import train_published
from .quantity_fit import add_small_networks
from .recipes import recipe_for
from .wave_training import learn_waves


def train(
    rig: Rig,
    timing: Timing | None,
    examples: list[Example],
    method: Method,
    summary: dict[str, Any],
    seed: int,
    progress: Progress,
) -> Model:
    """`timing` is None where only arrival times count. `summary` is added to and stored."""
    checks.check_trainable(rig, timing, examples, method)
    rig, random, graph = rig.without_links(), np.random.default_rng(seed), Graph()
    progress("Measuring the features", 0.05)
    recipe = recipe_for(rig, timing, examples)
    summary |= {"method": method, "notes": []}
    if method == "feedback":
        contents, measured, found_mm = _train_feedback(
            graph, rig, timing, recipe, examples, summary, random, progress
        )
    else:
        measured = measure(rig, timing, recipe, examples)
        contents, found_mm = train_published(
            graph, method, rig, timing, recipe, measured, summary, random, progress
        )
    summary["validation"]["simulated"] = not examples
    summary["records"] = len(measured.examples) if examples else 0
    summary["positions"] = len(sites_of(measured.labels_mm)[0]) if examples else 0
    model = graph.to_model(contents)
    if not examples:
        return model
    progress("Training the small networks", 0.95)
    networks, summary["quantities"] = add_small_networks(graph, model, measured, found_mm, random)
    return graph.to_model(replace(contents, quantities=networks)) if networks else model


def _train_feedback(
    graph: Graph,
    rig: Rig,
    timing: Timing | None,
    recipe: Recipe,
    examples: list[Example],
    summary: dict[str, Any],
    random: np.random.Generator,
    progress: Progress,
) -> tuple[Contents, Measured, Array]:
    plate = PlateTraining(rig, timing, recipe) if timing and timing.period else None

    def calibrate(examples: list[Example], earlier: Learned | None) -> tuple[Learned, Measured]:
        if plate:
            return plate.calibrate(examples, earlier.twin if earlier else None)
        measured = measure(rig, timing, recipe, examples)
        return learn_waves(
            rig, recipe, measured.features, measured.labels_mm, earlier.choice if earlier else None
        ), measured

    progress("Fitting the forward model", 0.1)
    if examples:
        learned, measured = calibrate(examples, None)
        suspects = learned.suspects()
        kept = [example for row, example in enumerate(examples) if row not in suspects]
        summary["left_out"] += [
            f"{examples[row].name} {why}" for row, why in sorted(suspects.items())
        ]
        if suspects:
            progress("Fitting again without the doubtful records", 0.45)
            checks.check_trainable(rig, timing, kept, "feedback")
            learned, measured = calibrate(kept, learned)
    elif plate:
        learned, measured = plate.from_drawing(random)
    else:
        learned = learn_multilateration(rig, recipe, random)
        measured = Measured([], [])

    progress("Training the inverse network", 0.7)
    add_inverse(graph, learned.forward, rig.area, learned.features, random)
    progress("Precomputing the bounds", 0.85)
    bounds, misfit, figures = learned.bounds(rig, random)
    summary |= figures | {"notes": learned.notes}
    force = None
    if plate:
        progress("Fitting the force", 0.9)
        force, recipe = plate.drawn_force(learned, measured, random), plate.recipe
        if examples:
            known = KnownBlows.among(
                measured, force.twin, learned.left_out.unknowns, plate.timing.sample_rate_hz
            )
            force, summary["force_error_percent"] = calibrate_force(force, known)
    calibration = learned.calibration() if examples else None
    if calibration and force and (fit := learned.twin) and (signature := learned.forward.signature):
        twin = FittedTwin(
            fit.twin.parameters,
            fit.covariance,
            learned.refined,
            signature.error,
            bounds,
            force.doubts,
        )
        calibration = replace(calibration, twin=twin)
    contents = Contents(
        "feedback",
        rig,
        timing,
        recipe,
        bounds,
        misfit,
        len(rig.sensors),
        learned.forward,
        force,
        None,
        calibration,
        summary,
    )
    return contents, measured, learned.left_out.positions_mm
