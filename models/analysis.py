"""All that is worked out for one window or one row of a table."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from . import picks
from .arrays import Array
from .deconvolution import LinearForce
from .features import FeatureReader, Features, Recipe, classic_inputs, table_features
from .force import FORCE_QUANTITIES, Estimate, Force, incident_energy_J, measured_force
from .forward import signature_inputs
from .lags import fit_lags
from .locator import Answer, Locator
from .model_file import Model
from .motion import Motion
from .quantities import describe_motion, describe_row
from .rig import Rig
from .timing import Timing
from .verdict import threshold_probabilities
from .window import Window

# Stretching is worth a flag once it would add this share to the force between immovable edges.
NONLINEAR_FROM = 0.2
NO_TIMING = Timing(1e6, 0, 0, 0, 0)


@dataclass(slots=True)
class Analysis:
    arrivals_us: list[float]
    peaks: list[float]
    peak_times_us: list[float]
    flags: list[str]
    answer: Answer = field(default_factory=Answer)
    features: Features | None = None
    motion: Motion | None = None
    force: Force | None = None
    quantities: dict[str, Estimate | None] = field(default_factory=dict)
    probabilities: list[float] | None = None

    @classmethod
    def of_row(cls, arrivals_us: Array, peaks: Array | None) -> "Analysis":
        unknown = [math.nan] * len(arrivals_us)
        return cls(arrivals_us.tolist(), unknown if peaks is None else peaks.tolist(), unknown, [])

    @property
    def located(self) -> bool:
        return self.answer.position_mm is not None and not self.answer.failed


class Analyser:
    def __init__(
        self, rig: Rig, timing: Timing | None, model: Model | None, recipe: Recipe | None = None
    ) -> None:
        """Rows of a table need no timing. Training gives a recipe before there is a model."""
        self.rig, self.timing, self.model = rig, timing or NO_TIMING, model
        recipe = model.contents.recipe if model else recipe or Recipe()
        self.reader = FeatureReader(rig, self.timing, recipe)
        self.locator = Locator(model) if model else None

    def measure(self, window: Window) -> Analysis:
        """The part that needs no model."""
        motion, us_per_row = self.reader.motions.read(window), self.reader.us_per_row
        rows = picks.arrivals(motion)
        analysis = Analysis(
            [row * us_per_row for row in rows],
            [math.nan if c in motion.unusable else peak for c, peak in enumerate(motion.peaks)],
            [row * us_per_row for row in motion.peak_rows],
            motion.flags,
            motion=motion,
        )
        analysis.features = self.reader.read(motion, rows)
        return analysis

    def analyse(self, window: Window) -> Analysis:
        analysis = self.measure(window)
        motion = analysis.motion
        assert motion
        if self.model:
            self._locate(analysis)
            # Part of the blow is missing, or a second channel that should have shown it.
            analysis.answer.failed += [flag for flag in motion.flags if flag == "gap"]
        else:
            analysis.answer.left_out = motion.unusable
        linear = self.linear_force(analysis) if analysis.located else None
        if linear:
            self.estimate_force(analysis, linear)
        if analysis.located:
            self._run_small_networks(analysis, None)
        if cell := self.rig.load_cell:
            self._prefer_load_cell(analysis, window, cell.uncertainty_percent / 100, linear)
        self._classify(analysis)
        return analysis

    def analyse_row(self, arrivals_us: Array, peaks: Array | None) -> Analysis:
        assert self.model
        analysis = Analysis.of_row(arrivals_us, peaks)
        rows = (arrivals_us[None], None if peaks is None else peaks[None])
        analysis.features = table_features(self.model.contents.recipe, *rows)
        self._locate(analysis)
        if analysis.located:
            self._run_small_networks(analysis, peaks)
        self._classify(analysis)
        return analysis

    def _locate(self, analysis: Analysis) -> None:
        assert self.model and self.locator and analysis.features is not None
        method = self.model.contents.method
        if method == "feedback":
            analysis.answer = self.locator.locate(analysis.features)
            return
        inputs = direct_inputs(analysis, method)
        analysis.answer = self.locator.locate_directly(inputs, noise_to_signal(analysis))
        # These networks cannot do without a sensor, nor tell what a cut-off peak was.
        analysis.answer.left_out = analysis.motion.unusable if analysis.motion else []
        analysis.answer.failed += ["clipped"] if "clipped" in analysis.flags else []
        analysis.answer.failed += ["too_few_sensors"] if analysis.answer.left_out else []

    def linear_force(self, analysis: Analysis) -> LinearForce | None:
        model, motion, answer = (
            self.model and self.model.contents.force,
            analysis.motion,
            analysis.answer,
        )
        if not (model and motion and answer.position_mm and analysis.features is not None):
            return None
        weights = analysis.features.weights[0].copy()
        if answer.left_out or motion.clipped:
            weights[answer.left_out + motion.clipped] = 0
            if np.count_nonzero(weights) < 2:
                return None
        unknowns = np.array([*answer.position_mm, answer.log_stiffness])
        return model.twin.deconvolve(
            motion.values, float(motion.noise @ weights / weights.sum()), weights, unknowns
        )

    def estimate_force(self, analysis: Analysis, linear: LinearForce) -> None:
        assert self.model and self.model.contents.force and analysis.motion
        model, scale = self.model.contents.force, self.model.contents.misfit
        widen = max((analysis.answer.misfit or 0) * scale.limit / scale.high, 1)
        widen *= 1 + len(analysis.answer.left_out + analysis.motion.clipped) / 2
        widen *= 2 if "overlap" in analysis.flags else 1
        analysis.force = model.estimate(linear, self.timing.sample_rate_hz, widen)
        if analysis.force is None or linear.stretching > NONLINEAR_FROM:
            analysis.flags.append("nonlinear")

    def _prefer_load_cell(
        self, analysis: Analysis, window: Window, uncertainty: float, linear: LinearForce | None
    ) -> None:
        assert analysis.motion
        rate_hz, start = self.timing.sample_rate_hz, analysis.motion.start
        force = measured_force(window.samples[:, -1], start, rate_hz, uncertainty)
        if force is None or force.force_N is None:
            return
        if linear and self.model and (model := self.model.contents.force):
            force.deflection_mm = deflection_mm = linear.deflection_mm
            history_N = force.force_N[: len(deflection_mm)]
            energy_J = incident_energy_J(history_N, deflection_mm, model.law.indentation_m)
            half = model.doubts[-1] + uncertainty + linear.stretching / 10 + linear.unresolved
            force.estimates["energy_J"] = (energy_J, energy_J / (1 + half), energy_J * (1 + half))
        elif analysis.force and "energy_J" in analysis.force.estimates:
            force.estimates["energy_J"] = analysis.force.estimates["energy_J"]
        analysis.force = force

    def descriptors(self, analysis: Analysis, table_peaks: Array | None) -> Array:
        """What the small networks see."""
        assert self.model and analysis.answer.position_mm
        contents, motion = self.model.contents, analysis.motion
        if contents.method == "paper" and contents.timing:
            return direct_inputs(analysis, "paper")[0]
        if contents.timing is None or motion is None:
            peaks = np.array(analysis.peaks) if motion else table_peaks
            return np.array([*analysis.answer.position_mm, *describe_row(peaks)])
        onset_row = np.fmin.reduce(analysis.arrivals_us) / self.reader.us_per_row
        length = min(contents.recipe.length, self.timing.window)
        described = [*analysis.answer.position_mm, *describe_motion(motion, onset_row, length)]
        if contents.force:
            known = analysis.force.estimates if analysis.force else {}
            described += [math.log(known[n][0]) if known else math.nan for n in FORCE_QUANTITIES]
        return np.array(described)

    def _run_small_networks(self, analysis: Analysis, table_peaks: Array | None) -> None:
        if not (self.model and (networks := self.model.contents.quantities)):
            return
        descriptors = self.descriptors(analysis, table_peaks)
        if (
            "clipped" in analysis.flags
            and not self.model.contents.force
            or not networks.covers(descriptors)
        ):
            return
        ports = ["quantities", "classes", "force_history"]
        inputs = descriptors[None].astype(np.float32)
        values, classes, history = (out[0] for out in self.model.run(ports, "descriptors", inputs))
        found = {
            q.name: q.estimate(v) for q, v in zip(networks.columns, values.tolist(), strict=False)
        }
        if forces := {name: found.pop(name) for name in FORCE_QUANTITIES if name in found}:
            analysis.force = Force("estimated", forces)
        if analysis.force and analysis.motion and networks.history_ms:
            times_us = np.arange(analysis.motion.values.shape[1]) * self.reader.us_per_row
            times_ms = (times_us - np.fmin.reduce(analysis.arrivals_us)) / 1e3
            knots_ms = networks.history_times_ms(len(history))
            analysis.force.force_N = np.interp(times_ms, knots_ms, history.clip(0), left=0, right=0)
        analysis.quantities.update(found)
        if self.rig.verdict and self.rig.verdict.classes == networks.classes:
            analysis.probabilities = classes.tolist()

    def _classify(self, analysis: Analysis) -> None:
        if self.model and (networks := self.model.contents.quantities):
            for name in (*networks.untold, *(column.name for column in networks.columns)):
                if name not in FORCE_QUANTITIES:
                    analysis.quantities.setdefault(name, None)
        verdict = self.rig.verdict
        if verdict and verdict.by != "class":
            estimate = analysis.force.estimates.get(verdict.by) if analysis.force else None
            analysis.probabilities = (
                threshold_probabilities(verdict, estimate) if estimate else None
            )

    def lags_samples(self, window: Window, channels: list[int]) -> Array | None:
        """How late these channels run, up to a third of a period. None if this blow cannot tell."""
        feedback = self.locator.feedback if self.locator else None
        if not (self.model and feedback and feedback.forward.signature and self.reader.laplace):
            return None
        unaligned = tuple(c for c in window.unaligned if c not in channels)
        features = self.measure(replace(window, unaligned=unaligned)).features
        assert features is not None
        if not features.weights[0, channels].all() or np.count_nonzero(features.weights) <= len(
            channels
        ):
            return None
        most = self.timing.period / 3 or self.model.contents.recipe.length / 10
        lags, doubts, misfit = fit_lags(feedback, features, self.reader.laplace.s, channels, most)
        return lags if misfit < self.model.contents.misfit.limit and doubts.max() < 0.3 else None


def direct_inputs(analysis: Analysis, method: str) -> Array:
    """(1, inputs) of a published method's network."""
    features = analysis.features
    assert features is not None
    if method == "rbf" and features.spectra is not None and features.covariances is not None:
        return signature_inputs(features.spectra, features.covariances)
    arrivals_us = np.array([analysis.arrivals_us])
    if features.spectra is None and features.scalars is not None:
        # Of a table, only the arrivals. A missing pick is taken as a late one.
        arrivals_us = np.nan_to_num(arrivals_us, nan=np.fmax.reduce(arrivals_us, None))
        return (
            arrivals_us[:, 1:] - arrivals_us[:, :1]
            if method == "paper"
            else arrivals_us - np.median(arrivals_us)
        )
    peak_times_us = np.array([analysis.peak_times_us])
    # A channel that barely moved has no arrival, and its peak stands in.
    arrivals_us = np.where(np.isnan(arrivals_us), peak_times_us, arrivals_us)
    return classic_inputs(arrivals_us, np.array([analysis.peaks]), peak_times_us)


def noise_to_signal(analysis: Analysis) -> float:
    motion = analysis.motion
    return float(motion.noise.mean() / (np.abs(motion.peaks).mean() + 1e-300)) if motion else 1.0
