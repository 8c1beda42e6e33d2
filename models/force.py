"""How hard a blow was: the force history and what follows from it, each with an interval."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .arrays import Array
from .deconvolution import LinearForce, ModalTwin

FORCE_QUANTITIES = ("peak_force_N", "contact_time_ms", "impulse_N_s", "energy_J")
CONTACT_SHARE_OF_PEAK = 0.05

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
    """What lies between a linear plate's force and the true one."""

    indentation_m: float
    """Under 1 N. It grows as the force to the power 2/3."""
    scale: float = 1.0
    restraint: float = 0.0
    """How much of the stretching between immovable edges this fixture gives."""
    slack: float = 0.0
    """How much stretching the fixture takes up before it holds."""

    def true_force(self, linear: LinearForce) -> Array:
        stretching = linear.stretching_per_mm2 * linear.deflection_mm**2
        held = stretching * stretching / (stretching + self.slack + 1e-12)
        return linear.force_N * (self.scale + self.restraint * held)


@dataclass(frozen=True)
class ForceModel:
    twin: ModalTwin
    law: ForceLaw
    doubts: tuple[float, ...]
    """The model's part of each quantity's interval, as a share."""
    restraint_doubt: tuple[float, float]
    """How far below and above the law's the true restraint may be."""
    most_stretching: float
    """Beyond this, the law is not known well enough to give a number."""

    def estimate(self, linear: LinearForce, sample_rate_hz: float, widen: float) -> Force | None:
        """None for a blow that bends the plate further than the calibration can speak for."""
        stretching = linear.stretching
        if stretching > self.most_stretching:
            return None
        force_N, values = summarise(self.law.true_force(linear), linear.noise_N, sample_rate_hz)
        values.append(incident_energy_J(force_N, linear.deflection_mm, self.law.indentation_m))
        share = stretching / (1 + self.law.restraint * stretching)
        below, above = (share * doubt for doubt in self.restraint_doubt)
        estimates = {}
        rows = zip(
            FORCE_QUANTITIES, values, self.doubts, own_doubts(linear, values[0]), strict=True
        )
        for name, value, doubt, own in rows:
            half = widen * math.hypot(doubt, own)
            estimates[name] = (value, value / (1 + half + below), value * (1 + half + above))
        return Force("estimated", estimates, force_N, linear.deflection_mm)


def own_doubts(linear: LinearForce, peak_N: float) -> list[float]:
    """The part of each quantity's interval that this blow's noise and sharpness give."""
    noise, unresolved = 2 * linear.noise_N / peak_N, linear.unresolved
    shares = ((1, 1), (3, 3), (1, 0.3), (1, 1))
    return [math.hypot(a * noise, b * unresolved) for a, b in shares]


def summarise(force_N: Array, noise_N: float, sample_rate_hz: float) -> tuple[Array, list[float]]:
    """The history with zeros outside the contact; and its peak, contact time and impulse."""
    top = int(force_N.argmax())
    peak_N = max(force_N.item(top), 1e-9)
    level_N = CONTACT_SHARE_OF_PEAK * peak_N
    # Ripple long after a sharp blow is no second touch.
    firm = np.flatnonzero(force_N >= min(max(4 * level_N, 6 * noise_N), force_N.item(top)))
    touching, pushing = (force_N > level_N).tobytes(), (force_N > 0).tobytes()
    first, last = touching.rfind(0, 0, firm[0]) + 1, touching.find(0, firm[-1]) % (len(force_N) + 1)
    begin, end = pushing.rfind(0, 0, first) + 1, pushing.find(0, last) % (len(force_N) + 1)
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
    """From a load cell's column of a window. None if it is invalid, saturated or felt no blow."""
    quiet = readings_N[:start][np.isfinite(readings_N[:start])]
    if len(quiet) < 4 or not np.isfinite(readings_N[start:]).all():
        return None
    force_N = readings_N[start:].astype(float) - quiet.mean()
    top, noise_N = int(np.abs(force_N).argmax()), float(quiet.std())
    force_N *= np.sign(force_N[top])
    if force_N[top] <= 8 * noise_N or np.count_nonzero(force_N == force_N[top]) >= 4:
        return None
    force_N, values = summarise(force_N, noise_N, sample_rate_hz)
    noise, rows = 2 * noise_N / values[0], values[1] * sample_rate_hz / 1e3
    # A peak may fall between two samples.
    halves = (noise + 2 / rows**2, 3 * noise + 2 / rows, noise)
    estimates = {
        name: (value, value * (1 - uncertainty - half), value * (1 + uncertainty + half))
        for name, value, half in zip(FORCE_QUANTITIES, values, halves, strict=False)
    }
    return Force("measured", estimates, force_N)
