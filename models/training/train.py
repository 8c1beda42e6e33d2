"""Trains a model with whatever there is: a drawing, a wave speed, records or tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..features import Recipe
from ..feedback import Feedback
from ..force import ForceModel
from ..model_file import Calibration, Contents, Method, Model
from ..rig import Rig
from ..signature import Laplace
from ..timing import Timing
from ..twin import Twin, parameter_spread
from . import checks
from .examples import Example, Measured, Progress, measure, sites_of
from .force_fit import calibrate_force, drawn_force_model
from .graph import Graph
from .inverse import train_inverse
from .learning import Learned, learn_from_plausible, learn_twin, learn_waves
from .multilateration import learn_multilateration
from .published import train_published
from .quantity_fit import add_small_networks
from .radial import spread_out
from .recipes import recipe_for
from .signature_error import error_shape
from .simulated_plates import plausible_blows
from .twin_fit import TwinFitter
from .twin_forward import twin_forward
from .twin_report import describe_twin

PLAUSIBLE_PLATES, PLAUSIBLE_FITS = 50, 12
KEPT_BLOWS = 400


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
    checks.check_sensors(rig)
    rig, random = stored_rig(rig), np.random.default_rng(seed)
    with_twin = bool(timing and timing.period)
    if examples:
        checks.check_labels(rig, examples)
        few = with_twin and method == "feedback"
        checks.check_layout(
            rig, examples, checks.LEAST_SITES_WITH_TWIN if few else checks.LEAST_SITES
        )
    elif method != "feedback":
        raise InputError(f"the {method} method learns from blows alone, so it needs a data set")
    elif not (with_twin or rig.wave_speed_m_s and rig.sensors_mm is not None):
        raise InputError(
            "without a data set, the rig file needs the sensors' positions and either a [plate] "
            "under displacement sensors or wave_speed_m_s"
        )
    progress("Measuring the features", 0.05)
    recipe = recipe_for(rig, timing, examples)
    measured = measure(rig, timing, recipe, examples) if examples else None
    sites = len(sites_of(measured.labels_mm)[0]) if measured else 0
    summary |= {"method": method, "records": len(examples), "positions": sites, "notes": []}
    graph = Graph()
    if measured and method != "feedback":
        contents, found_mm = train_published(
            graph, method, rig, timing, recipe, measured, summary, random, progress
        )
    else:
        if measured:
            learned, measured = _calibrate(rig, timing, recipe, measured, summary, progress)
        else:
            progress("Striking plausible structures", 0.1)
            learned, simulated = _from_drawing(rig, timing, recipe, random)
        progress("Training the inverse network", 0.65)
        network = train_inverse(learned.forward, rig.area, learned.features, random)
        port = graph.input("features", len(network.layers[0][0]))
        graph.output("position_mm", graph.perceptron(port, network), 2)
        progress("Precomputing the bounds", 0.85)
        bounds, misfit, figures = learned.bounds(rig, random)
        summary |= figures
        summary["notes"] += learned.notes
        contents = Contents(
            method,
            rig,
            timing,
            recipe,
            bounds,
            misfit,
            len(rig.sensors),
            learned.forward,
            summary=summary,
        )
        found_mm = learned.left_out.positions_mm
        if measured:
            contents = replace(contents, calibration=calibration_of(learned))
        if timing and with_twin:
            progress("Fitting the force", 0.9)
            force = _force_model(
                rig, timing, recipe, learned, measured or simulated, summary, random
            )
            contents = replace(contents, force=force)
    summary["validation"]["simulated"] = not examples
    model = graph.to_model(contents)
    if measured:
        progress("Training the small networks", 0.95)
        networks, summary["quantities"] = add_small_networks(
            graph, model, measured, found_mm, random
        )
        if networks:
            model = graph.to_model(replace(contents, quantities=networks))
    return model


def stored_rig(rig: Rig) -> Rig:
    """A model is passed around, so the addresses of a site's controllers stay out of it."""
    sensors = tuple(sensor.model_copy(update={"url": None}) for sensor in rig.sensors)
    cell = rig.load_cell and rig.load_cell.model_copy(update={"url": None})
    return rig.model_copy(update={"sensors": sensors, "load_cell": cell})


def _from_drawing(
    rig: Rig, timing: Timing | None, recipe: Recipe, random: np.random.Generator
) -> tuple[Learned, Measured]:
    if timing is None or recipe.s_rad_s is None:
        learned = learn_multilateration(rig, recipe, random)
        return learned, Measured([], [], learned.features)
    spread = parameter_spread(rig, timing.sample_rate_hz)
    drawing = Twin(rig, np.zeros(len(spread)))
    examples = plausible_blows(rig, timing, drawing.parameters, spread, PLAUSIBLE_PLATES, random)
    if len(examples) < PLAUSIBLE_PLATES:
        raise InputError(
            "blows on this plate would hardly show above the sensors' noise; check its size and material"
        )
    simulated = measure(rig, timing, recipe, examples)
    forward = twin_forward(drawing, recipe.s_rad_s, error_shape(recipe.s_rad_s, 0, 0))
    return learn_from_plausible(recipe, forward, simulated.features, simulated.labels_mm), simulated


def _calibrate(
    rig: Rig,
    timing: Timing | None,
    recipe: Recipe,
    measured: Measured,
    summary: dict[str, Any],
    progress: Progress,
) -> tuple[Learned, Measured]:
    """Learns; and if some records then stand out, learns again without them."""
    fit = None
    for attempt in range(2):
        progress("Fitting the forward model", 0.1 + 0.3 * attempt)
        if timing and timing.period and recipe.s_rad_s is not None:
            fitter = TwinFitter(
                rig,
                recipe.s_rad_s,
                measured.features,
                measured.labels_mm,
                force_spectra(measured, recipe, timing),
            )
            spread = parameter_spread(rig, timing.sample_rate_hz)
            fit = fitter.explain_more(fitter.settle(fitter.start(np.zeros(len(spread)), spread)))
            progress("Leaving positions out", 0.25 + 0.3 * attempt)
            learned = learn_twin(fitter, fit, recipe)
            learned.notes[:0] = describe_twin(
                fit.twin, fit.covariance, Twin(rig, 0 * fit.centre), "the drawing"
            )
        else:
            learned = learn_waves(rig, recipe, measured.features, measured.labels_mm)
        suspects = {} if attempt else learned.suspects()
        kept = np.setdiff1d(np.arange(len(measured.examples)), list(suspects))
        if not suspects or len(sites_of(measured.labels_mm[kept])[0]) < checks.LEAST_SITES:
            break
        summary["left_out"] += [
            f"{measured.examples[row].name} {why}" for row, why in sorted(suspects.items())
        ]
        measured = measured.take(kept)
    return learned, measured


def force_spectra(measured: Measured, recipe: Recipe, timing: Timing) -> Array:
    """(records, s): the transform of each measured force, or zeros."""
    assert recipe.s_rad_s is not None
    laplace = Laplace(recipe.s_rad_s / timing.sample_rate_hz, recipe.length, None)
    spectra = np.zeros((len(measured.examples), len(recipe.s_rad_s)), complex)
    for row, example, analysis in zip(spectra, measured.examples, measured.analyses, strict=True):
        if example.force_N is not None and analysis.motion and np.isfinite(example.force_N).all():
            force_N, start = example.force_N.astype(float), analysis.motion.start
            if np.ptp(force_N[start:]) > 20 * force_N[:start].std():
                row[:] = laplace.transform(force_N[start:] - force_N[:start].mean())
    return spectra


def _force_model(
    rig: Rig,
    timing: Timing,
    recipe: Recipe,
    learned: Learned,
    measured: Measured,
    summary: dict[str, Any],
    random: np.random.Generator,
) -> ForceModel:
    fit, unknowns = learned.twin, learned.left_out.unknowns
    if fit is None:
        drawing = Twin(rig, np.zeros(len(parameter_spread(rig, timing.sample_rate_hz))))
        return drawn_force_model(drawing, timing, measured, unknowns, 0)
    examples = plausible_blows(
        rig, timing, fit.twin.parameters, fit.covariance, PLAUSIBLE_FITS, random
    )
    simulated = measure(rig, timing, recipe, examples)
    found = Feedback(learned.forward).polish(simulated.features, simulated.labels_mm)
    drawn = drawn_force_model(
        fit.twin, timing, simulated, found.unknowns, float(np.sqrt(fit.error[0, 0].real))
    )
    force, summary["force"] = calibrate_force(drawn, measured, unknowns, timing.sample_rate_hz)
    return force


def calibration_of(learned: Learned) -> Calibration:
    """Keeps the clearest few blows of each position."""
    sites_mm, site = sites_of(learned.labels_mm)
    order = np.argsort(learned.left_out.covariances.trace(axis1=1, axis2=2))
    each = 2 if learned.twin else max(1, KEPT_BLOWS // len(sites_mm))
    if learned.forward.signature is None:
        order = np.arange(len(site))
    rows = np.sort(
        np.concatenate(
            [order[site[order] == index][:each] for index in spread_out(sites_mm, KEPT_BLOWS)]
        )
    )
    fit = learned.twin
    kept = Calibration(learned.labels_mm[rows], learned.features.take(rows))
    return replace(kept, twin=fit.twin.parameters, twin_covariance=fit.covariance) if fit else kept
