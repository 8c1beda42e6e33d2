"""The steps from a window, or a row of a table, to all that is published about it."""

import math
from dataclasses import replace

import numpy as np

from . import picks
from .analysis import Analysis
from .arrays import Array
from .deconvolution import Deconvolved
from .features import FeatureReader, Recipe, table_features
from .force import FORCE_QUANTITIES, Force, ForceModel, measured_force
from .lags import fit_lags
from .locator import Answer, Locator
from .model_file import Model
from .quantities import describe_motion, describe_peaks
from .rig import Rig
from .stretching import RELIEVE_FROM, deconvolve, relieve, sound_weights
from .timing import Timing
from .verdict import threshold_probabilities
from .window import Window

NO_TIMING = Timing(1e6, 0, 0, 0, 0)


class Analyser:
    def __init__(
        self, rig: Rig, timing: Timing | None, model: Model | None, recipe: Recipe | None = None
    ) -> None:
        """Rows of a table need no timing. Training gives a recipe before there is a model."""
        self.rig, self.timing, self.model = rig, timing or NO_TIMING, model
        self.reader = FeatureReader(
            rig, self.timing, model.contents.used_recipe if model else recipe or Recipe()
        )
        self.locator = Locator(model) if model else None

    def measure(self, window: Window) -> Analysis:
        """The part that needs no model."""
        motion = self.reader.motions.read(window)
        us_per_row = self.reader.us_per_row
        rows = picks.arrivals(motion)
        return Analysis(
            [row * us_per_row for row in rows],
            [math.nan if c in motion.unusable else peak for c, peak in enumerate(motion.peaks)],
            [row * us_per_row for row in motion.peak_rows],
            motion.flags,
            self.reader.read(motion, rows),
            motion,
        )

    def measure_row(self, arrivals_us: Array, peaks: Array | None) -> Analysis:
        unknown = [math.nan] * len(arrivals_us)
        features = table_features(
            self.reader.recipe, arrivals_us[None], None if peaks is None else peaks[None]
        )
        return Analysis(
            arrivals_us.tolist(),
            unknown if peaks is None else peaks.tolist(),
            unknown,
            [],
            features,
        )

    def analyse(self, window: Window) -> Analysis:
        # Garbage from a source overflows, and ends as a blow that fits nowhere.
        with np.errstate(all="ignore"):
            analysis, deconvolved = self.measure(window), None
            try:
                deconvolved = self._infer(analysis)
            except np.linalg.LinAlgError:
                analysis.answer = Answer(failed=["misfit"])
        if self.rig.load_cell:
            self._prefer_load_cell(analysis, window, deconvolved)
        return self._classified(analysis)

    def analyse_row(self, arrivals_us: Array, peaks: Array | None) -> Analysis:
        analysis = self.measure_row(arrivals_us, peaks)
        self._infer(analysis)
        return self._classified(analysis)

    def _infer(self, analysis: Analysis) -> Deconvolved | None:
        unusable, deconvolved = analysis.motion.unusable if analysis.motion else [], None
        if not (self.model and self.locator):
            analysis.answer.left_out = unusable
            return None
        contents = self.model.contents
        if contents.method != "feedback":
            inputs = analysis.direct_inputs(contents.method)
            analysis.answer = answer = self.locator.locate_directly(
                inputs, analysis.noise_to_signal
            )
            # These networks cannot do without a sensor, nor tell what a cut-off peak was.
            answer.left_out = unusable
            answer.failed += ["too_few_sensors"] * bool(unusable) + ["clipped"] * (
                "clipped" in analysis.flags
            )
        elif contents.force and self.locator.has_enough(analysis.features):
            deconvolved = self._locate_on_plate(analysis, contents.force)
        else:
            analysis.answer = self.locator.locate(analysis.features)
        if "gap" in analysis.flags:
            analysis.answer.failed.append("gap")
        if not analysis.located:
            return None
        if deconvolved:
            self.estimate_force(analysis, deconvolved)
            if analysis.force and "peak_force_N" not in analysis.force.estimates:
                analysis.flags.append("force_unresolved")
        if contents.quantities:
            self._run_small_networks(analysis)
        return deconvolved

    def _locate_on_plate(self, analysis: Analysis, force: ForceModel) -> Deconvolved:
        """The force comes first, since it tells whether the plate was stretched."""
        locator = self.locator
        assert locator and locator.feedback
        solution = locator.solve(analysis.features)
        deconvolved = deconvolve(force.twin, analysis, solution.unknowns[0])
        if heavy := deconvolved.stretching > RELIEVE_FROM:
            unknowns, _ = relieve(
                force.twin, self.reader, locator.feedback, analysis, solution.positions_mm[0]
            )
            solution = locator.feedback.polish(analysis.features, unknowns[None, :2])
        analysis.answer = answer = locator.locate(analysis.features, solution)
        if answer.position_mm and (
            heavy or answer.position_mm != tuple(solution.positions_mm[0].tolist())
        ):
            deconvolved = deconvolve(
                force.twin, analysis, np.array([*answer.position_mm, answer.log_stiffness])
            )
        if deconvolved.stretching > min(force.most_stretching, 2 * RELIEVE_FROM):
            analysis.flags.append("nonlinear")
        if analysis.located and not deconvolved.whole:
            analysis.flags.append("cut_short")
        return deconvolved

    def estimate_force(self, analysis: Analysis, deconvolved: Deconvolved) -> None:
        assert self.model and self.model.contents.force and analysis.motion
        scale, lost = self.model.contents.misfit, analysis.answer.left_out + analysis.motion.clipped
        if lost and np.count_nonzero(sound_weights(analysis) > 0.01) < 2:
            return
        widen = scale.widening((analysis.answer.misfit or 0) * scale.limit)
        widen *= (1 + len(lost) / 2) * (2 if "overlap" in analysis.flags else 1)
        analysis.force = self.model.contents.force.estimate(
            deconvolved, self.timing.sample_rate_hz, widen
        )

    def _prefer_load_cell(
        self, analysis: Analysis, window: Window, deconvolved: Deconvolved | None
    ) -> None:
        assert analysis.motion and self.rig.load_cell
        uncertainty, estimated = self.rig.load_cell.uncertainty_percent / 100, analysis.force
        force = measured_force(
            window.samples[:, -1], analysis.motion.start, self.timing.sample_rate_hz, uncertainty
        )
        if force is None:
            return
        if deconvolved and self.model and self.model.contents.force:
            self.model.contents.force.add_energy(force, deconvolved, uncertainty)
        elif estimated and "energy_J" in estimated.estimates:
            force.estimates["energy_J"] = estimated.estimates["energy_J"]
        analysis.force = force

    def descriptors(self, analysis: Analysis) -> Array:
        """What the small networks see."""
        assert self.model and analysis.answer.position_mm
        contents, motion = self.model.contents, analysis.motion
        if contents.method == "paper" and contents.timing:
            return analysis.direct_inputs("paper")[0]
        described = [*analysis.answer.position_mm, describe_peaks(analysis.peaks)]
        if contents.timing and motion:
            onset_row = analysis.first_arrival_us / self.reader.us_per_row
            described += describe_motion(
                motion, onset_row, min(contents.recipe.length, self.timing.thinned.window)
            )
        if contents.force:
            known = analysis.force.estimates if analysis.force else {}
            described += [
                math.log(known[name][0]) if name in known else math.nan for name in FORCE_QUANTITIES
            ]
        return np.array(described)

    def _run_small_networks(self, analysis: Analysis) -> None:
        assert self.model and self.model.contents.quantities
        networks = self.model.contents.quantities
        descriptors = self.descriptors(analysis)
        if not networks.covers(descriptors):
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
            times_us = (
                np.arange(
                    (analysis.motion.seen or analysis.motion.values.shape[1]) * self.timing.step
                )
                * 1e6
                / self.timing.sample_rate_hz
            )
            times_ms = (times_us - analysis.first_arrival_us) / 1e3
            knots_ms = networks.history_times_ms(len(history))
            analysis.force.force_N = np.interp(times_ms, knots_ms, history.clip(0), left=0, right=0)
        analysis.quantities.update(found)
        if self.rig.verdict and self.rig.verdict.classes == networks.classes:
            analysis.probabilities = classes.tolist()

    def _classified(self, analysis: Analysis) -> Analysis:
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
        return analysis

    def lags_samples(self, window: Window, channels: list[int]) -> Array | None:
        """How late these channels run, up to a third of a period. None if this blow cannot tell."""
        feedback = self.locator.feedback if self.locator else None
        if not (self.model and feedback and feedback.forward.signature and self.reader.laplace):
            return None
        unaligned = tuple(channel for channel in window.unaligned if channel not in channels)
        features = self.measure(replace(window, unaligned=unaligned)).features
        if not features.weights[0, channels].all() or np.count_nonzero(features.weights) <= len(
            channels
        ):
            return None
        most = self.timing.thinned.period / 3 or self.model.contents.recipe.length / 10
        lags, doubts, misfit = fit_lags(feedback, features, self.reader.laplace.s, channels, most)
        sure = misfit < self.model.contents.misfit.limit and doubts.max() < 0.3
        return lags * self.timing.step if sure else None
