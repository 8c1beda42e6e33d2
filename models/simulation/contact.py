"""A Hertzian impactor on a structure's modes, stepped through time (Timoshenko 1913)."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..structures.basis import ModalBasis

STEEL_GPA = 210
TIP_RADIUS_M = 0.008  # The 16 mm hemisphere of standard drop tests.
MAX_STEPS = 40_000
# Twice as many change a peak force by under 0.5 %.
STEPS_PER_PERIOD, STEPS_PER_CONTACT = 150, 25


@dataclass(frozen=True)
class Blow:
    x_mm: float
    y_mm: float
    mass_kg: float
    speed_m_s: float

    @property
    def energy_J(self) -> float:
        return self.mass_kg * self.speed_m_s**2 / 2


@dataclass(frozen=True)
class Contact:
    """From first touch until the impactor has left for good."""

    step_s: float
    force_N: Array
    """The mean over each step."""
    states: Array
    """(steps + 1, modes). A mode's displacement in m is the imaginary part."""
    poles: Array
    """In free ringing a state is multiplied by exp(pole t)."""
    rebound_m_s: float


def hertz_stiffness(across_GPa: float) -> float:
    """k of F = k indentation^1.5 in SI units, for a standard steel tip."""
    return 4 / 3 * math.sqrt(TIP_RADIUS_M) * 1e9 / (0.91 / STEEL_GPA + 0.91 / across_GPa)


def strike(
    modes: ModalBasis, blow: Blow, hertz: float, membrane: Array, sample_s: float | None = None
) -> Contact:
    """`membrane` is the forms of `membrane_forms`. With `sample_s`, whole steps fit into it."""
    shape = modes.deflections(np.array([[blow.x_mm, blow.y_mm]]))[0]
    period_s = 2 * math.pi / modes.first_rad_s
    rigid_contact_s = 3.2 * (blow.mass_kg**2 / hertz**2 / blow.speed_m_s) ** 0.2
    step_s = min(period_s / STEPS_PER_PERIOD, rigid_contact_s / STEPS_PER_CONTACT)
    if sample_s:
        step_s = sample_s / math.ceil(sample_s / step_s)
    stretches, count = membrane.any(), membrane.shape[1]
    forms = membrane.reshape(-1, max(count, 1)).astype(np.float32)  # Then they stay in the cache.
    ringing_rad_s = modes.natural_rad_s * np.sqrt(1 - modes.damping**2)
    poles = -modes.damping * modes.natural_rad_s + 1j * ringing_rad_s
    # Exact for a force that is constant over a step. The contact is solved at mid-step.
    turn, half_turn = np.exp(poles * step_s), np.exp(poles * step_s / 2)
    push = np.expm1(poles * step_s) / poles / ringing_rad_s
    half_push = np.expm1(poles * step_s / 2) / poles / ringing_rad_s
    give_m_N = float(shape**2 @ half_push.imag) + step_s**2 / 8 / blow.mass_kg

    state = np.zeros(len(poles), complex)
    states = [state]
    forces: list[float] = []
    place_m, speed_m_s, last_touch = 0.0, blow.speed_m_s, 0
    while len(forces) < MAX_STEPS:
        ahead_m = (state * half_turn).imag
        overlap_m = place_m + speed_m_s * step_s / 2 - float(shape.dot(ahead_m))
        force_N = 0.0
        if overlap_m > 0:
            force_N = contact_force(overlap_m, give_m_N, hertz)
            last_touch = len(forces)
        elif (len(forces) - last_touch) * step_s > period_s * (0.5 if speed_m_s < 0 else 1.5):
            break
        loads = shape * force_N
        if stretches:
            low_m = ahead_m[:count].astype(np.float32)
            pulls = forms.dot(low_m).reshape(-1, count)
            loads[:count] -= pulls.dot(low_m).dot(pulls)
        state = state * turn + push * loads
        slowing_m_s = force_N * step_s / blow.mass_kg
        place_m += (speed_m_s - slowing_m_s / 2) * step_s
        speed_m_s -= slowing_m_s
        states.append(state)
        forces.append(force_N)
    return Contact(step_s, np.array(forces), np.array(states), poles, -speed_m_s)


def contact_force(overlap_m: float, give_m_N: float, hertz: float) -> float:
    """Newton's method on: indentation + give * force = overlap."""
    indentation_m = overlap_m
    for _ in range(4):
        secant = give_m_N * hertz * math.sqrt(indentation_m)
        indentation_m -= (indentation_m * (1 + secant) - overlap_m) / (1 + 1.5 * secant)
    return hertz * indentation_m**1.5
