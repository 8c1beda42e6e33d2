"""The steps from a window, or a row of a table, to all that is published about it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched

import numpy as np

from .analysis import Analysis
from .arrays import Array
from .detection.force_trigger import BLIND
from .detection.timing import TABLE_TIMING, Timing
from .detection.window import Window
from .force.deconvolution import Deconvolved
from .force.estimates import FORCE_QUANTITIES, Force
from .force.impactor import UNSTATED, Impactor
from .force.judgement import (
    DROP_FROM_PERIODS,
    LEAST_PERIODS,
    agree,
    allowing_for_damage,
    is_long_enough,
    least_damaging_N,
    of_a_drop,
)
from .force.load_cell import read_cell
from .force.softening import KnownDamage
from .force.verdict import probabilities_of
from .inference import INFERENCES, Inference
from .location.answer import Answer
from .location.drift import DriftWatch
from .rig import Rig
from .signals.features import Features, Recipe
from .signals.measurement import FeatureReader, Measurement
from .signals.motion import Motion
from .storage.model_file import Model

ROWS_AT_ONCE = 256  # From here on, the overhead of a call is small beside its work.


class Analyser:
    def __init__(self, rig: Rig, timing: Timing | None, model: Model | None) -> None:
        """Rows of a table need no timing."""
        self.rig, self.timing, self.model = rig, timing or TABLE_TIMING, model
        self.heads = [sensor.is_displacement for sensor in rig.sensors]
        recipe = model.contents.used_recipe if model else Recipe()
        self.reader = FeatureReader(rig, self.timing, recipe)
        self.inference = INFERENCES[model.contents.kind](model, self.reader) if model else None
        thickness_mm = recipe.thickness_mm if model and model.contents.force else None
        self._damaging_N = least_damaging_N(rig, thickness_mm)

    def watch(self, advising: bool = True) -> DriftWatch | None:
        return self.inference.watch(advising) if self.inference else None

    def analyse(
        self,
        window: Window,
        watch: DriftWatch | None = None,
        impactor: Impactor = UNSTATED,
        known: KnownDamage | None = None,
    ) -> Analysis:
        """`watch` and `known` have seen the earlier blows of the series."""
        if BLIND in window.flags or not self.rig.sensors:
            return self._of_the_cell_alone(window, impactor)
        # Garbage from a source overflows, and ends as a blow that fits nowhere.
        with np.errstate(all="ignore"):
            analysis = Analysis(self.reader.measure(window), known=known, impactor=impactor)
            deconvolved = None
            try:
                deconvolved = self._infer(analysis)
            except np.linalg.LinAlgError:
                analysis.answer = Answer(failed=["misfit"])
            if watch and watch.distrusts(analysis.answer) and analysis.located:
                analysis.withdraw("recalibrate")
                deconvolved = None
            as_damaged = self._as_damaged(analysis, window)
            if as_damaged is None:
                self._settle_force(analysis, window, deconvolved)
        analysis = as_damaged or analysis
        if known:
            damage = analysis.force.damage if analysis.force else None
            known.note(analysis.answer, damage, analysis.fits_well)
        return self._classified(analysis)

    def _as_damaged(self, analysis: Analysis, window: Window) -> Analysis | None:
        """Where the blow's own damage explains a misfit, which would be blamed on a sensor."""
        if not (self.inference and analysis.solution):
            return None
        blow = replace(analysis.blow, flags=analysis.blow.flags.copy())
        trial = replace(analysis, blow=blow, softening=0, force=None)
        if analysis.known:
            trial.softening = analysis.known.softening
        if deconvolved := self.inference.if_damaged(trial, self._damaging_N):
            trial.solution = None
            self.inference.add_force(trial, deconvolved)
            self._settle_force(trial, window, deconvolved)
        return trial if trial.force and trial.force.damage else None

    def _of_the_cell_alone(self, window: Window, impactor: Impactor) -> Analysis:
        count, row = len(self.rig.sensors), window.trigger_at
        motion = Motion(row, np.zeros((count, 0)), window.noise, 0, flags=list(window.flags))
        unknown, features = [math.nan] * count, Features(np.zeros((1, count)))
        blow = Measurement(unknown, unknown, unknown, motion.flags, features, motion)
        analysis = Analysis(blow, impactor=impactor)
        with np.errstate(all="ignore"):
            self._settle_force(analysis, window, None)
        return self._classified(analysis)

    def analyse_row(
        self, arrivals_us: Array, peaks: Array | None, watch: DriftWatch | None = None
    ) -> Analysis:
        return next(self.analyse_rows([(arrivals_us, peaks)], watch))

    def analyse_rows(
        self, rows: Iterable[tuple[Array, Array | None]], watch: DriftWatch | None = None
    ) -> Iterator[Analysis]:
        """`watch` is asked just before each row is given, so it may have seen all earlier ones."""
        for some in batched(rows, ROWS_AT_ONCE, strict=False):
            analyses = [Analysis(self.reader.measure_row(*row)) for row in some]
            if self.inference:
                self.inference.locate_rows(analyses)
            for analysis in analyses:
                if self.inference and analysis.located:
                    self._run_small_networks(self.inference, analysis)
                if watch and watch.distrusts(analysis.answer) and analysis.located:
                    analysis.withdraw("recalibrate")
                yield self._classified(analysis)

    def _infer(self, analysis: Analysis) -> Deconvolved | None:
        if self.inference is None:
            analysis.answer.left_out = analysis.blow.motion.unusable if analysis.blow.motion else []
            return None
        deconvolved = self.inference.locate(analysis)
        if "gap" in analysis.blow.flags:
            analysis.answer.failed.append("gap")
        if not analysis.located:
            return None
        if deconvolved:
            self.inference.add_force(analysis, deconvolved)
        self._run_small_networks(self.inference, analysis)
        return deconvolved

    def _settle_force(
        self, analysis: Analysis, window: Window, deconvolved: Deconvolved | None
    ) -> None:
        """A sound load cell wins. A blow that may have done damage is fitted as a drop."""
        cell, rate_hz = self._read_cell(analysis, window), self.timing.sample_rate_hz
        plain, impactor = analysis.force, analysis.impactor
        if not (cell or deconvolved) or not self._may_damage(plain, deconvolved, cell, impactor):
            analysis.force = self._preferred(analysis, deconvolved, cell)
            if analysis.force and self._damaging_N < math.inf:
                analysis.force.examined = True
            return
        sensed, least_rows = None, LEAST_PERIODS * self.timing.period
        if self.inference and deconvolved:
            sensed = self.inference.sensed(analysis, deconvolved, len(window.samples))
        if is_long_enough(sensed, cell, least_rows):
            analysis.force, flags = of_a_drop(sensed, cell, impactor, rate_hz, analysis.fits_well)
            analysis.blow.flags += flags
            if plain and analysis.force and self._is_calibrated(analysis.force, impactor):
                analysis.force.estimates |= plain.estimates
        elif deconvolved and not sensed:  # Too many sensors are clipped.
            analysis.force = cell or (plain and allowing_for_damage(plain))
        else:
            analysis.force = self._preferred(analysis, deconvolved, cell)

    def _is_calibrated(self, fitted: Force, impactor: Impactor) -> bool:
        """Whether drops of known force speak for this one, so that the fit adds nothing to it."""
        model = self.model.contents.force if self.model else None
        is_plain = fitted.source == "estimated" and fitted.is_elastic and impactor == UNSTATED
        return bool(is_plain and model and model.has_tested_fixture)

    def _read_cell(self, analysis: Analysis, window: Window) -> Force | None:
        if not (settings := self.rig.load_cell):
            return None
        assert analysis.blow.motion
        readings_N, start = window.samples[:, len(self.rig.sensors)], analysis.blow.motion.start
        cell, flags = read_cell(readings_N, start, self.timing.sample_rate_hz, settings)
        analysis.blow.flags += flags
        return cell

    def _may_damage(
        self,
        plain: Force | None,
        deconvolved: Deconvolved | None,
        cell: Force | None,
        impactor: Impactor,
    ) -> bool:
        if impactor.speed_m_s or (cell and impactor.mass_kg) or not self.rig.sensors:
            return True
        if cell and cell.estimates["peak_force_N"][0] > self._damaging_N:
            return True
        estimates = plain.estimates if plain else {}
        if "peak_force_N" not in estimates or "contact_time_ms" not in estimates:
            return bool(deconvolved and deconvolved.force_N.max() > self._damaging_N)
        rows = estimates["contact_time_ms"][0] * self.timing.sample_rate_hz / 1e3
        is_long = bool(deconvolved and rows > DROP_FROM_PERIODS * self.timing.period)
        return is_long or estimates["peak_force_N"][0] > self._damaging_N

    def _preferred(
        self, analysis: Analysis, deconvolved: Deconvolved | None, cell: Force | None
    ) -> Force | None:
        estimated = analysis.force
        if cell is None or estimated is None:
            return cell or estimated
        if not agree(cell, estimated, "impulse_N_s"):
            if not analysis.fits_well:
                return cell
            analysis.blow.flags.append("load_cell_mismatch")
            return estimated
        if deconvolved and self.model and self.model.contents.force:
            self.model.contents.force.add_energy(cell, deconvolved, estimated.start)
        elif "energy_J" in estimated.estimates:
            cell.estimates["energy_J"] = estimated.estimates["energy_J"]
        return cell

    def _run_small_networks(self, inference: Inference, analysis: Analysis) -> None:
        networks, motion = inference.contents.quantities, analysis.blow.motion
        if networks is None or not networks.covers(descriptors := inference.descriptors(analysis)):
            return
        ports, inputs = ["quantities", "classes", "force_history"], descriptors[None]
        outputs = inference.model.run(ports, "descriptors", inputs.astype(np.float32))
        values, classes, history = (output[0] for output in outputs)
        found = {
            q.name: q.estimate(v) for q, v in zip(networks.columns, values.tolist(), strict=False)
        }
        if forces := {name: found.pop(name) for name in FORCE_QUANTITIES if name in found}:
            known = analysis.force or Force("estimated", {}, start=motion.start if motion else 0)
            analysis.force = replace(known, estimates=known.estimates | forces)
        if analysis.force and motion and networks.history_ms:
            rows = np.arange((motion.seen or motion.values.shape[1]) * self.timing.step)
            times_ms = (
                rows / self.timing.sample_rate_hz * 1e3 - analysis.blow.first_arrival_us / 1e3
            )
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
        if analysis.force and analysis.force.damage:
            analysis.blow.flags.append("damage")
        if analysis.softening:
            analysis.blow.flags.append("softened")
        verdict = self.rig.verdict
        if verdict and verdict.by != "class":
            analysis.probabilities = (
                probabilities_of(verdict, analysis.force) if analysis.force else None
            )
        return analysis

    def lags_samples(self, window: Window, channels: list[int]) -> Array | None:
        """How late these channels run, up to a third of a period. None if this blow cannot tell."""
        unaligned = tuple(channel for channel in window.unaligned if channel not in channels)
        features = self.reader.measure(replace(window, unaligned=unaligned)).features
        has_reference = np.count_nonzero(features.weights) > len(channels)
        if not (self.inference and has_reference and features.weights[0, channels].all()):
            return None
        lags = self.inference.lags_samples(features, channels)
        return None if lags is None else lags * self.timing.step
