"""Fits a twin to calibration blows, by Levenberg-Marquardt under a Gaussian prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter, is_

import numpy as np

from ...arrays import Array
from ...numerics.groups import folds_of, sites_of
from ...numerics.model_error import ModelError
from ...numerics.threads import map_in_threads
from ...signals.features import Features
from ...structures.twin import Twin
from ..signature_error import learn_error
from .equations import Equations, Reduced, Scatter
from .residuals import Records, Residuals

# From a guided tap to one aimed by hand.
TAP_SCATTERS_MM = (0.01, 0.3, 0.6, 1.2, 2.4, 4.8)
EXACT: Scatter = (TAP_SCATTERS_MM[0],) * 2
LONGEST_SHIFT_MM = 15
# Labels are right until shown wrong: a scatter must gain this much chi-square, odds of 20 to 1.
SCATTER_PENALTY = 6
REPEATED_FROM = 1.5  # Blows per site, to tell a blow's scatter from the model's error.
OUTLIER_FROM = 4  # Times the median chi-square: a record that is mislabelled or faulty.
CONVERGED_SHARE, MOST_DAMPING = 1e-3, 1e7
RECORDS_AT_ONCE = 20


@dataclass(frozen=True)
class Prior:
    centre: Array
    spread: Array
    """The covariance of the parameters. Those with none are held."""

    @cached_property
    def free(self) -> Array:
        return np.flatnonzero(self.spread.diagonal())

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.spread[np.ix_(self.free, self.free)])

    @cached_property
    def log_determinant(self) -> float:
        """Of the precision."""
        return float(np.linalg.slogdet(self.precision)[1])

    def pull(self, parameters: Array) -> Array:
        return self.precision @ (parameters - self.centre)[self.free]

    def cost(self, parameters: Array) -> float:
        return float((parameters - self.centre)[self.free] @ self.pull(parameters))


@dataclass(frozen=True)
class TwinFit:
    twin: Twin
    prior: Prior
    error: ModelError
    shifts_mm: Array
    """Per record, from its label to where it landed."""
    scatter_mm: Scatter = EXACT
    equations: Equations | None = None

    @cached_property
    def reduced(self) -> Reduced:
        assert self.equations
        return self.equations.reduced(self.scatter_mm)

    @cached_property
    def total(self) -> Array:
        assert self.equations
        return self.equations.total - self.reduced.taken_off()

    @property
    def cost(self) -> float:
        return float(self.total[-1, -1]) + self.prior.cost(self.twin.parameters)

    @property
    def relative_error(self) -> float:
        """The twin's, up to about its first mode."""
        twin, relative = self.twin, self.error.relative.diagonal(0, 1, 2).real[:, :6].mean()
        static = twin.transfer(np.array([twin.basis.first_rad_s / 4]), twin.rig.domain.grid(4))
        return float(np.sqrt(relative + self.error.static.mean() / np.mean(np.abs(static) ** 2)))

    def change(self, equations: Array, damping: float = 0) -> Array:
        """Of the free parameters, as these normal equations and the prior ask."""
        prior = self.prior
        normal = equations[:-1, :-1] + (1 + damping) * prior.precision
        return np.linalg.solve(normal, equations[-1, :-1] - prior.pull(self.twin.parameters))

    @cached_property
    def changes_without_each_fold(self) -> Array:
        """(folds, free parameters), to first order."""
        assert self.equations
        total, reduced, by_fold = self.total, self.reduced, self.equations.by_fold
        changes = map_in_threads(
            lambda fold: self.change(total - by_fold[fold] + reduced.taken_off(fold)),
            range(len(by_fold)),
        )
        return np.array(changes) - self.change(self.total)

    def changes_of_transfer(self, s: Array, points_mm: Array, changes: Array) -> Array:
        """(points, sensors, s), to first order, for a change of the free parameters at each."""

        def from_row(start: int) -> Array:
            rows = slice(start, start + RECORDS_AT_ONCE)
            derivatives = self.twin.derivatives(s, points_mm[rows], self.prior.free)
            flat = changes[rows, None] @ derivatives.reshape(*derivatives.shape[:2], -1)
            return flat.reshape(len(flat), -1, len(s))

        return np.concatenate(map_in_threads(from_row, range(0, len(changes), RECORDS_AT_ONCE)))

    def marginal_cost(self, prior: Prior | None = None) -> float:
        """Twice the negative logarithm of how likely the blows are, by Laplace's approximation.

        Another prior must free the same parameters.
        """
        prior, parameters = prior or self.prior, self.twin.parameters
        normal = self.total[:-1, :-1] + prior.precision
        gradient = self.total[-1, :-1] - prior.pull(parameters)
        gained = gradient @ np.linalg.solve(normal, gradient)
        least = self.total[-1, -1] + prior.cost(parameters) - gained
        volume = prior.log_determinant - np.linalg.slogdet(normal)[1]
        return float(least - volume) + self.reduced.log_volume

    @cached_property
    def covariance_root(self) -> Array:
        """(parameters, free parameters)."""
        root = np.zeros((len(self.prior.centre), len(self.prior.free)))
        normal = self.total[:-1, :-1] + self.prior.precision
        root[self.prior.free] = np.linalg.inv(np.linalg.cholesky((normal + normal.T) / 2)).T
        return root


class TwinFitter:
    def __init__(
        self, s: Array, features: Features, labels_mm: Array, forces: Array, kinds: Array
    ) -> None:
        """`forces` is each record's measured force over s, or zeros."""
        self.s, self.features, self.labels_mm, self.kinds = s, features, labels_mm, kinds
        self.sites_mm, self.site = sites_of(labels_mm)
        self.fold = np.argmax(folds_of(labels_mm), axis=0)
        self._records = Records(s, features, forces, np.bincount(self.site)[self.site])
        self._latest: TwinFit | None = None

    def landed_mm(self, fit: TwinFit) -> Array:
        return self.labels_mm + fit.shifts_mm

    def with_error(self, fit: TwinFit, left_out: bool = False) -> TwinFit:
        """Learns how wrong the twin is: at its own sites, or with each of them left out."""
        transfer = fit.twin.transfer(self.s, self.landed_mm(fit))
        if left_out:
            transfer = transfer + self.changes_when_left_out(fit, self.landed_mm(fit), self.fold)
        return replace(fit, error=learn_error(self.s, self.features, transfer, self.kinds)[0])

    def changes_when_left_out(self, fit: TwinFit, points_mm: Array, fold: Array) -> Array:
        """(points, sensors, s): of H at each point, if its fold had had no part in the fit."""
        return fit.changes_of_transfer(self.s, points_mm, fit.changes_without_each_fold[fold])

    def with_scatter(self, fit: TwinFit, of_sites: bool = False) -> TwinFit:
        """Lets the taps move, as far as most of them ask for. One that asks alone is an outlier.

        A poor twin looks like misplaced sites, so those stay unless the caller says.
        """
        repeated = len(self.site) >= REPEATED_FROM * len(self.sites_mm)
        rivals = [
            replace(fit, scatter_mm=(blow_mm, site_mm))
            for blow_mm in TAP_SCATTERS_MM[: None if repeated else 1]
            for site_mm in TAP_SCATTERS_MM[: None if of_sites else 1]
        ]
        fit = min(
            rivals,
            key=lambda rival: (
                rival.marginal_cost()
                + SCATTER_PENALTY * np.count_nonzero(np.subtract(rival.scatter_mm, EXACT))
            ),
        )
        shifts_mm = fit.reduced.shifts @ np.append(-fit.change(fit.total), 1)
        # The median of a distance in the plane is 1.18 standard deviations, less for an estimate.
        share = min(1.3 * float(np.median(np.hypot(*shifts_mm.T)) / np.hypot(*fit.scatter_mm)), 1)
        blow_mm, site_mm = np.maximum(np.multiply(share, fit.scatter_mm), EXACT).tolist()
        return replace(fit, scatter_mm=(blow_mm, site_mm))

    def descend(self, fit: TwinFit, steps: int) -> TwinFit:
        """The result has the normal equations at its own parameters."""
        if not self._is_linearised(fit):
            fit = self._linearised(fit, self._residuals(fit))
        damping = 1.0
        for _ in range(steps):
            while damping < MOST_DAMPING and not (found := self._try(fit, damping)):
                damping = damping * 10 + 1
            if not found:
                break
            is_done = fit.cost - found[0].cost < 1 + CONVERGED_SHARE * fit.cost and damping <= 1
            fit, damping = self._linearised(*found), damping / 10
            if is_done or damping > MOST_DAMPING / 10:
                break
        return fit

    def _try(self, fit: TwinFit, damping: float) -> tuple[TwinFit, Residuals] | None:
        assert fit.equations
        change, parameters = fit.change(fit.total, damping), fit.twin.parameters.copy()
        parameters[fit.prior.free] += change
        shifts_mm = fit.reduced.shifts @ np.append(-change, 1)
        trial = replace(
            fit,
            twin=replace(fit.twin, parameters=parameters),
            shifts_mm=shifts_mm.clip(-LONGEST_SHIFT_MM, LONGEST_SHIFT_MM),
        )
        try:
            residuals = self._residuals(trial)
            equations = self._equations(residuals, fit.equations.trust, np.zeros(0, int))
            trial = replace(trial, equations=equations)
            return (trial, residuals) if trial.cost < fit.cost else None
        except np.linalg.LinAlgError, OverflowError:
            return None

    def _residuals(self, fit: TwinFit) -> Residuals:
        return Residuals(self._records, fit.twin, fit.error, self.labels_mm, fit.shifts_mm)

    def _linearised(self, fit: TwinFit, residuals: Residuals) -> TwinFit:
        costs = residuals.costs(fit.scatter_mm[0])
        trust = np.minimum(OUTLIER_FROM * np.median(costs) / (costs + 1e-300), 1) ** 2
        fit.twin.changes_by_mode(self.s, fit.prior.free)  # Once, and not by each thread.
        equations = self._equations(residuals, trust, fit.prior.free)
        self._latest = replace(fit, equations=equations)
        return self._latest

    def _is_linearised(self, fit: TwinFit) -> bool:
        """Whether no more than the prior's size or the sites' scatter has changed since."""
        latest, parts = self._latest, attrgetter("twin", "error", "shifts_mm", "equations")
        return bool(
            latest
            and all(map(is_, parts(fit), parts(latest), strict=True))
            and fit.scatter_mm[0] == latest.scatter_mm[0]
            and np.array_equal(fit.prior.free, latest.prior.free)
        )

    def _equations(self, residuals: Residuals, trust: Array, wanted: Array) -> Equations:
        size, own = len(wanted) + 1, residuals.own * np.sqrt(trust)[:, None, None]
        of_shifts = np.zeros((len(trust), 2, size + 2))
        of_shifts[:, :, :2] = own[:, :2] @ own[:, :2].mT
        by_fold = np.zeros((self.fold.max() + 1, size, size))

        def of_rows(rows: Array) -> dict[int, Array]:
            columns = np.empty((size, len(rows), own.shape[2]))
            columns[-1] = own[rows, -1]
            if len(wanted):
                slopes = residuals.slopes(rows, wanted).swapaxes(0, 1)
                np.multiply(slopes, np.sqrt(trust[rows, None]), out=columns[:-1])
            of_shifts[rows, :, 2:] = own[rows, :2] @ columns.transpose(1, 2, 0)
            folds, starts = np.unique(self.fold[rows], return_index=True)
            parts = np.split(columns.reshape(size, -1), starts[1:] * own.shape[2], axis=1)
            return {fold: part @ part.T for fold, part in zip(folds.tolist(), parts, strict=True)}

        parts = -(-len(trust) // RECORDS_AT_ONCE) if len(wanted) else 1
        for sums in map_in_threads(of_rows, np.array_split(np.argsort(self.fold), parts)):
            for fold, equations in sums.items():
                by_fold[fold] += equations
        return Equations(of_shifts, by_fold, self.site, self.fold, trust)

    def left_out(self, fit: TwinFit) -> tuple[Array, Array]:
        """Each blow's error when its fold is left out, to first order; and its misfit."""
        assert fit.equations
        changes = fit.changes_without_each_fold[self.fold] + fit.change(fit.total)
        own, rest = np.split(fit.equations.of_shifts, [2], axis=2)
        pulls = np.vecdot(rest, np.column_stack([-changes, np.ones(len(changes))])[:, None])
        # A blow says nothing of the direction across a beam.
        blind = np.diag(fit.twin.rig.domain.size_mm**-2) * own.trace(0, 1, 2)[:, None, None]
        errors_mm = np.linalg.solve(own + blind, pulls[:, :, None])[:, :, 0]
        freedom = 2 * len(self.s) * self.features.weights.shape[1]
        return np.hypot(*errors_mm.T), self._residuals(fit).costs(
            np.hypot(*fit.scatter_mm)
        ) / freedom
