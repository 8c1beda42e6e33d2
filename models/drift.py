"""Notices a fault too small for one blow to show: the same small misfit, blow after blow."""

import math
from collections import deque

import numpy as np

from .analysis import Analysis
from .arrays import Array
from .locator import Locator
from .signature import project, with_model_error

REMEMBERED_BLOWS = 16
RAISED_BLOWS = 9
BLAMED_SHARE = 0.6
# What is not worth a recalibration, for one sensor: a move in x and y in mm, a gain, and a lag
# in periods. A single blow's chi-square must also fall by this much on average.
TOLERANCES = np.array([0.8, 0.8, 0.02, 0.004])
LEAST_GAIN_PER_BLOW = 3.0
MOST_PER_CELL = 3
# Picks of the wrong sensors often fit somewhere, so the evidence against the model is added up.
EVIDENCE_OF_FAILED, EVIDENCE_OF_RAISED, EVIDENCE_OF_SOUND = 1.0, 0.3, -0.25
ENOUGH_EVIDENCE, MOST_EVIDENCE = 5.0, 12.0


class DriftWatch:
    def __init__(self, locator: Locator) -> None:
        self._locator, self._contents = locator, locator.model.contents
        # Per blow: None if it fitted well, else the sensor that it blames, or -1.
        self._blamed: deque[int | None] = deque(maxlen=REMEMBERED_BLOWS)
        self._equations: deque[Array] = deque(maxlen=REMEMBERED_BLOWS)
        self._cells: deque[tuple[int, int]] = deque(maxlen=REMEMBERED_BLOWS)
        self._evidence, self._distrusted = 0.0, False
        self.advice: dict[str, str | None] | None = None

    def judge(self, analysis: Analysis) -> None:
        """Before a blow is published. A signature needs no help from earlier blows."""
        forward = self._contents.forward
        if self._distrusted and analysis.located and not (forward and forward.signature):
            analysis.answer.failed.append("recalibrate")
            analysis.force, analysis.probabilities = None, None
            analysis.quantities = dict.fromkeys(analysis.quantities)

    def weigh(self, analysis: Analysis) -> bool:
        """Adds a blow's misfit to the evidence. Gives whether it was raised."""
        misfit, scale = analysis.answer.misfit or 0, self._contents.misfit
        raised = misfit * scale.limit > scale.high
        evidence = (
            EVIDENCE_OF_FAILED
            if misfit > 1
            else EVIDENCE_OF_RAISED
            if raised
            else EVIDENCE_OF_SOUND
        )
        self._evidence = min(max(self._evidence + evidence, 0), MOST_EVIDENCE)
        self._distrusted = self._evidence >= ENOUGH_EVIDENCE / (2 if self._distrusted else 1)
        return raised

    def note(self, analysis: Analysis) -> None:
        """Weighs a blow, and looks for the sensor at fault."""
        answer = analysis.answer
        if (
            answer.misfit is None
            or answer.position_mm is None
            or not {"clipped", "gap", "nonlinear"}.isdisjoint(analysis.flags)
        ):
            return
        raised = self.weigh(analysis)
        if answer.left_out and self._contents.timing:
            self._blamed.append(answer.left_out[0])
        elif not self._contents.summary["records"]:
            self._blamed.append(None)  # Every rig differs a little from its drawing.
        else:
            self._blamed.append(self._blame(analysis) if raised else None)
            cell = self._contents.bounds.cell(*answer.position_mm)
            # Blows at one place share the model's error there, which would pass for a change.
            if (
                self._contents.force
                and answer.misfit < 2
                and self._cells.count(cell) < MOST_PER_CELL
            ):
                self._cells.append(cell)
                self._equations.append(self._sensor_equations(analysis))
        self.advice = self._changed_sensor() or self._blamed_sensor()

    def _blame(self, analysis: Analysis) -> int:
        """The sensor without which most of the excess is gone, or -1."""
        feedback, scale, answer = self._locator.feedback, self._contents.misfit, analysis.answer
        if feedback is None or np.count_nonzero(analysis.features.weights) <= 3:
            return -1
        sensors, trials = self._locator.without_each_sensor(analysis.features)
        misfits = feedback.polish(trials, np.array([answer.position_mm])).misfits
        excess = (answer.misfit or 0) * scale.limit - scale.typical
        return int(sensors[misfits.argmin()]) if misfits.min() - scale.typical < excess / 2 else -1

    def _blamed_sensor(self) -> dict[str, str | None] | None:
        raised = [blamed for blamed in self._blamed if blamed is not None]
        likeliest = max(set(raised), key=raised.count, default=-1)
        if (
            len(raised) >= RAISED_BLOWS
            and likeliest >= 0
            and raised.count(likeliest) >= BLAMED_SHARE * len(raised)
        ):
            name = self._contents.rig.sensor_names[likeliest]
            counted = f"{raised.count(likeliest)} of the last {len(self._blamed)} blows"
            return {"sensor": name, "reason": f"{name} disagrees with the others in {counted}"}
        # Another impactor may raise the misfit a little, with no fault and no sensor to blame.
        return (
            {"sensor": None, "reason": "the model keeps fitting the blows poorly"}
            if self._distrusted
            else None
        )

    def _sensor_equations(self, analysis: Analysis) -> Array:
        """(sensors, 5, 5): normal equations in each sensor's move, gain and lag, on its own."""
        contents, features, answer = self._contents, analysis.features, analysis.answer
        assert contents.forward and contents.force and contents.timing and answer.position_mm
        signature, twin, s = (
            contents.forward.signature,
            contents.force.twin,
            contents.recipe.s_rad_s,
        )
        assert (
            signature
            and s is not None
            and features.spectra is not None
            and features.covariances is not None
        )
        unknowns, weights = (
            np.array([[*answer.position_mm, answer.log_stiffness]]),
            features.weights[:, :, None],
        )
        rows, s = (
            signature.transfer.at(unknowns) * weights,
            s / contents.timing.thinned.sample_rate_hz,
        )
        transfer, sensors = rows[0, -1], len(weights[0])
        own = np.concatenate(
            [twin.sensor_slopes(unknowns[0], s) * weights, [transfer, -transfer * s * twin.period]]
        )
        columns = (np.eye(sensors)[:, None, :, None] * own).reshape(1, -1, sensors, len(s))
        spectra = features.spectra * weights
        precision = np.linalg.inv(
            with_model_error(features.covariances, spectra, rows[:, -1], signature.error)
        )
        gram = project(
            spectra, precision, np.concatenate([rows[:, :-1], columns, rows[:, -1:]], axis=1)
        )[0]
        gram = gram[3:, 3:] - gram[3:, :3] @ np.linalg.solve(
            gram[:3, :3] + 1e-6 * np.eye(3), gram[:3, 3:]
        )
        index = np.column_stack([np.arange(4 * sensors).reshape(-1, 4), np.full(sensors, -1)])
        return gram[index[:, :, None], index[:, None]]

    def _changed_sensor(self) -> dict[str, str | None] | None:
        if len(self._equations) < RAISED_BLOWS:
            return None
        equations = np.array(self._equations)
        total = equations.sum(0)
        changes = np.linalg.solve(
            total[:, :4, :4] + np.diag((5 * TOLERANCES) ** -2), total[:, :4, 4:]
        )[:, :, 0]
        # Each blow's own gain from the common change. The median asks that most of them agree.
        gains = np.vecdot(
            changes,
            2 * equations[:, :, 4, :4] - np.vecdot(equations[:, :, :4, :4], changes[:, None]),
        )
        sensor = int(gains.sum(0).argmax())
        if (
            np.median(gains[:, sensor]) < LEAST_GAIN_PER_BLOW
            or np.linalg.norm(changes[sensor] / TOLERANCES) < 1
        ):
            return None
        assert self._contents.timing
        (dx_mm, dy_mm, gain, lag), name = (
            changes[sensor].tolist(),
            self._contents.rig.sensor_names[sensor],
        )
        lag_us = lag * self._contents.timing.period / self._contents.timing.sample_rate_hz * 1e6
        sizes = {
            f"to have moved by about {math.hypot(dx_mm, dy_mm):.0f} mm": math.hypot(dx_mm, dy_mm)
            / TOLERANCES[0],
            f"to read about {abs(gain):.0%} {'high' if gain > 0 else 'low'}": abs(gain)
            / TOLERANCES[2],
            f"to run about {abs(lag_us):.0f} µs {'late' if lag > 0 else 'early'}": abs(lag)
            / TOLERANCES[3],
        }
        return {
            "sensor": name,
            "reason": f"{name} seems {max(sizes, key=lambda words: sizes[words])}",
        }
