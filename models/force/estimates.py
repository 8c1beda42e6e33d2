"""How hard a blow was: the force history and what follows from it, each with an interval."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Array
from .deconvolution import Deconvolved, Deconvolver
from .impactor import Kinematics, SpeedSource

FORCE_QUANTITIES = ("peak_force_N", "contact_time_ms", "impulse_N_s", "energy_J")
DROP_QUANTITIES = ("absorbed_energy_J", "impact_speed_m_s")
CONTACT_SHARE_OF_PEAK = 0.05
# Half-widths are logarithms. What is not known within a factor of two is not given.
WIDEST_HALF_WIDTH = math.log(2)
TESTED_FROM = 0.2  # Calibration allows this much stretching only after heavy drops.
SHARPEST = 0.5  # A flat spectrum's.
# On simulated blows, the error of a sharp blow's figures grows as its sharpness to this power,
# and that of a stretching one's as this share of the stretching.
SHARPNESS_POWER, STRETCHING_SHARE = 0.7, 0.12

Estimate = tuple[float, float, float]
"""A value, and the low and high ends of its 95 % interval."""


@dataclass(frozen=True)
class Damage:
    onset_force_N: Estimate | None
    stiffness_loss_percent: Estimate | None
    onset_row: int | None


@dataclass(frozen=True)
class DropResults:
    mass_kg: float
    is_mass_stated: bool
    speed_source: SpeedSource
    gravity_m_s2: float
    first_row: int
    motion: Kinematics


@dataclass(slots=True)
class Force:
    """Rows are the window's."""

    source: Literal["estimated", "measured"]
    estimates: dict[str, Estimate]
    force_N: Array | None = None
    deflection_mm: Array | None = None
    start: int = 0
    """The row at which those two begin."""
    examined: bool = False
    """Whether damage would have been seen."""
    is_elastic: bool = True
    damage: Damage | None = None
    drop: DropResults | None = None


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
    sharp_half_widths: tuple[float, ...] = (0, 0, 0, 0)
    """How unsure that is."""
    offsets: tuple[float, ...] = (0, 0, 0, 0)
    """Per quantity, the logarithm of what one scale for all of them leaves."""

    def own_half_widths(self, blow: Deconvolved) -> list[float]:
        """The part of each quantity's interval that this blow's noise, sharpness and depth give."""
        noise = 2 * blow.noise_N / (float(blow.force_N.max()) + 1e-300)
        depth = STRETCHING_SHARE * blow.stretching
        return [
            math.hypot(noise, depth, width * blow.sharpness**SHARPNESS_POWER)
            for width in self.sharp_half_widths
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
            value * math.exp(offset + (linear + square * sharpness) * sharpness)
            for value, offset, (linear, square) in zip(
                values, self.offsets, self.sharp_rises, strict=True
            )
        ]


@dataclass(frozen=True)
class ForceModel:
    deconvolver: Deconvolver
    law: ForceLaw
    half_widths: tuple[float, ...]
    """The model's part of each quantity's interval."""
    most_stretching: float
    """No calibration speaks for a blow that bends the plate further."""

    @property
    def has_tested_fixture(self) -> bool:
        """Whether drops have shown how it restrains the stretching."""
        return self.most_stretching > TESTED_FROM

    def half_widths_of(self, blow: Deconvolved, widen: float, least_half: float) -> list[float]:
        return [
            max(widen * math.hypot(width, own), math.hypot(least_half, own))
            for width, own in zip(self.half_widths, self.law.own_half_widths(blow), strict=True)
        ]

    def estimate(
        self, blow: Deconvolved, sample_rate_hz: float, widen: float, least_half: float
    ) -> Force | None:
        if blow.stretching > self.most_stretching or not blow.whole:
            return None
        force_N, values = self.law.apply(blow, sample_rate_hz)
        halves = self.half_widths_of(blow, widen, least_half)
        estimates = {
            name: within(value, half)
            for name, value, half in zip(FORCE_QUANTITIES, values, halves, strict=True)
            if value > 0 and half < WIDEST_HALF_WIDTH
        }
        return Force("estimated", estimates, force_N, blow.deflection_mm) if estimates else None

    def add_energy(self, measured: Force, blow: Deconvolved, start: int) -> None:
        """A load cell gives the force, but the energy needs the twin's deflection too."""
        assert measured.force_N is not None
        measured.deflection_mm = np.concatenate([np.zeros(start), blow.deflection_mm])
        force_N = measured.force_N[: len(measured.deflection_mm)]
        energy_J = incident_energy_J(force_N, measured.deflection_mm, self.law.indentation_m)
        impulse, _, high = measured.estimates["impulse_N_s"]
        half = math.hypot(
            self.half_widths[-1], self.law.own_half_widths(blow)[-1], math.log(high / impulse)
        )
        if energy_J > 0 and half < WIDEST_HALF_WIDTH:
            measured.estimates["energy_J"] = within(energy_J, half)


def within(value: float, share: float) -> Estimate:
    return value, value * math.exp(-share), value * math.exp(share)


def summarise(force_N: Array, noise_N: float, sample_rate_hz: float) -> tuple[Array, list[float]]:
    """The history with zeros outside the contact; and its peak, contact time and impulse."""
    top = int(force_N.argmax())
    peak_N = max(force_N.item(top), 1e-9)
    level_N = CONTACT_SHARE_OF_PEAK * peak_N
    # Ripple long after a sharp blow is no second touch.
    firm = (force_N >= min(max(4 * level_N, 6 * noise_N), force_N.item(top))).nonzero()[0]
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
    steps_mm, after_N = deflection_mm[1:] - deflection_mm[:-1], force_N[1:]
    work_J = ((after_N + force_N[:-1]) * steps_mm).cumsum() / 2e3
    return float((work_J + 0.4 * indentation_m * after_N * np.cbrt(after_N * after_N)).max())
