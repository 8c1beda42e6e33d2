"""Fits the twin to calibration blows, and with it where each tap really landed."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..arrays import Array
from ..features import Features
from ..rig import Rig
from ..signature import project, with_model_error
from ..twin import Twin
from .examples import sites_of, sum_by
from .signature_error import error_shape, learn_error

CHUNK = 256
TAP_SCATTERS_MM = (0.01, 0.3, 0.6, 1.2, 2.4, 4.8)


@dataclass
class TwinFit:
    twin: Twin
    spread: Array
    """The prior covariance of the parameters. Those with none are held."""
    centre: Array
    error: Array
    shifts_mm: Array
    """Per record, from its label to where it landed."""
    scatter_mm: tuple[float, float] = (0.01, 0.01)
    """Of each blow about its site, and of each site about its label."""
    movable: Literal["nothing", "blows", "sites"] = "blows"
    """What a poor twin misses looks like misplaced taps, so they are let go with care."""
    cost: float = np.inf
    by_site: Array | None = None
    """Each site's normal equations in the free parameters."""

    @property
    def miss(self) -> float:
        """The twin's relative error around its first mode."""
        return float(np.sqrt(self.error.diagonal().real[:6].mean()))

    @property
    def free(self) -> Array:
        return np.flatnonzero(self.spread.diagonal())

    @property
    def prior(self) -> Array:
        return np.linalg.inv(self.spread[np.ix_(self.free, self.free)])

    def step(self, gram: Array, damping: float = 0) -> Array:
        """The parameters that these normal equations and the prior point to."""
        parameters, prior = self.twin.parameters.copy(), self.prior
        slope = gram[:-1, -1] - prior @ (parameters - self.centre)[self.free]
        parameters[self.free] += np.linalg.solve(gram[:-1, :-1] + (1 + damping) * prior, slope)
        return parameters

    def surprise(self) -> float:
        """Twice the negative logarithm of how likely the blows are under this prior."""
        assert self.by_site is not None
        gram, prior = self.by_site.sum(0), self.prior
        offset = (self.twin.parameters - self.centre)[self.free]
        normal, slope = gram[:-1, :-1] + prior, gram[:-1, -1] - prior @ offset
        least = gram[-1, -1] + offset @ prior @ offset - slope @ np.linalg.solve(normal, slope)
        return float(least + np.linalg.slogdet(normal)[1] - np.linalg.slogdet(prior)[1])

    @property
    def covariance(self) -> Array:
        assert self.by_site is not None
        covariance = np.zeros_like(self.spread)
        normal = self.by_site.sum(0)[:-1, :-1] + self.prior
        covariance[np.ix_(self.free, self.free)] = np.linalg.inv(normal)
        return covariance


class TwinFitter:
    def __init__(
        self, rig: Rig, s: Array, features: Features, labels_mm: Array, forces: Array
    ) -> None:
        """`forces` is each record's measured force over s, or zeros."""
        assert features.spectra is not None and rig.plate is not None
        self.rig, self.s, self.features, self.labels_mm = rig, s, features, labels_mm
        self.sites_mm, self.site = sites_of(labels_mm)
        self._half_plate_mm = np.array(rig.plate.size_mm) / 2
        # A measured force is one more channel, whose transfer function is a constant.
        self._force_gain = np.zeros(len(features))
        known = np.abs(forces[:, 0]) > 0
        sizes = np.linalg.norm(features.spectra[known, :, 0], axis=1)
        self._force_gain[known] = sizes / np.abs(forces[known, 0])
        sensors = features.spectra * features.weights[:, :, None]
        facing = np.sign((sensors[:, :, 0].sum(1) * forces[:, 0].conj()).real.sum()) or 1
        self._spectra = np.concatenate(
            [sensors, (facing * self._force_gain[:, None] * forces)[:, None]], 1
        )
        self._trust = np.ones(len(features))

    def start(self, centre: Array, spread: Array, parameters: Array | None = None) -> TwinFit:
        twin = Twin(self.rig, centre.copy() if parameters is None else parameters)
        return TwinFit(twin, spread, centre, error_shape(self.s, 0.02, 0.03), 0 * self.labels_mm)

    def landed_mm(self, fit: TwinFit) -> Array:
        return (self.labels_mm + fit.shifts_mm).clip(-self._half_plate_mm, self._half_plate_mm)

    def settle(self, fit: TwinFit, rounds: int) -> TwinFit:
        """Fits, learns how well that went, and fits again with the weights that follow."""
        for _ in range(rounds):
            fit = self.descend(fit, 5)
            fit = self.with_scatter(fit)
            transfer = fit.twin.transfer(self.s, self.landed_mm(fit))
            fit = replace(fit, error=learn_error(self.s, self.features, transfer)[0])
        return self.descend(fit, 4)

    def with_scatter(self, fit: TwinFit) -> TwinFit:
        """Lets the taps move, as far as most of them ask for. One that asks alone is an outlier."""
        blow_mm, site_mm = self._likeliest_scatter(fit)
        fit = self.descend(replace(fit, scatter_mm=(blow_mm, site_mm)), 1)
        share = min(
            1.0, 1.3 * float(np.median(np.hypot(*fit.shifts_mm.T)) / np.hypot(blow_mm, site_mm))
        )
        return replace(fit, scatter_mm=(max(share * blow_mm, 0.01), max(share * site_mm, 0.01)))

    def descend(self, fit: TwinFit, steps: int) -> TwinFit:
        """Levenberg-Marquardt. The taps' positions are solved for within each step."""
        damping = 1.0
        for _ in range(steps):
            grams = self._grams(fit, fit.free)
            left = _eliminate(grams, 2, fit.scatter_mm[0] ** -2)[0][:, -1, -1]
            # A record that fits far worse than most is mislabelled or faulty.
            self._trust = np.minimum(4 * np.median(left) / (left + 1e-300), 1) ** 2
            by_site, _, _ = self._marginal(grams, fit.scatter_mm)
            fit = replace(
                fit, by_site=by_site, cost=by_site[:, -1, -1].sum() + self._prior_cost(fit)
            )
            better = None
            while better is None and damping < 1e7:
                better = self._try(fit, grams, fit.step(by_site.sum(0), damping))
                damping = damping / 10 if better else damping * 10 + 1
            if better is None:
                break
            fit, gained = better, fit.cost - better.cost
            if gained < 1 + 1e-3 * fit.cost and damping < 1:
                break
        return replace(fit, by_site=self._marginal(self._grams(fit, fit.free), fit.scatter_mm)[0])

    def _try(self, fit: TwinFit, grams: Array, parameters: Array) -> TwinFit | None:
        change = np.r_[(parameters - fit.twin.parameters)[fit.free], -1]
        _, blows, sites = self._marginal(grams, fit.scatter_mm)
        site_shifts = -(sites @ change)[self.site]
        both = np.column_stack([site_shifts, np.tile(change, (len(site_shifts), 1))])
        shifts_mm = (site_shifts - np.vecdot(blows, both[:, None])).clip(-15, 15)
        try:
            trial = replace(fit, twin=Twin(self.rig, parameters), shifts_mm=shifts_mm)
        except np.linalg.LinAlgError:
            return None
        by_site = self._marginal(self._grams(trial, np.zeros(0, int)), fit.scatter_mm)[0]
        trial.cost = by_site[:, -1, -1].sum() + self._prior_cost(trial)
        return trial if trial.cost < fit.cost else None

    def _prior_cost(self, fit: TwinFit) -> float:
        offset = (fit.twin.parameters - fit.centre)[fit.free]
        return float(offset @ fit.prior @ offset)

    def _grams(self, fit: TwinFit, wanted: Array) -> Array:
        """Per record, normal equations in its shift from the label and in the wanted parameters."""
        twin, places_mm, grams = fit.twin, self.landed_mm(fit), []
        changes = twin.changes(self.s, wanted)
        for start in range(0, len(places_mm), CHUNK):
            rows = np.arange(start, min(start + CHUNK, len(places_mm)))
            slopes = [
                twin.transfer(self.s, places_mm[rows], *orders)
                for orders in ((1, 0), (0, 1), (0, 0))
            ]
            middle = twin.at_points(changes, places_mm[rows])
            columns = np.concatenate([np.stack(slopes[:2], 1), middle, slopes[2][:, None]], 1)
            grams.append(self._project(fit, rows, columns))
        # The residual at the label is that at the landing point, plus the slopes times the shift.
        gram, shifts_mm = np.concatenate(grams), places_mm - self.labels_mm
        gram[:, -1] += np.einsum("ni,nij->nj", shifts_mm, gram[:, :2])
        gram[:, :, -1] += np.einsum("ni,nji->nj", shifts_mm, gram[:, :, :2])
        return gram

    def _project(self, fit: TwinFit, rows: Array, columns: Array) -> Array:
        assert self.features.covariances is not None
        columns = np.pad(
            columns * self.features.weights[rows, None, :, None], ((0, 0), (0, 0), (0, 1), (0, 0))
        )
        columns[:, -1, -1] = self._force_gain[rows, None]
        # Repeated blows share the model's error, so they do not average it away.
        repeats = np.bincount(self.site)[self.site[rows], None, None]
        spectra, covariances = self._spectra[rows], self.features.covariances[rows]
        total = with_model_error(
            covariances, spectra[:, :-1], columns[:, -1, :-1], fit.error * repeats
        )
        return project(spectra, np.linalg.inv(total), columns)

    def _marginal(
        self, grams: Array, scatter_mm: tuple[float, float]
    ) -> tuple[Array, Array, Array]:
        """Per site, the normal equations without the shifts; and how each shift follows."""
        by_blow, blows, _ = self._without_blows(grams, scatter_mm[0])
        by_site, sites, _ = _eliminate(by_blow, 2, scatter_mm[1] ** -2)
        return by_site, blows, sites

    def _without_blows(self, grams: Array, scatter_mm: float) -> tuple[Array, Array, float]:
        twice = np.r_[0, 1, np.arange(grams.shape[1])]  # The blow's shift and the site's act alike.
        doubled = (grams * self._trust[:, None, None])[:, twice][:, :, twice]
        left, follows, volume = _eliminate(doubled, 2, scatter_mm**-2)
        return sum_by(self.site, left, len(self.sites_mm)), follows, volume

    def _likeliest_scatter(self, fit: TwinFit) -> tuple[float, float]:
        grams, costs = self._grams(fit, fit.free), {}
        repeated = len(self.site) >= 1.5 * len(self.sites_mm) and fit.movable != "nothing"
        for blow_mm in TAP_SCATTERS_MM[: None if repeated else 1]:
            by_blow, _, blow_volume = self._without_blows(grams, blow_mm)
            for site_mm in TAP_SCATTERS_MM[: None if fit.movable == "sites" else 1]:
                by_site, _, site_volume = _eliminate(by_blow, 2, site_mm**-2)
                # Labels are right until shown wrong.
                doubt = 6 * (blow_mm > 0.1) + 6 * (site_mm > 0.1)
                costs[blow_mm, site_mm] = (
                    replace(fit, by_site=by_site).surprise() + blow_volume + site_volume + doubt
                )
        return min(costs, key=lambda scatter: costs[scatter])

    def left_out(self, fit: TwinFit) -> tuple[Array, Array]:
        """Each blow's error when its site is left out, to first order; and its misfit."""
        assert fit.by_site is not None
        grams, total = self._grams(fit, fit.free), fit.by_site.sum(0)
        steps = np.array([fit.step(total - own) - fit.twin.parameters for own in fit.by_site])
        changes = np.column_stack([-steps[:, fit.free], np.ones(len(steps))])[self.site]
        errors_mm = np.linalg.solve(grams[:, :2, :2], grams[:, :2, 2:] @ changes[:, :, None])
        costs = _eliminate(grams, 2, np.hypot(*fit.scatter_mm) ** -2)[0][:, -1, -1]
        return np.hypot(*errors_mm[:, :, 0].T), costs / (
            2 * len(self.s) * self.features.weights.shape[1]
        )


def _eliminate(grams: Array, count: int, precision: float) -> tuple[Array, Array, float]:
    """Solves for the first unknowns. Gives the rest, how they follow it, and their log volume."""
    own = grams[..., :count, :count] + precision * np.eye(count)
    follows = np.linalg.solve(own, grams[..., :count, count:])
    volume = float(np.sum(np.linalg.slogdet(own / (precision or 1))[1]))
    return grams[..., count:, count:] - grams[..., count:, :count] @ follows, follows, volume
