"""Refines a twin: what calibration found is the prior, loosened where the rig may have changed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, dot_along
from ..bounds import Bounds, cell_centres_mm
from ..errors import InputError
from ..features import Features
from ..feedback import Feedback
from ..forward import Forward
from ..model_file import Contents
from ..plate import BATCH_SHARE, MASS, SPECIMEN_SIZE
from ..rig import Rig
from ..twin import Twin
from .bounds_fit import CELLS, SAFETY, nearness
from .examples import Example, Measured
from .plate_training import PlateTraining
from .twin_fit import TwinFit
from .twin_forward import corrected, plate_grid, size_of, twin_forward
from .twin_report import describe_twin

# How far a sensor that was knocked or replaced may be off: in x and y in mm, in gain, in cycles.
KNOCKED = (4.0, 4.0, 0.1, 1.0)
DRAWS = 200
# For the least change, in chi-square; more where the blows were made to extend the rig.
BENEFIT_OF_THE_DOUBT = 15
MOST_SCATTER_MM = 3.5


def update_twin(
    old: Contents,
    rig: Rig,
    examples: list[Example],
    new_specimen: bool,
    summary: dict[str, Any],
    random: np.random.Generator,
) -> tuple[Contents, Array]:
    """Also gives each blow's error when its position was left out."""
    assert old.calibration and old.calibration.twin and old.timing and old.force
    kept, plate = old.calibration.twin, PlateTraining(rig, old.timing, old.recipe)
    plate.restraints, known = old.force.twin.restraints, len(kept.parameters)
    before = Twin(rig, np.r_[kept.parameters, plate.drawing.parameters[known:]])
    spread = plate.spread.copy()
    spread[:known, :known] = kept.covariance

    more_sensors = len(rig.sensors) > len(old.rig.sensors)
    measured = plate.measure(examples, before if more_sensors else None, kept.error)
    if old.forward and not more_sensors:
        plate.relieve(measured, old.force.twin, old.forward)
    correction = _old_correction(old, before, plate.s, measured) if kept.refined else None
    fitter = plate.fitter(measured)
    changes = _possible_changes(plate, len(old.rig.sensors), new_specimen)
    loose = fitter.start(before.parameters, spread + sum(changes.values()) * 2 / len(changes))
    fit = replace(
        fitter.descend(replace(loose, error=kept.error + loose.error / 9), 3), error=kept.error
    )
    fit = fitter.with_scatter(replace(fit, movable="sites"))
    surprises = {
        name: replace(fit, spread=spread + added).surprise() for name, added in changes.items()
    }
    surprises[next(iter(changes))] -= BENEFIT_OF_THE_DOUBT * (1 if rig == old.rig else 3)
    change = min(surprises, key=lambda name: surprises[name])
    fit = fitter.descend(replace(fit, spread=spread + changes[change]), 2)
    errors_mm, misfits = fitter.left_out(fit)
    sound = misfits < 3 * old.misfit.limit
    if sound.mean() < 0.7 or np.hypot(*fit.scatter_mm) > MOST_SCATTER_MM:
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
        *describe_twin(fit.twin, fit.covariance, before, "before"),
    ]

    forward = twin_forward(fit.twin, plate.s, kept.error)
    like = old.calibration.features
    forward = forward if correction is None else corrected(forward, correction)
    forward, bounds = _with_parameter_doubt(forward, fit, kept.bounds, plate.s, like, random)
    modal = replace(plate.modal(fit.twin), restraint_spread=old.force.twin.restraint_spread)
    old_correction = old.force.twin.shapes.values(modal.shapes.grid.nodes_mm)[:, None, -1:]
    modal.shapes.coefficients[..., -1:] = modal.shapes.grid.fit(old_correction).coefficients
    heavier = 2 * math.sqrt(max(fit.covariance[MASS, MASS] - kept.covariance[MASS, MASS], 0))
    force = replace(
        old.force, twin=modal, doubts=tuple(np.hypot(kept.force_doubts, heavier).tolist())
    )
    calibration = replace(
        old.calibration,
        twin=replace(kept, parameters=fit.twin.parameters, covariance=fit.covariance),
    )
    return replace(
        old, rig=rig, forward=forward, bounds=bounds, force=force, calibration=calibration
    ), errors_mm[sound]


def _possible_changes(plate: PlateTraining, sensors: int, new_specimen: bool) -> dict[str, Array]:
    """Each is a covariance to add to that of the parameters. The least change is first."""
    specimen = np.zeros_like(plate.spread)
    specimen[:SPECIMEN_SIZE, :SPECIMEN_SIZE] = (
        BATCH_SHARE**2 * plate.spread[:SPECIMEN_SIZE, :SPECIMEN_SIZE]
    )
    if new_specimen:
        return {
            "a specimen of the same batch": specimen,
            "a quite different specimen": specimen / BATCH_SHARE**2 * 2,
        }
    changes = {
        "the rig as it was": specimen / 1e4,
        "a change of the plate or its clamping": specimen,
    }
    knocked = (np.array(KNOCKED) * (1, 1, 1, 1e6 / plate.timing.sample_rate_hz)) ** 2
    every = np.zeros_like(specimen)
    for index, name in enumerate(plate.rig.sensor_names[:sensors]):
        own = np.zeros(len(specimen))
        own[SPECIMEN_SIZE + 4 * index :][:4] = knocked
        changes[f"a change of {name}"] = specimen / 1e4 + np.diag(own)
        every += np.diag(own) / 4
    return changes | {
        "changes of several sensors": specimen / 1e4 + every,
        "changes of the plate and the sensors": specimen + every,
    }


def _old_correction(old: Contents, before: Twin, s: Array, measured: Measured) -> Array:
    """What the refining model added, which stays. It is taken out of the blows for the fit."""
    assert old.forward and old.forward.signature and old.calibration and old.calibration.twin
    surface = old.forward.signature.transfer
    twin = Twin(old.rig, old.calibration.twin.parameters)

    def added(points_mm: Array) -> Array:
        more_sensors = ((0, 0), (0, len(before.rig.sensors) - len(old.rig.sensors)), (0, 0))
        return np.pad(surface.values(points_mm) - twin.transfer(s, points_mm), more_sensors)

    extra = added(measured.labels_mm)
    whole = before.transfer(s, measured.labels_mm) + extra
    assert measured.features.spectra is not None
    force = dot_along(whole, measured.features.spectra, axis=1) / dot_along(whole, whole, axis=1)
    measured.features.spectra -= extra * force[:, None]
    return added(plate_grid(before).nodes_mm)


def _with_parameter_doubt(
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
    area, rows = fit.twin.rig.area, random.integers(len(like), size=DRAWS)
    points_mm = random.uniform(area.low_mm, area.high_mm, (DRAWS, 2))
    draws = random.multivariate_normal(
        np.zeros(len(fit.free)), fit.covariance[np.ix_(fit.free, fit.free)], DRAWS
    )
    transfer = forward.signature.transfer.values(points_mm)
    size = size_of(transfer)
    unit = transfer / size
    misses = np.einsum("np,npck->nck", draws, fit.twin.derivatives(s, points_mm, fit.free)) / size
    misses -= unit * dot_along(unit, misses, axis=1)[:, None] / unit.shape[1]
    flat = misses.reshape(-1, len(s))
    error = forward.signature.error + 1.5 * flat.conj().T @ flat / len(flat)
    forward = replace(forward, signature=replace(forward.signature, error=error))

    blows = Features(
        np.ones(unit.shape[:2]),
        (unit + misses) * size_of(like.spectra[rows]),
        like.covariances[rows],
    )
    squares_mm2 = (Feedback(forward).polish(blows, points_mm).positions_mm - points_mm) ** 2
    centres_mm = cell_centres_mm(area, CELLS).reshape(-1, 2)
    near = nearness(centres_mm, points_mm, area)
    cells = tuple(np.array([base.cell(*centre_mm) for centre_mm in centres_mm]).T)
    floors_mm2 = base.floors_mm2[cells] + SAFETY * near @ squares_mm2 / near.sum(1, keepdims=True)
    shape = (CELLS, CELLS, -1)
    return forward, Bounds(
        area, base.levels_mm2, base.scales[cells].reshape(shape), floors_mm2.reshape(shape)
    )
