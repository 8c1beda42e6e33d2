"""Puts an analysis into the fields of a message."""

import math
from typing import cast

from ..models.analyser import Analyser
from ..models.analysis import Analysis
from ..models.force import FORCE_QUANTITIES
from ..models.verdict import best_action
from ..models.window import Window
from .finding import Finding, ForceIntervals


def finding_of(analyser: Analyser, analysis: Analysis, window: Window | None) -> Finding:
    """`window` is None for a row of a table."""
    rig, answer, force = analyser.rig, analysis.answer, analysis.force
    first_us = analysis.first_arrival_us
    readings = zip(
        rig.sensors, analysis.arrivals_us, analysis.peak_times_us, analysis.peaks, strict=True
    )
    flags = list(
        dict.fromkeys(analysis.flags + answer.failed + ["bad_sensor"] * bool(answer.left_out))
    )
    finding: Finding = {
        "rig": rig.name,
        "model": analyser.model.hash if analyser.model else None,
        "samples": [window.first, window.last] if window else None,
        "onset_sample": None,
        "status": "located"
        if analysis.located
        else "suspect"
        if answer.position_mm
        else "unlocated",
        "flags": flags,
        "bad_sensors": [rig.sensors[channel].name for channel in answer.left_out],
        "x_mm": None,
        "y_mm": None,
        "region95": None,
        "misfit": None if answer.misfit is None else _rounded(answer.misfit, 3),
        "sensors": {
            sensor.name: {
                "delay_us": _rounded(arrival_us - first_us, 3),
                "peak_time_us": None if math.isnan(arrival_us) else _rounded(peak_us - first_us, 3),
                "peak": _rounded(peak, 9),
            }
            for sensor, arrival_us, peak_us, peak in readings
        },
        "peak_force_N": None,
        "contact_time_ms": None,
        "impulse_N_s": None,
        "energy_J": None,
        "intervals95": None,
        "force_source": force.source if force else None,
        "quantities": {name: found and found[0] for name, found in analysis.quantities.items()},
        "verdict": None,
    }
    if window and analysis.motion:
        timing = analyser.timing
        onset_row = (
            analysis.motion.start + (timing.step - 1) / 2 + first_us * timing.sample_rate_hz / 1e6
        )
        finding["onset_sample"] = _rounded(window.first + onset_row, 2)
    if answer.position_mm and answer.region:
        x_mm, y_mm, major_mm, minor_mm, angle_deg = (
            round(value, 4) for value in (*answer.position_mm, *answer.region)
        )
        finding["x_mm"], finding["y_mm"] = x_mm, y_mm
        finding["region95"] = {
            "semi_major_mm": major_mm,
            "semi_minor_mm": minor_mm,
            "angle_deg": angle_deg,
        }
    if force:
        intervals: dict[str, list[float] | None] = dict.fromkeys(FORCE_QUANTITIES)
        for name, (value, low, high) in force.estimates.items():
            finding[name] = round(value, 6)  # type: ignore[literal-required]
            intervals[name] = [round(low, 6), round(high, 6)]
        finding["intervals95"] = cast(ForceIntervals, intervals)
    if verdict := rig.verdict:
        shares = analysis.probabilities
        finding["verdict"] = {
            "action": best_action(verdict, shares),
            "probabilities": dict(zip(verdict.classes, shares, strict=True)) if shares else None,
        }
    return finding


def _rounded(value: float, digits: int) -> float | None:
    return round(value, digits) if math.isfinite(value) else None
