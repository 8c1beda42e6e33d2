"""Trains, validates and bounds the two published methods."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..features import Recipe
from ..model_file import Contents, Method
from ..rig import Rig
from ..timing import Timing
from .bounds_fit import TRIALS, Errors, coverage_of, fit_bounds, misfit_scale
from .examples import Measured, Progress, error_figures, folds_of, sites_of
from .feedback_rbf import FeedbackPair
from .graph import Graph
from .paper import PaperNetwork
from .perturbation import Perturber

FOLDS = 10


def train_published(
    graph: Graph,
    method: Method,
    rig: Rig,
    timing: Timing | None,
    recipe: Recipe,
    measured: Measured,
    summary: dict[str, Any],
    random: np.random.Generator,
    progress: Progress,
) -> tuple[Contents, Array]:
    """Also gives where each blow was found when its position was left out."""
    trained = PaperNetwork.trained if method == "paper" else FeedbackPair.trained
    inputs = np.nan_to_num(
        np.concatenate([each.direct_inputs(method) for each in measured.analyses])
    )
    labels_mm = measured.labels_mm
    found_mm, misfits = np.zeros_like(labels_mm), np.zeros(len(labels_mm))
    for number, mask in enumerate(folds_of(labels_mm, FOLDS)):
        progress("Leaving positions out", 0.1 + 0.7 * number / FOLDS)
        found_mm[mask], misfits[mask] = trained(inputs[~mask], labels_mm[~mask], random)(
            inputs[mask]
        )
    network = trained(inputs, labels_mm, random)
    position, misfit = network.into(graph, graph.input("features", inputs.shape[1]))
    graph.output("position_mm", position, 2)
    graph.output("misfit", misfit, 1)

    progress("Precomputing the bounds", 0.85)
    own = np.array([each.noise_to_signal for each in measured.analyses])[
        :, None, None
    ] ** 2 * np.eye(2)
    rows, each = random.integers(len(inputs), size=TRIALS // 20), 20
    perturber = Perturber(rig, timing, recipe, method, "normal")
    perturbed = np.concatenate(
        [perturber.direct(measured.analyses[row], each, random)[0] for row in rows]
    )
    rows = rows.repeat(each)
    noise = Errors(
        labels_mm[rows], network(np.nan_to_num(perturbed))[0] - network(inputs[rows])[0], own[rows]
    )
    left_out = Errors(labels_mm, found_mm - labels_mm, own)
    bounds, summary["budget"] = fit_bounds(
        rig.area, noise, left_out, sites_of(labels_mm)[0], growth=1
    )
    figures = error_figures(np.hypot(*left_out.errors_mm.T))
    summary["validation"] = {
        "count": len(inputs),
        **figures,
        "coverage": coverage_of(bounds, left_out),
    }
    scale = misfit_scale(misfits, many_terms=False, whitened=False)
    return Contents(
        method, rig, timing, recipe, bounds, scale, len(rig.sensors), summary=summary
    ), found_mm
