"""The steps of training that only a rig with a twin has."""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..deconvolution import ModalTwin
from ..errors import InputError
from ..features import FeatureReader, Recipe
from ..feedback import Feedback
from ..force import ForceModel
from ..forward import Forward
from ..motion import thin
from ..rig import Rig
from ..signature import Laplace
from ..stretching import RELIEVE_FROM, deconvolve, relieve
from ..timing import Timing
from ..twin import Twin, parameter_spread
from .examples import Example, Measured, measure
from .force_fit import HEAVY_STRETCHING, KnownBlows, drawn_force_model, modal_twin
from .hidden_features import explain_more
from .learning import Learned, learn_from_plausible, learn_twin
from .radial import spread_out
from .recipes import STRETCHING_DOUBTS
from .signature_error import error_shape, learn_error
from .simulated_plates import plausible_blows
from .twin_fit import TwinFit, TwinFitter
from .twin_forward import twin_forward
from .twin_report import describe_twin

PLAUSIBLE_PLATES, PLAUSIBLE_FITS = 50, 20
KNOWN_RESTRAINT_SPREAD = 0.03


class PlateTraining:
    def __init__(self, rig: Rig, timing: Timing, recipe: Recipe) -> None:
        assert recipe.s_rad_s is not None
        self.rig, self.timing, self.recipe, self.s = rig, timing, recipe, recipe.s_rad_s
        self.spread = parameter_spread(rig, timing.sample_rate_hz)
        self.drawing = Twin(rig, np.zeros(len(self.spread)))
        self.restraints: tuple[float, float] | None = None
        """Known once heavy blows have been measured."""

    def measure(
        self, examples: list[Example], twin: Twin | None = None, error: Array | None = None
    ) -> Measured:
        """With a twin, heavy blows have their stretching taken out, as they do in use."""
        measured = measure(self.rig, self.timing, self.recipe, examples)
        if twin and error is not None:
            self.relieve(measured, self.modal(twin), twin_forward(twin, self.s, error))
        return measured

    def relieve(self, measured: Measured, modal: ModalTwin, forward: Forward) -> None:
        reader = FeatureReader(self.rig, self.timing, self.recipe)
        feedback = Feedback(forward)
        found = []
        for analysis, place_mm in zip(measured.analyses, measured.labels_mm, strict=True):
            stretching = deconvolve(modal, analysis, np.r_[place_mm, 0]).stretching
            if stretching > RELIEVE_FROM:
                restraints = relieve(modal, reader, feedback, analysis, place_mm)[1]
                found += [restraints] if stretching > HEAVY_STRETCHING else []
        if len(found) >= 2 and self.restraints is None:
            sliding, even = np.median(found, axis=0).tolist()
            self.restraints = (sliding, even)

    def modal(self, twin: Twin) -> ModalTwin:
        modal = modal_twin(twin, self.timing)
        return (
            replace(modal, restraints=self.restraints, restraint_spread=KNOWN_RESTRAINT_SPREAD)
            if self.restraints
            else modal
        )

    def fitter(self, measured: Measured) -> TwinFitter:
        laplace = Laplace(self.s / self.timing.thinned.sample_rate_hz, self.recipe.length)
        forces = np.zeros((len(measured.examples), len(self.s)), complex)
        for row, example, analysis in zip(
            forces, measured.examples, measured.analyses, strict=True
        ):
            if (
                example.force_N is not None
                and analysis.motion
                and np.isfinite(example.force_N).all()
            ):
                force_N = example.force_N.astype(float)
                start = analysis.motion.start
                if np.ptp(force_N[start:]) > 20 * force_N[:start].std():
                    row[:] = laplace.transform(
                        thin(force_N[start:, None], self.timing.step)[:, 0] - force_N[:start].mean()
                    )
        return TwinFitter(self.rig, self.s, measured.features, measured.labels_mm, forces)

    def from_drawing(self, random: np.random.Generator) -> tuple[Learned, Measured]:
        examples = self._plausible(self.drawing, self.spread, PLAUSIBLE_PLATES, random)
        error = error_shape(self.s, 0.02, 0.03)
        simulated = self.measure(examples, self.drawing, error)
        forward = twin_forward(self.drawing, self.s, error)
        return learn_from_plausible(
            self.recipe, forward, simulated.features, simulated.labels_mm
        ), simulated

    def _plausible(
        self, twin: Twin, spread: Array, plates: int, random: np.random.Generator
    ) -> list[Example]:
        examples = plausible_blows(self.rig, self.timing, twin.parameters, spread, plates, random)
        if len(examples) < plates:
            raise InputError(
                "blows on this plate would hardly show above the sensors' noise; "
                "check its size and material"
            )
        return examples

    def calibrate(
        self, examples: list[Example], earlier: TwinFit | None
    ) -> tuple[Learned, Measured]:
        """`earlier` is a fit to nearly the same blows, to go on from."""
        if earlier is None:
            measured = self.measure(examples)
            fitter = self.fitter(measured)
            drawn = fitter.start(self.drawing.parameters, self.spread)
            firsts = np.unique(fitter.site, return_index=True)[1][spread_out(fitter.sites_mm, 40)]
            earlier = explain_more(
                fitter, self.fitter(measured.take(firsts)), drawn, fitter.settle(drawn, 2)
            )
            self._choose_stretching_doubt(examples, fitter.landed_mm(earlier), earlier)
        measured = self.measure(examples, earlier.twin, earlier.error)
        if self.restraints:
            measured = self.measure(examples, earlier.twin, earlier.error)
        fitter = self.fitter(measured)
        fit = fitter.settle(replace(earlier, shifts_mm=0 * measured.labels_mm), 1)
        learned = learn_twin(fitter, fit, self.recipe)
        learned.notes[:0] = describe_twin(fit.twin, fit.covariance, self.drawing, "the drawing")
        return learned, measured

    def _choose_stretching_doubt(
        self, examples: list[Example], landed_mm: Array, fit: TwinFit
    ) -> None:
        some, costs = slice(None, None, len(examples) // 100 + 1), {}
        transfer = fit.twin.transfer(self.s, landed_mm[some])
        for doubt in STRETCHING_DOUBTS:
            self.recipe = replace(self.recipe, stretching_doubt=doubt)
            features = self.measure(examples[some], fit.twin, fit.error).features
            costs[doubt] = learn_error(self.s, features, transfer)[1]
        self.recipe = replace(
            self.recipe, stretching_doubt=min(costs, key=lambda doubt: costs[doubt])
        )

    def _scale_doubt(self, fit: TwinFit) -> float:
        """The standard uncertainty of the plate's compliance, as a share."""
        middle_mm, s = (self.rig.area.low_mm + self.rig.area.high_mm)[None] / 2, self.s
        transfer = fit.twin.transfer(s, middle_mm)[0, :, 0]
        changes = fit.twin.derivatives(s, middle_mm, fit.free)[0, :, :, 0]
        slopes = (changes @ transfer.conj()).real / np.vdot(transfer, transfer).real
        return math.sqrt(slopes @ fit.covariance[np.ix_(fit.free, fit.free)] @ slopes)

    def drawn_force(
        self, learned: Learned, measured: Measured, random: np.random.Generator
    ) -> ForceModel:
        """The force model before any known force has had its say."""
        twin, error, unknowns = self.drawing, 0.0, learned.left_out.unknowns
        if fit := learned.twin:
            twin = fit.twin
            error = math.hypot(math.sqrt(fit.error[0, 0].real), self._scale_doubt(fit))
            measured = self.measure(
                self._plausible(twin, 0 * self.spread, PLAUSIBLE_FITS, random), twin, fit.error
            )
            unknowns = (
                Feedback(learned.forward).polish(measured.features, measured.labels_mm).unknowns
            )
        modal = self.modal(twin)
        return drawn_force_model(
            twin,
            modal,
            KnownBlows.among(measured, modal, unknowns, self.timing.sample_rate_hz),
            error,
        )
