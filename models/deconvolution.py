"""The force that explains a motion on a linear plate, by Wiener deconvolution through the twin."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .arrays import Array, dot_along
from .surface import Surface

BAND_IN_FIRST_MODES = 36
DECAY_IN_FIRST_MODES = 0.1
TAPER_PERIODS = 0.5
STIFFNESS_STEP = 0.004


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


class _Plan(NamedTuple):
    """All that depends on the window's length alone."""

    size: int
    window: Array
    growth: Array
    valid: int
    valid_growth: Array
    window_power: float
    receptance: Callable[[int], Array]
    """(modes, bins), for a stiffness in steps."""
    skew: Array
    gathering: Array
    spreading: Array
    """With `gathering`, it averages over neighbouring bins, by way of a few knots."""
    bins: Array


@dataclass(frozen=True)
class ModalTwin:
    step: int
    """Of the timing. All else here counts the thinned samples."""
    period: int
    natural: Array
    """Radians per sample."""
    damping: Array
    seen: Array
    """(sensors, modes), scaled so that a response is in mm per N."""
    seen_slopes: Array
    """(2, sensors, modes): its change per mm that a sensor moves in x and in y."""
    own_scale: float
    """The same scale, for a mode itself."""
    skews: Array
    """In samples."""
    membrane: Array
    """The forms of `membrane_forms`, for modes in mm."""
    shapes: Surface
    """The modes; the static rest at each sensor and under the blow; the stretching per
    deflection squared; and the logarithm of a correction to the force."""
    restraints: tuple[float, float]
    """How much the fixture gives of two shapes of stretching: that between sliding edges, and
    the even tension that immovable edges add."""
    restraint_spread: float = 0.25

    @cached_property
    def _plans(self) -> dict[tuple[int, int], _Plan]:
        return {}

    def _plan(self, length: int, padding: int) -> _Plan:
        step = max(1, self.period // 4)  # Few lengths, so few plans.
        count = length - (length - 7 * self.period // 2) % step
        if plan := self._plans.get((count, padding)):
            return plan
        size = 32 * math.ceil(padding * count / 32)
        rows, first_mode = np.arange(count), 2 * math.pi / self.period
        bins = np.arange(min(size // 2, int(BAND_IN_FIRST_MODES * size / self.period)))
        s = DECAY_IN_FIRST_MODES * first_mode + 2j * math.pi * bins / size
        growth = np.exp(s.real[0] * rows)
        taper = np.sin(math.pi / 2 * np.minimum((count - rows) / (TAPER_PERIODS * self.period), 1))
        window = taper**2 / growth
        # The force is over by then, and what the taper does to the ringing is no force.
        valid = rows < count - 1.7 * TAPER_PERIODS * self.period
        # Knots lie further apart at higher frequencies, where a force's spectrum is smoother.
        places = np.log1p(0.08 * bins / padding) / 0.12
        nearness = np.exp(-((places[:, None] - np.arange(int(places[-1]) + 2)) ** 2))
        gathering = nearness / nearness.sum(0)
        spreading = (nearness / nearness.sum(1, keepdims=True)).T.copy()
        inertia = s * s + 2 * (self.damping * self.natural)[:, None] * s

        @lru_cache(maxsize=12)
        def receptance(steps: int) -> Array:
            squares = math.exp(steps * STIFFNESS_STEP) * self.natural[:, None] ** 2
            return (1 / (inertia + squares)).astype(np.complex64)

        skew = np.exp(-np.outer(self.skews, s))
        plan = _Plan(
            size,
            window,
            growth,
            max(int(valid.sum()), 1),
            valid * growth,
            float(window @ window),
            receptance,
            skew,
            gathering,
            spreading,
            bins,
        )
        return self._plans.setdefault((count, padding), plan)

    def sensor_slopes(self, unknowns: Array, s: Array) -> Array:
        """(2, sensors, s): the transfer function's change per mm that each sensor moves."""
        shape = self.shapes.at(unknowns[None, :2])[0, -1, : len(self.natural), None]
        natural = self.natural[:, None] * math.exp(unknowns[2] / 2)
        return self.seen_slopes @ (
            shape / (s * s + 2 * self.damping[:, None] * natural * s + natural**2)
        )

    def struck_at(self, unknowns: Array, length: int, padding: int = 1) -> "Struck":
        """`unknowns` is x, y and the logarithm of the stiffness."""
        if not math.isfinite(unknowns.sum()):
            raise np.linalg.LinAlgError("the feedback diverged")
        return Struck(self, self._plan(length, padding), unknowns)


class Struck:
    """The twin for a blow at one place. Spectra are of exponentially windowed signals."""

    def __init__(self, twin: ModalTwin, plan: _Plan, unknowns: Array) -> None:
        self._twin, self._plan = twin, plan
        modes, stiffness = len(twin.natural), math.exp(unknowns[2])
        here = twin.shapes.at(unknowns[None, :2])[0, -1].astype(float)
        self._shape = shape = here[:modes]
        self._stretching_per_mm2, self._log_correction = here[-2:].tolist()
        self._receptance = plan.receptance(round(unknowns[2] / STIFFNESS_STEP))
        self._sights = np.concatenate([twin.seen, twin.own_scale * shape[None]])
        # At each sensor, then under the blow.
        couplings = (self._sights * shape).astype(np.float32)
        responses = (couplings @ self._receptance.view(np.float32)).view(np.complex64)
        self._responses = responses + here[modes:-2, None] / stiffness

    def _spectra(self, values: Array) -> Array:
        plan = self._plan
        return np.fft.rfft(values[..., : len(plan.window)] * plan.window, plan.size)[
            ..., : len(plan.bins)
        ]

    def _signals(self, spectra: Array) -> Array:
        return np.fft.irfft(spectra, self._plan.size)[..., : len(self._plan.window)]

    def _force(self, values: Array, noise: float, weights: Array) -> tuple[Array, Array, Array]:
        """The force's spectrum, the filter's gain, and the inverse of the noise's power."""
        plan, weights = self._plan, weights[:, None]
        transfer = self._responses[:-1] * plan.skew * weights
        spectra = self._spectra(values) * weights
        power = dot_along(transfer, transfer, axis=0).real
        raw = dot_along(transfer, spectra, axis=0) / power
        explained = (raw * raw.conj()).real * power
        # What the twin cannot explain counts as noise, so a poor twin is trusted less.
        left = dot_along(spectra, spectra, axis=0).real - explained
        spare = max(np.count_nonzero(weights) - 1, 1)
        level = np.maximum(
            left @ plan.gathering @ plan.spreading / spare, noise**2 * plan.window_power
        )
        clarity = power / level
        excess, mean_clarity = (
            np.array([explained / level - 1.3, clarity]) @ plan.gathering @ plan.spreading
        )
        signal = np.maximum(excess, 0) / mean_clarity * clarity
        gain = signal / (signal + 1)
        return raw * gain, gain, clarity

    def deconvolve(
        self, values: Array, noise: float, weights: Array, relief_mm: Array | None, seen: int | None
    ) -> Deconvolved:
        """`relief_mm` is by how much stretching lessened the deflection under the blow, and
        `seen` is how many of the values were read."""
        plan = self._plan
        force, gain, clarity = self._force(values, noise, weights)
        both = self._signals(np.array([force, force * self._responses[-1]])) * plan.valid_growth
        valid = plan.valid if seen is None else max(seen - self._twin.period, 1)
        if relief_mm is not None:
            both[1] -= relief_mm[: len(plan.window)]
        both = both[:, :valid]
        top = int(np.abs(both[0]).argmax())
        # Heads may look at either face.
        force_N, deflection_mm = both if both[0, top] > 0 else -both
        force_N *= math.exp(self._log_correction)
        noise_N = math.sqrt(2 * gain * gain @ (1 / clarity)) * plan.growth[top] / plan.size
        edge = max(int(gain.sum()), 4)
        power = (force * force.conj()).real
        sharpness = float(power[edge // 2 :].sum() / (power.sum() - power[0] / 2 + 1e-300))
        stretching = self._stretching_per_mm2 * float(deflection_mm.max()) ** 2
        ending = force_N[-self._twin.period // 8 :]
        whole = valid > self._twin.period and abs(ending.sum()) < 0.2 * force_N[top] * len(ending)
        if (step := self._twin.step) > 1:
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
            whole,
        )

    def relief(
        self, values: Array, noise: float, weights: Array, loads: Array | float
    ) -> tuple[Array, Array]:
        """For each shape of stretching, by how much it lessens the motion at
        each sensor and under the blow; and the spectra of the modal loads that do so.

        `loads` are those that `values` already allow for.
        """
        plan, twin = self._plan, self._twin
        driving = self._shape[:, None] * self._force(values, noise, weights)[0] - loads
        forms, count = twin.membrane, twin.membrane.shape[1]
        modes_mm = (
            self._signals((twin.own_scale * self._receptance * driving)[:count]) * plan.valid_growth
        )
        modes_mm = modes_mm.astype(np.float32)
        pulls = (forms.reshape(-1, count) @ modes_mm).reshape(len(forms), count, -1)
        pulls *= np.einsum("fmt,mt->ft", pulls, modes_mm)[:, None]
        new_loads = np.zeros((2, *driving.shape), complex)
        new_loads[:, :count] = self._spectra(np.array([pulls[:-1].sum(0), pulls[-1]]))
        spectra = self._sights @ (self._receptance * new_loads)
        spectra[:, :-1] *= plan.skew
        missing = values.shape[1] - len(plan.window)
        return np.pad(
            self._signals(spectra) * plan.growth, ((0, 0), (0, 0), (0, missing)), "edge"
        ), new_loads
