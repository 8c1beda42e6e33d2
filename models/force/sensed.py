"""What the sensors and the twin add to the fit of a drop."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..signals.motion import Motion
from .deconvolution import Deconvolved, Deconvolver
from .drop_fit import Observation, Priors
from .drop_model import Histories, Unknown
from .error_floor import Z_95
from .estimates import STRETCHING_SHARE, ForceModel, summarise

# Delaminations from a standard tup reach a few thicknesses from it.
DAMAGE_RADIUS_IN_THICKNESSES, DAMAGE_RADIUS_IN_SPANS = 3, (0.05, 0.12)
POISSON = 0.3
SHARE_LIMITS = (0.1, 1.5)
_ANGLES = np.arange(8) * math.pi / 4
_RING = np.vstack([[0, 0], np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])])
# From the centre and the ring to the mean curvature and the two others, weighted by their energy.
_CURVATURES = np.array(
    [
        math.sqrt(1 + POISSON) * np.r_[-1, np.full(8, 1 / 8)],
        math.sqrt(1 - POISSON) * np.r_[0, np.cos(2 * _ANGLES) / 4],
        math.sqrt(1 - POISSON) * np.r_[0, np.sin(2 * _ANGLES) / 4],
    ]
)
RINGING_PERIODS = (1.1, 5)
FREQUENCY_RATIOS = np.linspace(0.7, 1.12, 22)
CLEAR_RINGING = 30  # In chi-square.
OTHER_MODES = 6


# Standard deviations: of a specimen's stiffness about the calibrated one, as a logarithm; of what
# earlier damage may have changed it by; and of the ringing's, besides its noise.
USUAL_STIFFNESS, EARLIER_STIFFNESS, LEAST_RINGING = 0.025, 0.3, 0.006
# Damage is seldom a disc that bends alone, so its two shares are this unsure.
SEEN_SHARE_DEVIATION, RINGING_SHARE_DEVIATION = 0.2, 0.12
# Where no drop has tested the fixture, the force rises by this share of the usual stretching, with
# this standard deviation. That spans edges that slide, and those that give a fifth of a rigid hold.
UNTESTED_RISE = (0.9, 0.65)
MOST_UNTESTED_STRETCHING = 0.2  # Up to here, one term describes the rise.
SIGNATURE_SHARE = 0.3  # Of earlier damage. Locating leans on higher modes, which lose less.
U = Unknown


@dataclass(frozen=True)
class Sensed:
    """A blow as the sensors give it if the specimen stays sound. Rows are the window's."""

    force_N: Array
    deflection_mm: Array
    log_stiffness: float
    """With which those were found."""
    indentation_m: float
    priors: Priors
    observations: list[Observation]
    ripple_half_width: float
    time_half_width: float
    travel_deviation: float
    """What the calibration's energies err by, beyond its forces."""
    gives_force: bool
    """Not if the specimen stretched further than any calibration speaks for."""


def sensed_of(
    model: ForceModel,
    blow: Deconvolved,
    motion: Motion,
    weights: Array,
    unknowns: Array,
    stiffness_deviation: float,
    half_widths: list[float],
    thickness_mm: float,
    rows: int,
) -> Sensed:
    """`unknowns` are the feedback's, and `half_widths` those of FORCE_QUANTITIES."""
    modal, law, place_mm = model.deconvolver, model.law, unknowns[:2]
    force_N = summarise(blow.force_N * law.scale, blow.noise_N, 1)[0]
    seen_share, ringing_share = softening_shares(modal, place_mm, weights, thickness_mm)

    def log_stiffness(unknowns: Array, _: Histories) -> Array:
        return unknowns[:, U.LOG_STIFFNESS] + SIGNATURE_SHARE * unknowns[:, U.LOG_EARLIER]

    def log_ringing(unknowns: Array, histories: Histories) -> Array:
        seen = unknowns[:, U.SEEN_SHARE] * histories.added[:, -1]
        before = unknowns[:, U.LOG_STIFFNESS] + ringing_share * unknowns[:, U.LOG_EARLIER]
        return before - np.log(np.maximum(1 + ringing_share * seen, 0.1))

    observations = [Observation(log_stiffness, unknowns.item(2), stiffness_deviation)]
    free_from = int(np.flatnonzero(force_N).max(initial=0))
    if ringing := ringing_after(modal, motion, place_mm, weights, free_from):
        value, deviation = ringing
        deviation = math.hypot(deviation, LEAST_RINGING, RINGING_SHARE_DEVIATION * value)
        # Nothing stiffens a specimen, so a higher tone is that of another mode.
        if value < unknowns[2] + 2 * math.hypot(deviation, stiffness_deviation):
            observations.append(Observation(log_ringing, value, deviation))
    rise, deviation = UNTESTED_RISE
    if blow.relieved:
        is_tested = blow.stretching <= model.most_stretching
        rise, deviation = law.heavy_rise, STRETCHING_SHARE / Z_95 if is_tested else deviation
    elif model.has_tested_fixture:
        rise = law.light_rise
    priors = {
        U.LOG_STIFFNESS: (0.0, USUAL_STIFFNESS),
        U.LOG_EARLIER: (0.0, EARLIER_STIFFNESS),
        U.EARLIER_LOCAL: (1 / seen_share - 1, 1.0),
        U.LOG_SCALE: (0.0, half_widths[2] / Z_95),
        U.STRETCHING: (rise * blow.stretching, deviation * blow.stretching + 1e-4),
        U.SEEN_SHARE: (seen_share, SEEN_SHARE_DEVIATION),
    }
    histories = np.zeros((2, rows))
    histories[:, motion.start : motion.start + len(force_N)] = force_N, blow.deflection_mm
    return Sensed(
        histories[0],
        histories[1],
        unknowns.item(2),
        law.indentation_m,
        priors,
        observations,
        math.sqrt(max(half_widths[0] ** 2 - half_widths[2] ** 2, 0)),
        half_widths[1],
        math.sqrt(max(half_widths[3] ** 2 - half_widths[2] ** 2, 0)) / Z_95,
        blow.stretching <= max(model.most_stretching, MOST_UNTESTED_STRETCHING),
    )


def softening_shares(
    modal: Deconvolver, place_mm: Array, weights: Array, thickness_mm: float
) -> tuple[float, float]:
    """If a disc under the tup softens: by how much the sensors' compliance rises, over the rise
    under the tup; and the first mode's, over the sensors'. By reciprocity, to first order."""
    least_mm, most_mm = (share * modal.shapes.grid.span_mm for share in DAMAGE_RADIUS_IN_SPANS)
    radius_mm = min(max(DAMAGE_RADIUS_IN_THICKNESSES * thickness_mm, least_mm), most_mm)
    count, compliances = len(modal.natural), modal.natural**-2
    around = modal.shapes.at(place_mm + radius_mm * _RING)[:, -1].astype(float)
    shape, curvatures = around[0, :count], _CURVATURES @ around[:, :count]
    readings = np.vstack([modal.readings, modal.scale * shape]) * compliances
    sound, bent = readings @ shape + around[0, count:-2], readings @ curvatures.T
    rises, trusted = bent @ bent[-1], sound[:-1] * weights**2
    at_sensors = rises[:-1] @ trusted / (sound[:-1] @ trusted)
    of_first_mode = modal.scale * compliances[0] * curvatures[:, 0] @ curvatures[:, 0]
    shares = np.array([at_sensors * sound[-1] / rises[-1], of_first_mode / at_sensors])
    seen, ringing = np.where(np.isnan(shares), 0.5, shares).clip(*SHARE_LIMITS).tolist()
    return seen, ringing


def ringing_after(
    modal: Deconvolver, motion: Motion, place_mm: Array, weights: Array, free_from: int
) -> tuple[float, float] | None:
    """One damped tone, fitted to the few periods that the window has after the contact."""
    least, most = (round(periods * modal.period) for periods in RINGING_PERIODS)
    free_from = free_from // modal.step + 2
    values = motion.values[:, free_from : free_from + most] * weights[:, None]
    if values.shape[1] < least:
        return None
    # Weights that keep the first mode, and as little as they can of noise and the next ones.
    shape = modal.shapes.at(place_mm[None])[0, -1, :OTHER_MODES]
    modes = modal.readings[:, :OTHER_MODES] * weights[:, None] * shape
    modes /= modal.natural[:OTHER_MODES] ** 2
    spread = modes[:, 1:] @ modes[:, 1:].T + 0.02 * modes[:, 0] @ modes[:, 0] * np.eye(len(modes))
    tone = np.linalg.solve(spread, modes[:, 0]) @ values
    tone -= tone.mean()
    poles = modal.natural[0] * FREQUENCY_RATIOS * (1j - modal.damping[0])
    waves = np.exp(poles[:, None] * np.arange(len(tone)))
    waves -= waves.mean(1, keepdims=True)
    along, size, skew = waves @ tone, np.vecdot(waves, waves).real, (waves * waves).sum(1)
    explained = 2 * (size * np.abs(along) ** 2 - (skew.conj() * along**2).real)
    explained /= size**2 - np.abs(skew) ** 2
    best = int(explained.argmax())
    noise = (tone @ tone - explained[best]) / (len(tone) - 4)
    if not (0 < best < len(poles) - 1 and explained[best] > CLEAR_RINGING * noise > 0):
        return None
    below, top, above = explained[best - 1 : best + 2].tolist()
    step, bend = FREQUENCY_RATIOS[1] - FREQUENCY_RATIOS[0], 2 * top - below - above
    ratio = FREQUENCY_RATIOS[best] + step * (above - below) / (2 * bend)
    return 2 * math.log(ratio), float(2 * step * math.sqrt(2 * noise / bend) / ratio)
