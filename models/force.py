"""How hard a blow was: the force history and what follows from it, each with an interval."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .arrays import Array
from .deconvolution import Deconvolved, ModalTwin

FORCE_QUANTITIES = ("peak_force_N", "contact_time_ms", "impulse_N_s", "energy_J")
CONTACT_SHARE_OF_PEAK = 0.05
# Doubts are logarithms. What is not known within a factor of two is not given.
WIDEST_DOUBT = math.log(2)
SHARPEST = 0.5
SHARP_DOUBT_POWER = 0.7

Estimate = tuple[float, float, float]
"""A value, and the low and high ends of its 95 % interval."""


@dataclass(slots=True)
class Force:
    source: Literal["estimated", "measured"]
    estimates: dict[str, Estimate]
    force_N: Array | None = None
    deflection_mm: Array | None = None


@dataclass(frozen=True)
class ForceLaw:
    """What lies between a deconvolved force and the true one."""

    indentation_m: float
    """Under 1 N. It grows as the force to the power 2/3."""
    scale: float = 1.0
    light_rise: float = 0.0
    """Per unit of stretching, for a blow too light to have its stretching taken out."""
    heavy_rise: float = 0.0
    """The same, for what is left after it was."""
    sharp_rises: tuple[tuple[float, float], ...] = ((0, 0),) * 4
    """Per quantity, the logarithm of what a blow loses to the band: the terms in its sharpness
    and in the square of that."""
    sharp_doubts: tuple[float, ...] = (0, 0, 0, 0)
    """How unsure that is."""

    def own_doubts(self, blow: Deconvolved) -> list[float]:
        """The part of each quantity's interval that this blow's noise, sharpness and depth give."""
        noise = 2 * blow.noise_N / (float(blow.force_N.max()) + 1e-300)
        depth = 0.12 * blow.stretching
        return [
            math.hypot(noise, depth, doubt * blow.sharpness**SHARP_DOUBT_POWER)
            for doubt in self.sharp_doubts
        ]

    def apply(self, blow: Deconvolved, sample_rate_hz: float) -> tuple[Array, list[float]]:
        """The force history, and the values of FORCE_QUANTITIES."""
        rise = self.heavy_rise if blow.relieved else self.light_rise
        force_N, values = summarise(
            blow.force_N * (self.scale + rise * blow.stretching), blow.noise_N, sample_rate_hz
        )
        values.append(incident_energy_J(force_N, blow.deflection_mm, self.indentation_m))
        sharpness = min(blow.sharpness, SHARPEST)
        return force_N, [
            value * math.exp((linear + square * sharpness) * sharpness)
            for value, (linear, square) in zip(values, self.sharp_rises, strict=True)
        ]


@dataclass(frozen=True)
class ForceModel:
    twin: ModalTwin
    law: ForceLaw
    doubts: tuple[float, ...]
    """The model's part of each quantity's interval."""
    most_stretching: float
    """No calibration speaks for a blow that bends the plate further."""

    def estimate(self, blow: Deconvolved, sample_rate_hz: float, widen: float) -> Force | None:
        if blow.stretching > self.most_stretching or not blow.whole:
            return None
        force_N, values = self.law.apply(blow, sample_rate_hz)
        estimates = {}
        for name, value, doubt, own in zip(
            FORCE_QUANTITIES, values, self.doubts, self.law.own_doubts(blow), strict=True
        ):
            if value > 0 and (half := widen * math.hypot(doubt, own)) < WIDEST_DOUBT:
                estimates[name] = _within(value, half)
        return Force("estimated", estimates, force_N, blow.deflection_mm) if estimates else None

    def add_energy(self, measured: Force, blow: Deconvolved, uncertainty: float) -> None:
        """A load cell gives the force, but the energy needs the twin's deflection too."""
        assert measured.force_N is not None
        if not blow.whole:
            return
        measured.deflection_mm = blow.deflection_mm
        force_N = measured.force_N[: len(blow.deflection_mm)]
        energy_J = incident_energy_J(force_N, blow.deflection_mm, self.law.indentation_m)
        half = math.hypot(self.doubts[-1], self.law.own_doubts(blow)[-1], uncertainty)
        measured.estimates["energy_J"] = _within(energy_J, half)


def _within(value: float, share: float) -> Estimate:
    return value, value * math.exp(-share), value * math.exp(share)


def summarise(force_N: Array, noise_N: float, sample_rate_hz: float) -> tuple[Array, list[float]]:
    """The history with zeros outside the contact; and its peak, contact time and impulse."""
    top = int(force_N.argmax())
    peak_N = max(force_N.item(top), 1e-9)
    level_N = CONTACT_SHARE_OF_PEAK * peak_N
    # Ripple long after a sharp blow is no second touch.
    firm = np.flatnonzero(force_N >= min(max(4 * level_N, 6 * noise_N), force_N.item(top)))
    touching, pushing = (force_N > level_N).tobytes(), (force_N > 0).tobytes()
    first = touching.rfind(0, 0, firm[0]) + 1
    last = touching.find(0, firm[-1]) % (len(force_N) + 1)
    begin = pushing.rfind(0, 0, first) + 1
    end = pushing.find(0, last) % (len(force_N) + 1)
    history = np.zeros(len(force_N))
    history[begin:end] = force_N[begin:end]
    impulse_N_s = float(history.sum()) / sample_rate_hz
    return np.maximum(history, 0), [peak_N, (last - first) / sample_rate_hz * 1e3, impulse_N_s]


def incident_energy_J(force_N: Array, deflection_mm: Array, indentation_m: float) -> float:
    """The impactor is at rest when it has done the most work, on the plate and in the dent."""
    work_J = (
        np.cumsum((force_N[1:] + force_N[:-1]) * (deflection_mm[1:] - deflection_mm[:-1])) / 2e3
    )
    return float((work_J + 0.4 * indentation_m * force_N[1:] ** (5 / 3)).max())


def measured_force(
    readings_N: Array, start: int, sample_rate_hz: float, uncertainty: float
) -> Force | None:
    """From a load cell's column. None if it is invalid, saturated, cut short or idle."""
    quiet = readings_N[:start][np.isfinite(readings_N[:start])]
    if len(quiet) < 4 or not np.isfinite(readings_N[start:]).all():
        return None
    force_N = readings_N[start:].astype(float) - quiet.mean()
    top, noise_N = int(np.abs(force_N).argmax()), float(quiet.std())
    force_N *= np.sign(force_N[top])
    if force_N[top] <= 8 * noise_N or np.count_nonzero(force_N == force_N[top]) >= 4:
        return None
    if force_N[-1] > CONTACT_SHARE_OF_PEAK * force_N[top] + 4 * noise_N:
        return None
    force_N, values = summarise(force_N, noise_N, sample_rate_hz)
    noise, rows = 2 * noise_N / values[0], values[1] * sample_rate_hz / 1e3
    # A peak may fall between two samples.
    halves = (noise + 2 / rows**2, 3 * noise + 2 / rows, noise)
    estimates = {
        name: _within(value, uncertainty + half)
        for name, value, half in zip(FORCE_QUANTITIES, values, halves, strict=False)
    }
    return Force("measured", estimates, force_N)
