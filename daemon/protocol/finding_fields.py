"""Puts an analysis into the fields of a message."""

import math
from typing import cast

import numpy as np

from ...models.analyser import Analyser
from ...models.analysis import Analysis
from ...models.detection.window import Window
from ...models.force.estimates import DROP_QUANTITIES, FORCE_QUANTITIES, Damage, Force
from ...models.force.verdict import best_action
from ...models.rig import Rig
from .finding import DamageSeen, DropFigures, Finding, ForceIntervals


def finding_of(analyser: Analyser, analysis: Analysis, window: Window | None) -> Finding:
    """`window` is None for a row of a table."""
    rig, blow, answer, force = analyser.rig, analysis.blow, analysis.answer, analysis.force
    first_us = blow.first_arrival_us
    modelled_mm = analysis.peak_deflections_mm or [math.nan] * len(rig.sensors)
    displacements_mm = [
        peak if is_head else own_mm
        for is_head, peak, own_mm in zip(analyser.heads, blow.peaks, modelled_mm, strict=True)
    ]
    readings = zip(
        rig.sensors, blow.arrivals_us, blow.peak_times_us, blow.peaks, displacements_mm, strict=True
    )
    flags = list(dict.fromkeys(blow.flags + answer.failed + ["bad_sensor"] * bool(answer.left_out)))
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
                "peak_displacement_mm": _rounded(displacement_mm, 9),
            }
            for sensor, arrival_us, peak_us, peak, displacement_mm in readings
        },
        "peak_force_N": None,
        "contact_time_ms": None,
        "impulse_N_s": None,
        "energy_J": None,
        "absorbed_energy_J": None,
        "impact_speed_m_s": None,
        "damage": _damage_fields(force.damage) if force and force.damage else None,
        "damage_checked": bool(force and force.examined),
        "drop": _drop_fields(force, rig) if force and force.drop else None,
        "intervals95": None,
        "force_source": force.source if force else None,
        "quantities": {name: found and found[0] for name, found in analysis.quantities.items()},
        "quantity_intervals95": {
            name: list(found[1:]) if found else None for name, found in analysis.quantities.items()
        },
        "verdict": None,
    }
    if window and blow.motion:
        timing = analyser.timing
        onset_row = (
            blow.motion.start + (timing.step - 1) / 2 + first_us * timing.sample_rate_hz / 1e6
        )
        if math.isnan(onset_row) and force and force.source == "measured":
            onset_row = float(np.argmax(force.force_N is not None and force.force_N > 0))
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
        intervals: dict[str, list[float] | None] = dict.fromkeys(FORCE_QUANTITIES + DROP_QUANTITIES)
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


def _damage_fields(damage: Damage) -> DamageSeen:
    onset, loss = (
        [round(end, 3) for end in estimate] if estimate else None
        for estimate in (damage.onset_force_N, damage.stiffness_loss_percent)
    )
    return {
        "onset_force_N": onset[0] if onset else None,
        "stiffness_loss_percent": loss[0] if loss else None,
        "intervals95": {
            "onset_force_N": onset and onset[1:],
            "stiffness_loss_percent": loss and loss[1:],
        },
    }


def _drop_fields(force: Force, rig: Rig) -> DropFigures:
    drop, cell = force.drop, rig.load_cell if force.source == "measured" else None
    assert drop and force.force_N is not None
    energies_J = drop.motion.absorbed_energy_J

    def energy_J(row: int) -> float:
        return round(energies_J.item(min(max(row - drop.first_row, 0), len(energies_J) - 1)), 6)

    onset_row = force.damage and force.damage.onset_row
    return {
        "mass_kg": round(drop.mass_kg, 6),
        "mass_source": "entered" if drop.is_mass_stated else "estimated",
        "speed_source": drop.speed_source,
        "gravity_m_s2": round(drop.gravity_m_s2, 3),
        "low_pass_hz": cell.low_pass_hz if cell else None,
        "energy_at_onset_J": energy_J(onset_row) if isinstance(onset_row, int) else None,
        "energy_at_peak_force_J": energy_J(int(force.force_N.argmax())),
        "peak_displacement_mm": round(float(drop.motion.displacement_mm.max()), 6),
    }


def _rounded(value: float, digits: int) -> float | None:
    return round(value, digits) if math.isfinite(value) else None
