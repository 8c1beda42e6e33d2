"""Training on a structure's modes."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...arrays import Array
from ...detection.timing import Timing
from ...errors import InputError
from ...force.deconvolution import Deconvolver
from ...force.stretching import RELIEVE_FROM, relieve
from ...location.feedback import Feedback
from ...location.forward import Forward
from ...numerics.groups import sites_of
from ...numerics.processes import in_processes
from ...numerics.projection import channel_power, plain_force
from ...numerics.radial import spread_out
from ...numerics.threads import beside, map_in_threads
from ...rig import Rig
from ...signals.features import Recipe
from ...signals.measurement import FeatureReader, Measurement
from ...signals.motion import thin
from ...signals.signature import MODAL_FREQUENCIES, noise_power
from ...storage.contents import Contents, FirstCalibration, FittedTwin
from ...structures.catalogue import structure_of
from ...structures.structure import ModeTable
from ...structures.twin import Twin
from ...uncertainty.region_fit import scale_of_signatures
from ..examples import Example, Measured, measure
from ..learning import Learned, Training
from ..signature_error import error_shape, learn_error
from .calibration import DRAWING_ERROR, fit_physics, fit_update, start
from .channels import LOW_BAND, channel_factors, roughly_fitted
from .fit import Prior, TwinFit, TwinFitter
from .force import HEAVY_STRETCHING, KnownBlows, calibrate_force, deconvolver_of, drawn_force_model
from .forward import cross_validated, twin_forward
from .plausible import plausible_blows
from .report import describe_fit

# Enough for a 95th percentile within about a tenth.
PLAUSIBLE_SPECIMENS, PLAUSIBLE_TIPS = 50, 20
KNOWN_RESTRAINT_SPREAD = 0.03
# From a fixture that holds the edges firmly in the plane, to one that lets them slide. Stretching
# distorts all channels together, so with too small a size strong blows leave their regions.
STRETCHING_ERRORS = (0.2, 0.1, 0.05, 0.0)
# From a converter with no filter, to one with a good filter.
ALIASING = (1.0, 0.4, 0.15, 0.05, 0.0)
# The update covers the modes up to this far past the signature's band, within these counts.
UPDATED_BEYOND, UPDATED_MODES = 1.4, (16, 32)
# Blows at one site share the model's error, so more of them would add time and little else.
MOST_FITTED = 160
MEASURED_FORCE_IN_SIGMAS = 20
BLOWS_PER_TASK = 40  # Each takes about a millisecond.
# How deep a usual tap is taken to be, in thicknesses, if nothing tells the sensors' gain.
UNKNOWN_DEPTH = 0.02
ASTRAY_FROM = 3  # Times the median error, which a normal one in the plane passes once in 500.
LEAST_TOLD_SCATTER_MM = 0.1  # The note gives tenths.
# Tolerances and soft edges move a first mode by less than this factor. A twin that is further off,
# and misses by ten times what a good one does, has the wrong modes to start from.
FAR_FROM_DRAWING, USELESS_IN_SPANS = 1.5, 0.03


class ModalTraining(Training):
    kind, least_sites, growth, kept_per_site = "modal", 3, 0.5, 1
    timing: Timing

    def __init__(self, twin: Twin, timing: Timing, recipe: Recipe) -> None:
        """`twin` is the structure as it is described."""
        super().__init__(twin.rig, timing, recipe)
        assert recipe.s_rad_s is not None
        self.described, self.s = twin, recipe.s_rad_s
        kinds = [sensor.type.name for sensor in twin.rig.sensors]
        self.kinds = np.unique(kinds, return_inverse=True)[1][: None if len(set(kinds)) > 1 else 1]
        self.restraints: tuple[float, float] | None = None
        """Known once heavy blows have been measured."""
        self.fit: TwinFit | None = None
        self._update_size, self._has_scale = 0.0, True
        self._deconvolver: tuple[Twin, Deconvolver] | None = None  # The latest one.

    @classmethod
    def of(cls, rig: Rig, timing: Timing, modes: ModeTable | None = None) -> Self:
        structure = structure_of(rig, table=modes)
        s = 2 * math.pi * timing.sample_rate_hz / timing.period * MODAL_FREQUENCIES
        basis = structure.basis(structure.nominal)
        elastic_rad_s = basis.natural_rad_s[basis.rigid :]
        in_band = np.searchsorted(elastic_rad_s, UPDATED_BEYOND * s.imag.max())
        count = min(int(np.clip(in_band, *UPDATED_MODES)), len(elastic_rad_s))
        twin, thinned = Twin.as_described(rig, structure, count), timing.thinned
        scales = None
        if not all(sensor.is_displacement for sensor in rig.sensors):
            scales = twin.gains[:, 0] / [sensor.type.gain for sensor in rig.sensors]
        # A long blow's window, or a floating structure's drift, goes on past the usual one.
        length = thinned.window + (9 if timing.floating else 3) * thinned.period
        stretching_error = STRETCHING_ERRORS[0] * structure.membrane_forms(basis).any()
        aliasing = 0.0 if scales is None else ALIASING[1]
        recipe = Recipe(
            s, timing.lead, length, (), stretching_error, structure.thickness_mm, scales, aliasing
        )
        return cls(twin, timing, recipe)

    def measure(self, examples: list[Example], fit: TwinFit | None = None) -> Measured:
        """With a fit, heavy blows have their stretching taken out, as they do in use."""
        if fit is None:
            return measure(self.rig, self.timing, self.recipe, examples)
        forward = twin_forward(fit.twin, self.s, fit.error)
        return self.relieved(examples, self.deconvolver(fit.twin), forward)

    def relieved(
        self, examples: list[Example], deconvolver: Deconvolver, forward: Forward
    ) -> Measured:
        if not deconvolver.membrane.any():
            return self.measure(examples)
        reader, feedback = FeatureReader(self.rig, self.timing, self.recipe), Feedback(forward)

        def with_restraints(example: Example) -> tuple[Measurement, Array | None]:
            assert example.window
            blow, place_mm = reader.measure(example.window), example.position_mm
            stretching = deconvolver.deconvolve(blow, np.append(place_mm, 0), []).stretching
            if not stretching > RELIEVE_FROM:
                return blow, None
            restraints = relieve(deconvolver, reader, feedback, blow, place_mm)[1]
            return blow, restraints if stretching > HEAVY_STRETCHING else None

        with in_processes(with_restraints, examples, BLOWS_PER_TASK) as results:
            pairs = list(results)
        found = [restraints for _, restraints in pairs if restraints is not None]
        if len(found) >= 2 and self.restraints is None:
            sliding, even = np.median(found, axis=0).tolist()
            self.restraints = (sliding, even)
        return Measured(examples, [blow for blow, _ in pairs])

    def deconvolver(self, twin: Twin) -> Deconvolver:
        if not (self._deconvolver and self._deconvolver[0] is twin):
            self._deconvolver = twin, deconvolver_of(twin, self.timing, len(self.kinds))
        deconvolver = self._deconvolver[1]
        if self.restraints is None:
            return deconvolver
        return replace(
            deconvolver, restraints=self.restraints, restraint_spread=KNOWN_RESTRAINT_SPREAD
        )

    def _forces(self, measured: Measured) -> Array:
        """Each record's measured force over s, as a push; or zeros."""
        laplace = FeatureReader(self.rig, self.timing, self.recipe).laplace
        forces = np.zeros((len(measured.examples), len(self.s)), complex)
        for row, example, blow in zip(forces, measured.examples, measured.blows, strict=True):
            assert laplace and blow.motion
            if example.force_N is not None and np.isfinite(example.force_N).all():
                quiet_N, force_N = np.split(example.force_N.astype(float), [blow.motion.start])
                if np.ptp(force_N) > MEASURED_FORCE_IN_SIGMAS * quiet_N.std():
                    thinned_N = thin(force_N[:, None], self.timing.step)[:, 0] - quiet_N.mean()
                    row[:] = laplace.transform(thinned_N)
        return forces

    def fitter(self, measured: Measured, twin: Twin) -> TwinFitter:
        features, labels_mm, forces = measured.features, measured.labels_mm, self._forces(measured)
        assert features.spectra is not None
        # Heads may look at either face.
        implied = plain_force(twin.transfer(self.s, labels_mm), features.spectra)[:, 0]
        facing = np.sign(np.vdot(forces[:, 0], implied).real) or 1
        return TwinFitter(self.s, features, labels_mm, facing * forces, self.kinds)

    def _clearest(self, measured: Measured) -> Array:
        """The rows to fit to: each site's clearest blow, then each one's next, and so on."""
        features, (sites_mm, site) = measured.features, sites_of(measured.labels_mm)
        assert features.spectra is not None and features.covariances is not None
        ratios = channel_power(features.spectra) / noise_power(features.covariances).mean(1)
        order, rank = np.argsort(-np.log1p(ratios).sum(1)), np.zeros(len(site))
        for index in range(len(sites_mm)):
            rank[order[site[order] == index]] = np.arange(np.count_nonzero(site == index))
        rank[~np.isin(site, spread_out(sites_mm, MOST_FITTED))] = np.inf
        return np.sort(np.argsort(rank, kind="stable")[:MOST_FITTED])

    def from_description(self, random: np.random.Generator) -> tuple[Learned, Measured]:
        if unknown := [each.name for each in self.rig.sensors if not each.type.has_known_gain]:
            raise InputError(
                f"only a calibration tells the gain of {', '.join(unknown)}; give a data set"
            )
        twin = self.described = self.described.with_remainder()
        prior = Prior(twin.parameters, twin.spread(self.timing.sample_rate_hz))
        examples = self._plausible(twin, prior, PLAUSIBLE_SPECIMENS, random)
        error = error_shape(self.s, *DRAWING_ERROR)
        simulated = self.measure(examples, TwinFit(twin, prior, error, np.zeros(0)))
        features, places_mm = simulated.features, simulated.labels_mm
        error = learn_error(self.s, features, twin.transfer(self.s, places_mm), self.kinds)[0]
        forward = twin_forward(twin, self.s, error)
        solution = Feedback(forward).search(features)[0]
        scale = scale_of_signatures(solution.misfits, is_chi_square=True)
        return Learned(forward, features, places_mm, solution, scale), simulated

    def _plausible(
        self, twin: Twin, prior: Prior | None, count: int, random: np.random.Generator
    ) -> list[Example]:
        return plausible_blows(twin, self.timing, self.recipe.scales, prior, count, random)

    def calibrate(self, examples: list[Example]) -> tuple[Learned, Measured]:
        rate_hz, fit = self.timing.sample_rate_hz, self.fit
        rows = self._clearest(measured := self.measure(examples))
        some = [examples[row] for row in rows]
        if fit is None:
            twin = self._with_channels_known(measured.take(rows))
            fitter = self.fitter(self.measure(some), twin)
            prior = Prior(self.described.parameters, twin.spread(rate_hz))
            fit = fit_physics(fitter, start(fitter, twin, prior), rate_hz)
            for name, sizes in (("stretching_error", STRETCHING_ERRORS), ("aliasing", ALIASING)):
                self._choose_error(name, sizes, some, fitter.landed_mm(fit), fit)
        else:
            fit = replace(fit, shifts_mm=np.zeros((len(some), 2)))
        before, measured = self.restraints, self.measure(examples, fit)
        if self.restraints != before:  # Heavy blows have just shown them.
            measured = self.measure(examples, fit)
        fitter = self.fitter(measured.take(rows), fit.twin)
        self.fit, self._update_size = fit, _ = fit_update(fitter, fit, rate_hz)
        # The structure keeps its fine modes, which `completed` will ask for.
        with beside(partial(fit.twin.structure.fine_basis, fit.twin.specimen)):
            learned = cross_validated(fitter, fit, measured, rows)
        self._refuse_if_unlike(fit.twin, learned)
        learned.notes[:0] = describe_fit(fit, self._update_size, self.described, "the drawing")
        if (scatter_mm := learned.label_scatter_mm) > LEAST_TOLD_SCATTER_MM:
            learned.notes.append(
                f"The taps seem to lie about {scatter_mm:.1f} mm from their labels in each "
                "direction. The fit allows for that; the errors below are against the labels, so "
                "they include it."
            )
        return learned, measured

    def _refuse_if_unlike(self, twin: Twin, learned: Learned) -> None:
        found_hz, drawn_hz = (
            each.basis.first_rad_s / 2 / math.pi for each in (twin, self.described)
        )
        error_mm = self.error_mm(learned.left_out.positions_mm, learned.labels_mm)
        is_far = max(found_hz / drawn_hz, drawn_hz / found_hz) > FAR_FROM_DRAWING
        if is_far and error_mm > USELESS_IN_SPANS * self.rig.domain.span_mm:
            raise InputError(
                f"the drawing is far from the part: its first mode is at {drawn_hz:.4g} Hz, and "
                f"the blows ring at about {found_hz:.4g} Hz. Check its thickness, material and "
                "edges, and the sample rate"
            )

    def _with_channels_known(self, measured: Measured) -> Twin:
        """Sets the recipe's scales, and gives the twin to start from."""
        whole = measured.take(np.flatnonzero(measured.features.weights.all(1)))
        if len(whole.examples) < len(measured.examples) / 2:
            return self.described
        spectra, labels_mm = whole.features.spectra, whole.labels_mm
        assert spectra is not None
        twin = roughly_fitted(self.described, self.s, spectra, labels_mm)
        factors = channel_factors(twin, self.s, spectra, labels_mm)
        if not any(sensor.type.has_known_gain for sensor in self.rig.sensors):
            factors *= self._common_gain(twin, whole, factors)
        if self.recipe.scales is not None:
            self.recipe = replace(self.recipe, scales=self.recipe.scales * factors)
        return twin

    def _common_gain(self, twin: Twin, measured: Measured, factors: Array) -> float:
        """Of sensors none of which has a known one: from the force, or roughly from the energy."""
        assert measured.features.spectra is not None
        transfer = twin.transfer(self.s[LOW_BAND], measured.labels_mm)
        spectra = measured.features.spectra[:, :, LOW_BAND] * factors[:, None]
        forces = np.abs(self._forces(measured)[:, 0])
        if forces.any():
            return float(
                np.median((forces / np.abs(plain_force(transfer, spectra)[:, 0]))[forces > 0])
            )
        peaks_mm = np.abs([blow.motion.peaks * factors for blow in measured.blows if blow.motion])
        energies_J = np.array([example.energy_J for example in measured.examples])
        self._has_scale = bool((energies_J > 0).any())
        expected_mm = np.full(len(peaks_mm), UNKNOWN_DEPTH * twin.structure.thickness_mm)
        if self._has_scale:
            own_mm_N = twin.basis.deflections(measured.labels_mm) ** 2 @ twin.basis.compliances
            expected_mm = np.sqrt(2e3 * energies_J / own_mm_N) * np.abs(transfer[:, :, 0]).max(1)
        return float(np.nanmedian(expected_mm / peaks_mm.max(1)))

    def _choose_error(
        self,
        name: str,
        sizes: tuple[float, ...],
        examples: list[Example],
        landed_mm: Array,
        fit: TwinFit,
    ) -> None:
        """Sets this entry of the recipe to its likeliest size, unless the rig cannot have it."""
        if not getattr(self.recipe, name):
            return
        some, by_size = slice(None, None, len(examples) // 50 + 1), []
        transfer = fit.twin.transfer(self.s, landed_mm[some])
        changes: list[dict[str, Any]] = [{name: size} for size in sizes]
        for change in changes:
            self.recipe = replace(self.recipe, **change)
            by_size.append(self.measure(examples[some], fit).features)
        costs = map_in_threads(
            lambda each: learn_error(self.s, each, transfer, self.kinds)[1], by_size
        )
        self.recipe = replace(self.recipe, **changes[np.argmin(costs)])

    def scale_deviation(self, twin: Twin, covariance_root: Array) -> float:
        """The standard uncertainty of the compliance that the sensors see, as a share."""
        s, points_mm, free = (
            self.s[:1],
            self.rig.domain.grid(3),
            np.flatnonzero(covariance_root.any(1)),
        )
        transfer = twin.transfer(s, points_mm)[:, None]
        slopes = plain_force(transfer, twin.derivatives(s, points_mm, free)).real.mean((0, 2))
        return float(np.linalg.norm(slopes @ covariance_root[free]))

    def _unless_astray(self, learned: Learned) -> Array:
        """Each blow's unknowns when left out. A far one gets its label, since in use the region
        widens the interval of such a blow's force, and not that of all others."""
        unknowns, errors_mm = learned.left_out.unknowns, np.hypot(*self.offsets_mm(learned).T)
        at_label = np.column_stack([learned.labels_mm, 0 * errors_mm])
        return np.where(errors_mm[:, None] > ASTRAY_FROM * np.median(errors_mm), at_label, unknowns)

    def completed(
        self, contents: Contents, learned: Learned, measured: Measured, random: np.random.Generator
    ) -> Contents:
        """With the force, and with what `refine` needs."""
        fit, rate_hz = self.fit, self.timing.sample_rate_hz
        twin = fit.twin if fit else self.described
        deconvolver = self.deconvolver(twin)
        known = KnownBlows.among(measured, deconvolver, self._unless_astray(learned), rate_hz)
        contents = replace(contents, modes=twin.structure.table)
        if fit is None:
            return replace(contents, force=drawn_force_model(twin, deconvolver, known, None))
        simulated = self.measure(self._plausible(twin, None, PLAUSIBLE_TIPS, random), fit)
        unknowns = (
            Feedback(learned.forward).polish(simulated.features, simulated.labels_mm).unknowns
        )
        deviation = self.scale_deviation(twin, fit.covariance_root)
        error = math.hypot(fit.relative_error, deviation) if self._has_scale else math.inf
        force = drawn_force_model(
            twin, deconvolver, KnownBlows.among(simulated, deconvolver, unknowns, rate_hz), error
        )
        force, contents.summary["force_error_percent"] = calibrate_force(force, known, deviation)
        assert contents.calibration and learned.forward.signature
        calibration = replace(
            contents.calibration,
            first=FirstCalibration(
                learned.forward.signature.error, contents.bounds, force.half_widths
            ),
            twin=fitted_twin(fit, self._update_size),
        )
        return replace(contents, force=force, calibration=calibration)


def fitted_twin(fit: TwinFit, update_size: float) -> FittedTwin:
    twin, root = fit.twin, fit.covariance_root.astype(np.float32)
    return FittedTwin(twin.parameters, root, twin.update, update_size, twin.remainder)
