"""From measured blows to a forward model, its errors at positions left out, and its bounds."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array
from ..bounds import Bounds
from ..features import Features, Recipe
from ..feedback import Solution
from ..forward import Forward
from ..model_file import Calibration, MisfitScale
from ..rig import Rig
from ..twin import contract
from .bounds_fit import Errors, coverage_of, fit_bounds, misfit_scale, noise_trials
from .examples import error_figures, folds_of, sites_of
from .radial import spread_out
from .twin_fit import TwinFit, TwinFitter
from .twin_forward import Refinement, corrected, plate_grid, size_of, twin_forward
from .validation import CLEARLY_BETTER, Choice, Validation

KEPT_BLOWS = 400


@dataclass
class Learned:
    forward: Forward
    features: Features
    labels_mm: Array
    left_out: Solution
    """Each blow as located by a model that saw no blow at its position."""
    notes: list[str] = field(default_factory=list)
    twin: TwinFit | None = None
    choice: Choice | None = None
    refined: bool = False
    from_label: Solution | None = None
    """The same as `left_out`, but polished from the label."""

    @property
    def errors_mm(self) -> Array:
        return np.hypot(*(self.left_out.positions_mm - self.labels_mm).T)

    def suspects(self) -> dict[int, str]:
        """Records that look mislabelled or faulty, and why."""
        errors_mm, misfits = self.errors_mm, self.left_out.misfits
        own_mm = np.sqrt(self.left_out.covariances.trace(axis1=1, axis2=2))
        usual_mm = np.quantile(errors_mm, 0.7)
        far = (
            (errors_mm > 6 * usual_mm)
            & (errors_mm > 6 * own_mm)
            & (errors_mm > 0.01 * self.forward.search.span_mm)
        )
        fitting = misfits < 3 * np.median(misfits)
        if self.from_label:  # A label that fits too is no wrong label: the blow has two answers.
            near = np.hypot(*(self.from_label.positions_mm - self.labels_mm).T) < 3 * usual_mm
            far &= ~(near & (self.from_label.misfits < 3 * np.median(misfits)))
        faulty = (misfits > 12 * max(np.median(misfits), 1)) & far
        found = dict.fromkeys(
            np.flatnonzero(faulty).tolist() if self.forward.signature else [], "fits no position"
        )
        for row in np.flatnonzero(far & fitting).tolist():
            found[row] = (
                "looks mislabelled: labelled ({:g}, {:g}) mm, found at ({:.1f}, {:.1f}) mm".format(
                    *self.labels_mm[row], *self.left_out.positions_mm[row]
                )
            )
        return found if len(found) <= max(len(errors_mm) // 4, 1) else {}

    def calibration(self) -> Calibration:
        """Keeps a few blows of each position: the clearest, or of picks an unbiased few."""
        sites_mm, site = sites_of(self.labels_mm)
        order = np.arange(len(site))
        if self.forward.signature:
            order = np.argsort(self.left_out.covariances.trace(axis1=1, axis2=2))
        each = 1 if self.twin else max(1, KEPT_BLOWS // len(sites_mm))
        rows = np.concatenate(
            [order[site[order] == index][:each] for index in spread_out(sites_mm, KEPT_BLOWS)]
        )
        return Calibration(self.labels_mm[rows], self.features.take(rows))

    def bounds(
        self, rig: Rig, random: np.random.Generator, trials: int = 2000
    ) -> tuple[Bounds, MisfitScale, dict[str, dict[str, float]]]:
        """Also gives the summary's `validation` and `budget`."""
        noise = noise_trials(self.forward, rig.area, self.features, random, trials)
        on_plate, misfits = self.features.scalars is None, self.left_out.misfits
        scale = misfit_scale(misfits, self.forward.signature is not None, on_plate)
        errors_mm = self.left_out.positions_mm - self.labels_mm
        if scale.widen_from < scale.high:  # Most regions will be widened, so that is allowed for.
            errors_mm = errors_mm / [[scale.widening(misfit)] for misfit in misfits]
        left_out = Errors(self.labels_mm, errors_mm, self.left_out.covariances)
        scatter_mm = float(np.hypot(*self.twin.scatter_mm)) if self.twin else 0.0
        growth = 0.5 if on_plate else 1.0
        bounds, budget = fit_bounds(
            rig.area, noise, left_out, sites_of(self.labels_mm)[0], scatter_mm, growth
        )
        figures = {
            "count": len(self.labels_mm),
            **error_figures(self.errors_mm),
            "coverage": coverage_of(bounds, left_out),
        }
        return bounds, scale, {"validation": figures, "budget": budget}


def learn_twin(fitter: TwinFitter, fit: TwinFit, recipe: Recipe) -> Learned:
    """Leaves positions out to first order, by taking their share out of the normal equations."""
    assert fit.by_site is not None
    s, features, labels_mm = fitter.s, fitter.features, fitter.labels_mm
    landed_mm, nodes_mm = fitter.landed_mm(fit), plate_grid(fit.twin).nodes_mm
    transfer = fit.twin.transfer(s, landed_mm)
    changes = fit.twin.changes(s, fit.free)
    refinement = Refinement(transfer, features, landed_mm, labels_mm)
    shapes, whole = refinement.shapes(), twin_forward(fit.twin, s, fit.error)
    refining = any(shape.variance for shape in shapes)
    settled = fit.step(fit.by_site.sum(0))
    at_nodes, at_blows = fit.twin.modes.shapes(nodes_mm), fit.twin.modes.shapes(landed_mm)
    size, plain, refined = size_of(fit.twin.transfer(s, nodes_mm)), [], []
    for mask in folds_of(labels_mm):
        step = fit.step(fit.by_site[np.unique(fitter.site[~mask])].sum(0)) - settled
        by_mode = np.tensordot(step[fit.free], changes, 1)
        change = contract(at_nodes, by_mode)
        plain.append((mask, corrected(whole, change)))
        if refining:
            others = (transfer + contract(at_blows, by_mode))[~mask]
            local = Refinement(others, features.take(~mask), landed_mm[~mask], labels_mm[~mask])
            refined.append((mask, corrected(whole, change + size * local.at(shapes, nodes_mm))))
    rivals = []
    for folds in (plain, refined)[: 1 + refining]:
        validation = Validation(recipe, features, landed_mm, folds)
        choice = validation.first_choice()
        rivals.append(
            Learned(
                choice.applied_to(folds[0][1]),
                features,
                labels_mm,
                validation.solve(choice),
                twin=fit,
                from_label=validation.solve(choice, from_label=True),
            )
        )
    errors_mm = [
        rival.errors_mm.clip(max=np.quantile(rival.errors_mm, 0.95)).mean() for rival in rivals
    ]
    refining = refining and errors_mm[1] < CLEARLY_BETTER * errors_mm[0]
    learned = rivals[int(refining)]
    assert learned.forward.signature
    forward = corrected(whole, size * refinement.at(shapes, nodes_mm)) if refining else whole
    learned.forward = Choice(learned.forward.signature.error, 1.0).applied_to(forward)
    learned.refined = refining
    if refining:
        learned.notes.append(
            f"The refining model lowers the error from {errors_mm[0]:.2f} to {errors_mm[1]:.2f} mm."
        )
    if (scatter_mm := float(np.hypot(*fit.scatter_mm))) > 0.1:
        learned.notes.append(
            f"The taps seem to lie about {scatter_mm:.1f} mm from their labels in each direction. "
            "The fit allows for that; the errors below are against the labels, so they include it."
        )
    return learned


def learn_from_plausible(
    recipe: Recipe, forward: Forward, features: Features, places_mm: Array
) -> Learned:
    """For a model of the drawing: the blows are simulated, on structures that differ from it."""
    validation = Validation(recipe, features, places_mm, [(np.ones(len(features), bool), forward)])
    choice = validation.first_choice()
    if forward.scalars:
        choice = replace(choice, noise=forward.scalars.noise)
    return Learned(choice.applied_to(forward), features, places_mm, validation.solve(choice))
