"""The force that explains a linear structure's motion, by Wiener deconvolution through its modes.

An exponential window makes the discrete Fourier transform one of Laplace, so that ringing does not
wrap round (Kausel and Roësset 1992).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array, dot_along
from ..numerics.projection import channel_power
from ..numerics.spline import Spline
from ..signals.equivalent import noise_colours
from ..signals.measurement import Measurement
from ..signals.motion import Motion
from ..structures.twin import electronics

# The window falls to a ninth over 3.5 periods. More would raise the late noise.
DECAY_IN_FIRST_MODES = 0.1
FULL_DECAY_PERIODS = 7  # It has fallen to about 1 % by then.
# The window is tapered to zero over this, which spoils the force for 1.7 times as long.
TAPER_PERIODS, SPOILT_TAPERS = 0.5, 1.7
STIFFNESS_STEP = 0.004  # Receptances are kept at these steps, which moves a force by 0.2 % at most.
# Spectra are smoothed between knots that start 1.5 bins apart and grow apart by 12 % each.
FIRST_KNOT_BINS, KNOT_GROWTH = 1.5, 0.12
SIGNAL_FROM = 1.3  # Times the noise's power, since that is itself an estimate.
# Twice the undershoot of a pulse that is cut off at the band's edge, which is 22 %.
PULL_SHARE_OF_PEAK, PULL_IN_SIGMAS = 0.45, 3
REBOUND_OF_SPECTRUM = 4  # In power: how far it may rise again after a dip, as a double hit's does.
ENDED_BELOW = 0.2  # Of the peak, over the last eighth of a period.
CLIPPED_WEIGHT = 1e-3
# Of stretching's loads. On the built-in rig, four times as many move a force by 0.03 % at most.
LOAD_SAMPLES_PER_PERIOD = 24
# Unlike sensors count by their noise, until each is this much clearer than the model is right.
MODEL_ERROR = 0.03


class Deconvolved(NamedTuple):
    force_N: Array
    deflection_mm: Array
    noise_N: float
    sharpness: float
    """The share of the force's power in the upper half of the band that the noise lets
    through. Near a half, the blow was shorter than the sensors can resolve."""
    stretching: float
    """By what share stretching raises the force in a usual fixture."""
    relieved: bool
    whole: bool
    """Whether the window saw the contact end."""
    peak_deflections_mm: list[float]
    """Under each sensor. Empty where the sensors read that themselves."""
    compliances: Array
    """(3, sensors): their slopes in x and y at the blow's place, and themselves."""

    @property
    def pulls(self) -> bool:
        """A contact only pushes. Shaking of the fixture, or a plucked plate, also pulls."""
        pull_N = -self.force_N.min() - PULL_IN_SIGMAS * self.noise_N
        return bool(pull_N > PULL_SHARE_OF_PEAK * self.force_N.max())


class _Plan(NamedTuple):
    """All that depends on the window's length alone."""

    size: int
    bins: int
    window: Array
    growth: Array
    valid: int
    valid_growth: Array
    noise_power: Array
    """(sensors or 1, bins), of unit noise."""
    receptance: Callable[[int], Array]
    """(modes, bins), for a stiffness in steps."""
    electronics: Array
    gathering: Array
    spreading: Array
    """With `gathering`, it averages over neighbouring bins, by way of a few knots."""


def sound_weights(blow: Measurement, left_out: list[int]) -> Array:
    """A clipped channel says nothing about the peak, unless there is no better one."""
    weights, motion = blow.features.weights[0], blow.motion
    if motion and (motion.clipped or left_out):
        weights = weights.copy()
        weights[left_out] = 0
        weights[motion.clipped] *= CLIPPED_WEIGHT
    return weights


@dataclass(frozen=True)
class Deconvolver:
    step: int
    """Of the timing. All else here counts the thinned samples."""
    period: int
    band: float
    """Where it ends, in units of the first mode."""
    natural: Array
    """Radians per sample."""
    damping: Array
    readings: Array
    """(sensors, modes), scaled so that a response is in mm per N."""
    reading_slopes: Array
    """(2, sensors, modes): their change per mm that a sensor moves in x and in y."""
    scale: float
    """The same scale, for a mode itself."""
    filters: Array
    """(3, sensors): the skews, roll-offs and corners of `electronics`."""
    derivatives: Array
    """Of each sensor's kind, or just one where all are alike."""
    deflections: Array
    """(sensors, modes) like `readings`, of the deflection under each. No rows if they read that."""
    membrane: Array
    """The forms of `membrane_forms`, for modes in mm."""
    shapes: Spline
    """The modes; the static remainder at each sensor and under the blow; the stretching per
    deflection squared; and the logarithm of a correction to the force."""
    restraints: tuple[float, float]
    """How much the fixture gives of two shapes of stretching: that between sliding edges, and
    the even tension that immovable edges add."""
    restraint_spread: float

    @cached_property
    def _plans(self) -> dict[tuple[int, int], _Plan]:
        return {}

    @cached_property
    def to_compliances(self) -> Array:
        """From a row of `shapes` to each sensor's compliance. It is taken at the first mode's
        frequency on the real axis, where even a floating plate's is finite."""
        receptance = 1 / (self.natural**2 + (2 * math.pi / self.period) ** 2)
        sensors = len(self.readings)
        return np.vstack([(self.readings * receptance).T, np.eye(sensors + 3, sensors)])

    def _plan(self, length: int, padding: int) -> _Plan:
        step = max(1, self.period // 4)  # Few lengths, so few plans.
        count = length - (length - 7 * self.period // 2) % step
        if plan := self._plans.get((count, padding)):
            return plan
        size = 32 * math.ceil(padding * count / 32)
        rows, first_mode = np.arange(count), 2 * math.pi / self.period
        bins = np.arange(min(size // 2, int(self.band * size / self.period)))
        # Undoing the window magnifies errors at its end, so a long one decays more slowly. A
        # floating structure, whose drift needs all of the decay, is the exception.
        held = self.natural[0] > first_mode / 2
        slowing = min(1, FULL_DECAY_PERIODS * self.period / count) if held else 1
        s = DECAY_IN_FIRST_MODES * slowing * first_mode + 2j * math.pi * bins / size
        growth = np.exp(s.real[0] * rows)
        taper = np.sin(math.pi / 2 * np.minimum((count - rows) / (TAPER_PERIODS * self.period), 1))
        window = taper**2 / growth
        valid = rows < count - SPOILT_TAPERS * TAPER_PERIODS * self.period
        # Knots lie further apart at higher frequencies, where a force's spectrum is smoother.
        places = np.log1p(KNOT_GROWTH / FIRST_KNOT_BINS * bins / padding) / KNOT_GROWTH
        nearness = np.exp(-((places[:, None] - np.arange(int(places[-1]) + 2)) ** 2))
        inertia = s * s + 2 * (self.damping * self.natural)[:, None] * s

        @lru_cache(maxsize=12)
        def receptance(steps: int) -> Array:
            squares = math.exp(steps * STIFFNESS_STEP) * self.natural[:, None] ** 2
            return (1 / (inertia + squares)).astype(np.complex64)

        plan = _Plan(
            size,
            len(bins),
            window,
            growth,
            max(int(valid.sum()), 1),
            valid * growth,
            window @ window * np.abs(noise_colours(self.derivatives, s, self.period)) ** 2,
            receptance,
            electronics(s, *self.filters),
            nearness / nearness.sum(0),
            (nearness / nearness.sum(1, keepdims=True)).T.copy(),
        )
        return self._plans.setdefault((count, padding), plan)

    def sensor_slopes(self, unknowns: Array, s: Array) -> Array:
        """(2, sensors, s): the transfer function's change per mm that each sensor moves."""
        shape = self.shapes.at(unknowns[None, :2])[0, -1, : len(self.natural), None]
        natural = self.natural[:, None] * math.exp(unknowns[2] / 2)
        return self.reading_slopes @ (
            shape / (s * s + 2 * self.damping[:, None] * natural * s + natural**2)
        )

    def noise_of(self, motion: Motion, weights: Array) -> Array:
        """One value for each of `derivatives`."""
        if len(self.derivatives) > 1:
            return motion.noise
        return (motion.noise * weights).max(keepdims=True)

    def struck_at(self, unknowns: Array, length: int, padding: int = 1) -> InverseFilter:
        """`unknowns` is x, y and the logarithm of the stiffness."""
        if not math.isfinite(unknowns.sum()):
            raise np.linalg.LinAlgError("the feedback diverged")
        return InverseFilter(self, self._plan(length, padding), unknowns)

    def deconvolve(self, blow: Measurement, unknowns: Array, left_out: list[int]) -> Deconvolved:
        assert blow.motion
        motion, weights = blow.motion, sound_weights(blow, left_out)
        return self.struck_at(unknowns, motion.values.shape[1]).deconvolve(
            motion.values, self.noise_of(motion, weights), weights, blow.relief_mm, motion.seen
        )


class InverseFilter:
    """For a blow at one place. Spectra are of exponentially windowed signals."""

    def __init__(self, modal: Deconvolver, plan: _Plan, unknowns: Array) -> None:
        self._modal, self._plan = modal, plan
        modes, stiffness = len(modal.natural), math.exp(unknowns[2])
        self._table = modal.shapes.at(unknowns[None, :2])[0].astype(float)
        here = self._table[-1]
        self._shape = shape = here[:modes]
        self._stretching_per_mm2, self._log_correction = here[-2:].tolist()
        self._receptance = plan.receptance(round(unknowns[2] / STIFFNESS_STEP))
        # At each sensor, then under the blow.
        self._readings = np.concatenate([modal.readings, modal.scale * shape[None]])
        self._responses = self._summed(self._readings) + here[modes:-2, None] / stiffness

    def _summed(self, readings: Array) -> Array:
        couplings = (readings * self._shape).astype(np.float32)
        return (couplings @ self._receptance.view(np.float32)).view(np.complex64)

    def _spectra(self, values: Array, step: int = 1) -> Array:
        """Of every `step`-th sample, and so `step` times too small."""
        plan = self._plan
        window = plan.window[::step][: values.shape[-1]].astype(values.dtype, copy=False)
        return np.fft.rfft(values[..., : len(window)] * window, plan.size // step)[..., : plan.bins]

    def _signals(self, spectra: Array, step: int = 1) -> Array:
        """Every `step`-th sample, `step` times too large."""
        plan = self._plan
        return np.fft.irfft(spectra, plan.size // step)[..., : -(-len(plan.window) // step)]

    def _smoothed(self, powers: Array) -> Array:
        return powers.dot(self._plan.gathering).dot(self._plan.spreading)

    def _force(self, values: Array, noise: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The force's spectrum, the filter's gain, and the inverse of the noise's power."""
        plan, spectra = self._plan, self._spectra(values)
        floor, trust = (noise * noise)[:, None] * plan.noise_power, weights[:, None]
        if len(noise) > 1:
            error = MODEL_ERROR**2 * self._smoothed(channel_power(spectra * trust)) / len(noise)
            trust = trust * np.sqrt((floor.min(0) + error) / (floor + error))
            floor = (floor * trust * trust).max(0, keepdims=True)
        transfer, spectra = self._responses[:-1] * plan.electronics * trust, spectra * trust
        power, common = channel_power(transfer), dot_along(transfer, spectra, axis=0)
        raw = common / (power + 1e-300)
        explained = (raw * common.conj()).real
        # What the modes cannot explain counts as noise, so a poor twin is trusted less.
        spare = max(np.count_nonzero(weights) - 1, 1)
        level = np.maximum(self._smoothed(channel_power(spectra) - explained) / spare, floor[0])
        clarity = power / level
        excess, mean_clarity = self._smoothed(np.array([explained / level - SIGNAL_FROM, clarity]))
        # Noise at high frequencies would pass for a huge force, but a force's spectrum falls.
        ceiling = REBOUND_OF_SPECTRUM * np.minimum.accumulate((np.abs(excess) + 1) / mean_clarity)
        signal = np.minimum(np.maximum(excess, 0) / mean_clarity, ceiling) * clarity
        gain = signal / (signal + 1)
        return raw * gain, gain, clarity

    def deconvolve(
        self, values: Array, noise: Array, weights: Array, relief_mm: Array | None, seen: int | None
    ) -> Deconvolved:
        """`relief_mm` is by how much stretching lessened the deflection under the blow, and
        `seen` is how many of the values were read."""
        plan, modal = self._plan, self._modal
        force, gain, clarity = self._force(values, noise, weights)
        spectra = np.array([force, force * self._responses[-1]])
        if len(modal.deflections):
            spectra = np.concatenate([spectra, force * self._summed(modal.deflections)])
        signals = self._signals(spectra) * plan.valid_growth
        valid = plan.valid if seen is None else max(seen - modal.period, 1)
        if relief_mm is not None:
            linear_mm = np.abs(signals[1]).max()
            signals[1] -= relief_mm[: len(plan.window)]
            signals[2:] *= np.abs(signals[1]).max() / linear_mm  # The shape hardly changes.
        top = int(np.abs(signals[0, :valid]).argmax())
        # Heads may look at either face.
        force_N, deflection_mm, *under_sensors_mm = signals[:, :valid] * (
            1 if signals[0, top] > 0 else -1
        )
        force_N *= math.exp(self._log_correction)
        noise_N = math.sqrt(2 * gain * gain @ (1 / clarity)) * plan.growth[top] / plan.size
        edge = max(int(gain.sum()), 4)
        power = (force * force.conj()).real
        sharpness = float(power[edge // 2 :].sum() / (power.sum() - power[0] / 2 + 1e-300))
        stretching = self._stretching_per_mm2 * float(deflection_mm.max()) ** 2
        ending = force_N[-modal.period // 8 :]
        has_ended = abs(ending.sum()) < ENDED_BELOW * force_N[top] * len(ending)
        if (step := modal.step) > 1:
            rows = (np.arange(len(force_N) * step) - (step - 1) / 2) / step
            force_N, deflection_mm = (
                np.interp(rows, np.arange(len(each)), each) for each in (force_N, deflection_mm)
            )
        return Deconvolved(
            force_N,
            deflection_mm,
            noise_N,
            sharpness,
            stretching,
            relief_mm is not None,
            valid > modal.period and has_ended,
            [each.item(np.abs(each).argmax()) for each in under_sensors_mm],
            self._table @ modal.to_compliances,
        )

    def relief(
        self, values: Array, noise: Array, weights: Array, loads: Array | float
    ) -> tuple[Array, Array]:
        """For each shape of stretching, by how much it lessens the motion at
        each sensor and under the blow; and the spectra of the modal loads that do so.

        `loads` are those that `values` already allow for.
        """
        plan, modal = self._plan, self._modal
        forms, count = modal.membrane, modal.membrane.shape[1]
        # The loads are a cubic of smooth motion, so a few samples a period describe them.
        step = 1 << int(math.log2(max(modal.period / LOAD_SAMPLES_PER_PERIOD, 1)))
        bins = min(plan.bins, plan.size // step // 2)
        receptance, force = self._receptance[:count, :bins], self._force(values, noise, weights)[0]
        driving = np.multiply(self._shape[:count, None], force[:bins], dtype=np.complex64) - loads
        responses = receptance * driving * (modal.scale / step)
        growth = plan.growth[: plan.valid : step].astype(np.float32)
        modes_mm = self._signals(responses, step)[:, : len(growth)] * growth
        pulls = (forms.reshape(-1, count) @ modes_mm).reshape(len(forms), count, -1)
        sizes = step * np.einsum("fmt,mt->ft", pulls, modes_mm)
        sliding = np.einsum("fmt,ft->mt", pulls[:-1], sizes[:-1])
        new_loads = self._spectra(np.array([sliding, pulls[-1] * sizes[-1]]), step)[..., :bins]
        readings = self._readings[:, :count].astype(np.float32)
        spectra = (readings @ (receptance * new_loads).view(np.float32)).view(np.complex64)
        spectra[:, :-1] *= plan.electronics[:, :bins]
        reliefs_mm, rows = np.empty((*spectra.shape[:2], values.shape[1])), len(plan.window)
        np.multiply(self._signals(spectra), plan.growth, out=reliefs_mm[..., :rows])
        reliefs_mm[..., rows:] = reliefs_mm[..., rows - 1 : rows]
        return reliefs_mm, new_loads
