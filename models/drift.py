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
FAILED_BLOWS = 5
BLAMED_SHARE = 0.6
# What is not worth a recalibration, for one sensor: a move in x and y in mm, a gain, and a lag
# in samples, or on a twin in periods.
WAVE_TOLERANCES = (0.8, 0.8, 0.1, 2.0)
TWIN_TOLERANCES = (0.8, 0.8, 0.02, 0.004)
# A single blow's chi-square must also fall by this much on average.
LEAST_GAIN_PER_BLOW = 3.0
# And without a twin by this share, since such a model's own error can resemble a small change.
LEAST_SHARE_PER_BLOW = 0.25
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
        forward, force = self._contents.forward, self._contents.force
        self._signature = forward.signature if forward else None
        self._tolerances = np.array(TWIN_TOLERANCES if force else WAVE_TOLERANCES)
        self._tolerances[3] *= force.twin.period if force else 1
        self._changed: dict[str, str | None] | None = None
        self._failed: deque[bool] = deque(maxlen=REMEMBERED_BLOWS)

    @property
    def advice(self) -> dict[str, str | None] | None:
        """Why to recalibrate, and the likely sensor."""
        advice = self._changed or self._blamed_sensor()
        # Another impactor may raise the misfit a little, with no fault and no sensor to blame.
        if not advice and (self._distrusted or sum(self._failed) >= FAILED_BLOWS):
            return {"sensor": None, "reason": "the model keeps fitting the blows poorly"}
        return advice

    def judge(self, analysis: Analysis) -> None:
        """Before a blow is published. Only a twin needs no help from earlier blows."""
        if self._contents.force:
            return
        doubted = self._distrusted
        if self._signature:
            self._failed.append("misfit" in analysis.answer.failed)
            named = self._changed or self._blamed_sensor()
            names = self._contents.rig.sensor_names
            left_out = [names[channel] for channel in analysis.answer.left_out]
            relies_on_it = named is not None and named["sensor"] not in left_out
            doubted = relies_on_it or sum(self._failed) >= FAILED_BLOWS
        if doubted and analysis.located:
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
            if self._signature and answer.misfit < 2 and self._cells.count(cell) < MOST_PER_CELL:
                self._cells.append(cell)
                self._equations.append(self._sensor_equations(analysis))
                self._changed = self._changed_sensor()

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
        return None

    def _sensor_equations(self, analysis: Analysis) -> Array:
        """(sensors, 5, 5): normal equations in each sensor's move, gain and lag, on its own."""
        contents, features, answer = self._contents, analysis.features, analysis.answer
        signature, s = self._signature, contents.recipe.s_rad_s
        assert signature and s is not None and contents.timing and answer.position_mm
        assert features.spectra is not None and features.covariances is not None
        count, weights = signature.transfer.unknowns, features.weights[:, :, None]
        unknowns = np.array([*answer.position_mm, answer.log_stiffness])[:count]
        rows = signature.transfer.at(unknowns[None]) * weights
        s = s / contents.timing.thinned.sample_rate_hz
        transfer, sensors = rows[0, -1], len(weights[0])
        own = np.array([0 * transfer, 0 * transfer, transfer, -transfer * s])
        if contents.force:  # Without a twin, a move shows as a lag.
            own[:2] = contents.force.twin.sensor_slopes(unknowns, s) * weights
        columns = (np.eye(sensors)[:, None, :, None] * own).reshape(1, -1, sensors, len(s))
        spectra = features.spectra * weights
        precision = np.linalg.inv(
            with_model_error(features.covariances, spectra, rows[:, -1], signature.error)
        )
        gram = project(
            spectra, precision, np.concatenate([rows[:, :-1], columns, rows[:, -1:]], axis=1)
        )[0]
        blow, rest = slice(count), slice(count, None)
        absorbed = np.linalg.solve(gram[blow, blow] + 1e-6 * np.eye(count), gram[blow, rest])
        gram = gram[rest, rest] - gram[rest, blow] @ absorbed
        index = np.column_stack([np.arange(4 * sensors).reshape(-1, 4), np.full(sensors, -1)])
        return gram[index[:, :, None], index[:, None]]

    def _changed_sensor(self) -> dict[str, str | None] | None:
        if len(self._equations) < RAISED_BLOWS:
            return None
        equations, tolerances = np.array(self._equations), self._tolerances
        total, prior = equations.sum(0), np.diag((5 * tolerances) ** -2)
        changes = np.linalg.solve(total[:, :4, :4] + prior, total[:, :4, 4:])[:, :, 0]
        # Each blow's own gain from the common change. The median asks that most of them agree.
        gains = np.vecdot(
            changes,
            2 * equations[:, :, 4, :4] - np.vecdot(equations[:, :, :4, :4], changes[:, None]),
        )
        sensor = int(gains.sum(0).argmax())
        sizes = np.abs(changes[sensor] / tolerances)
        share = 0 if self._contents.force else LEAST_SHARE_PER_BLOW
        needed = np.maximum(share * equations[:, sensor, 4, 4], LEAST_GAIN_PER_BLOW)
        if np.median(gains[:, sensor] - needed) < 0 or np.linalg.norm(sizes) < 1:
            return None
        assert self._contents.timing
        dx_mm, dy_mm, gain, lag = changes[sensor].tolist()
        lag_us = lag / self._contents.timing.thinned.sample_rate_hz * 1e6
        causes = (
            f"to have moved by about {math.hypot(dx_mm, dy_mm):.0f} mm",
            f"to read about {abs(gain):.0%} {'high' if gain > 0 else 'low'}",
            f"to run about {float(f'{abs(lag_us):.2g}'):g} µs {'late' if lag > 0 else 'early'}",
        )
        cause = causes[int(np.argmax([np.hypot(*sizes[:2]), *sizes[2:]]))]
        name = self._contents.rig.sensor_names[sensor]
        return {"sensor": name, "reason": f"{name} seems {cause}"}
