"""Refines a twin: what calibration found is the prior, loosened where the rig may have changed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...location.feedback import Feedback
from ...location.forward import Forward
from ...numerics.projection import channel_rms, plain_force
from ...rig import Rig
from ...signals.features import Features
from ...storage.contents import Contents, FittedTwin
from ...storage.model_file import Model
from ...structures.structure import BATCH_SHARE
from ...structures.twin import LOG_GAIN, PER_SENSOR, SKEW_US, Twin
from ...uncertainty.bounds import Bounds, cell_centres_mm
from ...uncertainty.region_fit import CELLS, nearness
from ..examples import Example
from .calibration import fit_physics, fit_update, start
from .channels import channel_factors
from .fit import Prior, TwinFit, TwinFitter
from .forward import corrected, twin_forward, with_error, without
from .report import describe_fit
from .training import ModalTraining, fitted_twin

# How far a sensor that was knocked or replaced may be off: in x and y in mm, in gain, in cycles.
KNOCKED_MM, KNOCKED_GAIN, KNOCKED_CYCLES = 4.0, 0.1, 1.0
UNCHANGED = 1e-4  # Of a batch's variance: what temperature and time do to one specimen.
# What a drawing cannot describe is mostly common to a batch. This share of it is not.
UPDATE_SHARE = 0.3
DRAWS = 200
# For the least change, in chi-square; three times that where the blows were made to extend the rig.
HEAD_START = 15
MOST_SCATTER_MM = 3.5
MISFIT_IN_LIMITS, LEAST_SOUND_SHARE = 3, 0.7


def update_twin(
    model: Model,
    rig: Rig,
    examples: list[Example],
    new_specimen: bool,
    summary: dict[str, Any],
    random: np.random.Generator,
) -> tuple[bytes, Contents, Array]:
    """The network, the new contents, and each blow's error when its position was left out."""
    old = model.contents
    assert old.calibration and old.calibration.first and old.timing and old.force and old.forward
    first, rate_hz = old.calibration.first, old.timing.sample_rate_hz
    kept = old.calibration.twin or _fitted_to_table(old)
    training, before, spread = _resumed(old, kept, rig, examples)
    s, more_sensors = training.s, len(rig.sensors) > len(old.rig.sensors)
    error = first.error.pooled() if more_sensors else first.error
    fit = TwinFit(before, Prior(before.parameters, spread), error, np.zeros((len(examples), 2)))
    if more_sensors:
        measured = training.measure(examples, fit)
    else:
        measured = training.relieved(examples, old.force.deconvolver, old.forward)

    # What the table has beyond its twin stays. It is taken out of the blows for the fit.
    def beyond_twin(points_mm: Array) -> Array:
        assert old.forward and old.forward.signature
        table = old.forward.signature.transfer.values(points_mm)
        beyond = np.zeros((len(points_mm), len(rig.sensors), len(s)), complex)
        beyond[:, : table.shape[1]] = table - before.transfer(s, points_mm)[:, : table.shape[1]]
        return beyond

    labels_mm = measured.labels_mm
    measured.features = without(
        measured.features, before.transfer(s, labels_mm), beyond_twin(labels_mm)
    )
    fitter = training.fitter(measured, before)
    changes = _possible_changes(
        before, kept.update_size, rate_hz, len(old.rig.sensors), new_specimen
    )
    fit, change = _likeliest_change(fitter, fit, changes, HEAD_START * (1 if rig == old.rig else 3))
    errors_mm, misfits = fitter.left_out(fit)
    sound = misfits < MISFIT_IN_LIMITS * old.misfit.limit
    if sound.mean() < LEAST_SOUND_SHARE or np.hypot(*fit.scatter_mm) > MOST_SCATTER_MM:
        worst = examples[int(np.argmax(errors_mm))].name
        raise InputError(
            "the update was refused: no plausible change of the rig explains these blows at their "
            f"labels, least of all {worst}; check the labels and the wiring"
        )
    summary["left_out"] += [
        f"{examples[row].name} does not fit its label" for row in np.flatnonzero(~sound)
    ]
    summary["notes"] += [
        f"The blows are best explained by {change}.",
        *describe_fit(fit, kept.update_size, before, "before"),
    ]

    forward = corrected(twin_forward(fit.twin, s, error), beyond_twin(before.grid().nodes_mm))
    like = measured.features if more_sensors else old.calibration.features
    forward, bounds = _with_parameter_error(forward, fit, first.bounds, s, like, random)
    deconvolver, shapes = training.deconvolver(fit.twin), old.force.deconvolver.shapes
    grid = deconvolver.shapes.grid
    local_scale = grid.fit(shapes.values(grid.nodes_mm)[:, None, -1:])
    deconvolver.shapes.coefficients[..., -1:] = local_scale.coefficients
    at_first = training.scale_deviation(before, kept.covariance_root)
    less_sure = training.scale_deviation(fit.twin, fit.covariance_root) ** 2 - at_first**2
    half_widths = np.hypot(first.force_half_widths, 2 * math.sqrt(max(less_sure, 0)))
    force = replace(
        old.force,
        deconvolver=replace(deconvolver, restraint_spread=old.force.deconvolver.restraint_spread),
        half_widths=tuple(half_widths.tolist()),
    )
    calibration = replace(
        old.calibration,
        features=like,
        labels_mm=labels_mm if more_sensors else old.calibration.labels_mm,
        first=replace(first, error=error),
        twin=fitted_twin(fit, kept.update_size),
    )
    contents = replace(old, rig=rig, recipe=training.recipe, forward=forward, bounds=bounds)
    return model.network, replace(contents, force=force, calibration=calibration), errors_mm[sound]


def _fitted_to_table(old: Contents) -> FittedTwin:
    """For a model that kept no parameters: its table stands in for blows with a known force."""
    assert old.timing and old.calibration and old.forward and old.forward.signature
    described = ModalTraining.of(old.rig, old.timing, old.modes).described
    training, places_mm = ModalTraining(described, old.timing, old.recipe), old.rig.domain.grid(6)
    blows = old.calibration.features.take(np.arange(len(places_mm)) % len(old.calibration.features))
    transfer = old.forward.signature.transfer.values(places_mm)
    assert blows.spectra is not None
    forces = channel_rms(blows.spectra) / channel_rms(transfer)
    blows = Features(np.ones_like(blows.weights), transfer * forces, blows.covariances)
    fitter = TwinFitter(training.s, blows, places_mm, forces[:, 0], training.kinds)
    rate_hz = old.timing.sample_rate_hz
    fit = start(fitter, described, Prior(described.parameters, described.spread(rate_hz)))
    return fitted_twin(*fit_update(fitter, fit_physics(fitter, fit, rate_hz), rate_hz))


def _resumed(
    old: Contents, kept: FittedTwin, rig: Rig, examples: list[Example]
) -> tuple[ModalTraining, Twin, Array]:
    """The training, the twin and its parameters' covariance as they were, with any new sensors."""
    assert old.timing and old.force
    fresh = ModalTraining.of(rig, old.timing, old.modes)
    added, known = len(rig.sensors) - len(old.rig.sensors), len(kept.parameters)
    parameters = np.r_[kept.parameters, fresh.described.sensors[len(old.rig.sensors) :].ravel()]
    twin = Twin(rig, fresh.described.structure, kept.update, parameters, kept.remainder)
    training = ModalTraining(twin, old.timing, old.recipe)
    training.restraints = old.force.deconvolver.restraints
    if added:
        twin = twin.with_remainder()
    if added and (scales := fresh.recipe.scales) is not None:
        scales[:-added] = 1 if old.recipe.scales is None else old.recipe.scales
        training.recipe = replace(old.recipe, scales=scales)
        blows = training.measure(examples)
        assert blows.features.spectra is not None
        factors = channel_factors(twin, training.s, blows.features.spectra, blows.labels_mm)
        scales[-added:] *= factors[-added:] / np.median(factors[:-added])
    spread = twin.spread(old.timing.sample_rate_hz)
    spread[:known] = spread[:, :known] = 0
    root = kept.covariance_root.astype(float)
    spread[:known, :known] = root @ root.T
    return training, twin, spread


def _possible_changes(
    twin: Twin, update_size: float, rate_hz: float, sensors: int, new_specimen: bool
) -> dict[str, Array]:
    """Each is a covariance to add to that of the parameters. The least change is first."""
    share = max(twin.structure.unmodelled, UPDATE_SHARE)
    specimen = BATCH_SHARE**2 * twin.spread(rate_hz, share * update_size)
    specimen[twin.of_sensors] = specimen[:, twin.of_sensors] = 0
    if new_specimen:
        return {
            "a specimen of the same batch": specimen,
            "a quite different specimen": specimen / BATCH_SHARE**2 * 2,
        }
    changes = {
        "the rig as it was": UNCHANGED * specimen,
        "a change of the plate or its clamping": specimen,
    }
    knocked, every = np.zeros(PER_SENSOR), np.zeros_like(specimen)
    knocked[[0, 1, LOG_GAIN, SKEW_US]] = (
        KNOCKED_MM,
        KNOCKED_MM,
        KNOCKED_GAIN,
        KNOCKED_CYCLES * 1e6 / rate_hz,
    )
    for index, name in enumerate(twin.rig.sensor_names[:sensors]):
        own = np.zeros(len(specimen))
        own[twin.of_sensors].reshape(-1, PER_SENSOR)[index] = knocked**2
        changes[f"a change of {name}"] = UNCHANGED * specimen + np.diag(own)
        every += np.diag(own) / 4
    return changes | {
        "changes of several sensors": UNCHANGED * specimen + every,
        "changes of the plate and the sensors": specimen + every,
    }


def _likeliest_change(
    fitter: TwinFitter, fit: TwinFit, changes: dict[str, Array], head_start: float
) -> tuple[TwinFit, str]:
    """Fits with all of them allowed at first, and with the error of a rig that has changed."""
    centre, spread, error = fit.prior.centre, fit.prior.spread, fit.error
    loose = start(
        fitter, fit.twin, Prior(centre, spread + sum(changes.values()) * 2 / len(changes))
    )
    loose = fitter.descend(replace(loose, error=error.plus(loose.error.relative / 9)), 4)
    fit = fitter.with_scatter(fitter.descend(replace(loose, error=error), 1), of_sites=True)
    priors = {name: Prior(centre, spread + added) for name, added in changes.items()}
    costs = {name: fit.marginal_cost(prior) for name, prior in priors.items()}
    costs[next(iter(changes))] -= head_start
    change = min(costs, key=lambda name: costs[name])
    return fitter.descend(replace(fit, prior=priors[change]), 2), change


def _with_parameter_error(
    forward: Forward,
    fit: TwinFit,
    base: Bounds,
    s: Array,
    like: Features,
    random: np.random.Generator,
) -> tuple[Forward, Bounds]:
    """Few blows leave the parameters unsure. A Monte Carlo over them adds that to the forward
    model's error, and to the bounds of the first calibration."""
    assert forward.signature and like.spectra is not None and like.covariances is not None
    domain, rows = fit.twin.rig.domain, random.integers(len(like), size=DRAWS)
    points_mm, root = domain.sample(DRAWS, random), fit.covariance_root[fit.prior.free]
    transfer = forward.signature.transfer.values(points_mm)
    draws = random.standard_normal((DRAWS, len(root))) @ root.T
    sizes = channel_rms(transfer)
    unit, errors = transfer / sizes, fit.changes_of_transfer(s, points_mm, draws) / sizes
    errors -= unit * plain_force(unit, errors)[:, None]
    flat, sensors = errors.reshape(-1, len(s)), unit.shape[1]
    # One channel's worth of each error was taken for force.
    added = flat.conj().T @ flat / len(flat) * sensors / (sensors - 1)
    forward = with_error(forward, forward.signature.error.plus(added))

    spectra = (unit + errors) * channel_rms(like.spectra[rows])
    blows = Features(np.ones(unit.shape[:2]), spectra, like.covariances[rows])
    squares_mm2 = (Feedback(forward).polish(blows, points_mm).positions_mm - points_mm) ** 2
    centres_mm = cell_centres_mm(domain, CELLS)
    near = nearness(centres_mm, points_mm, domain)
    cells = tuple(np.array([base.cell(*centre_mm) for centre_mm in centres_mm]).T)
    floors_mm2 = base.floors_mm2[cells] + near @ squares_mm2 / near.sum(1, keepdims=True)
    shape = (CELLS, CELLS, -1)
    return forward, Bounds(
        domain.area, base.levels_mm2, base.scales[cells].reshape(shape), floors_mm2.reshape(shape)
    )
