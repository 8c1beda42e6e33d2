"""The force that explains a motion on a linear plate, by Wiener deconvolution through the twin."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .surface import Surface

BAND_IN_FIRST_MODES = 36
DECAY_IN_FIRST_MODES = 0.1
TAPER_PERIODS = 0.5


class LinearForce(NamedTuple):
    force_N: Array
    deflection_mm: Array
    noise_N: float
    unresolved: float
    """The share of the peak that may lie above the band that the noise lets through."""
    stretching_per_mm2: float
    """By what share the force would be higher between immovable edges, per deflection squared."""

    @property
    def stretching(self) -> float:
        return self.stretching_per_mm2 * float(self.deflection_mm.max()) ** 2


class _Plan(NamedTuple):
    size: int
    window: Array
    unwindow: Array
    window_power: float
    inertia: Array
    skew: Array
    smoothing: Array
    harmonics: Array


@dataclass(frozen=True)
class ModalTwin:
    period: int
    natural: Array
    """Radians per sample."""
    damping: Array
    seen: Array
    """(sensors, modes), scaled so that a response is in mm per N."""
    skews: Array
    """In samples."""
    shapes: Surface
    """The modes; then the static rest at each sensor and under the blow; then the stretching
    and the correction of the scale."""
    own_scale: float

    @cached_property
    def _plans(self) -> dict[int, _Plan]:
        return {}

    def _plan(self, count: int) -> _Plan:
        size = 32 * math.ceil(count / 32)
        rows, first_mode = np.arange(count), 2 * math.pi / self.period
        bins = np.arange(min(size // 2, int(BAND_IN_FIRST_MODES * size / self.period)))
        s = DECAY_IN_FIRST_MODES * first_mode + 2j * math.pi * bins / size
        decay = np.exp(-s.real[0] * rows)
        taper = np.sin(math.pi / 2 * np.minimum((count - rows) / (TAPER_PERIODS * self.period), 1))
        window = decay * taper**2
        # The force is over by then, and what the taper does to the ringing is no force.
        valid = rows < count - 1.4 * TAPER_PERIODS * self.period
        width = 1.5 + 0.12 * bins
        smoothing = np.exp(-(((bins[:, None] - bins) / width) ** 2) / 2)
        return _Plan(
            size,
            window,
            valid / decay,
            float(window @ window),
            s * s + 2 * (self.damping * self.natural)[:, None] * s,
            np.exp(-np.outer(self.skews, s)),
            smoothing / smoothing.sum(0),
            bins * self.period / size,
        )

    def deconvolve(
        self, values: Array, noise: float, weights: Array, unknowns: Array
    ) -> LinearForce:
        """`unknowns` is x, y and the logarithm of the stiffness."""
        step = max(1, self.period // 8)  # Few lengths, so few plans.
        count = values.shape[1] // step * step
        plan = self._plans.get(count) or self._plans.setdefault(count, self._plan(count))
        modes, stiffness = len(self.natural), math.exp(unknowns[2])
        here = self.shapes.at(unknowns[None, :2])[0, -1].astype(float)
        shape, static = here[:modes], here[modes:-2] / stiffness
        receptance = 1 / (plan.inertia + (stiffness * self.natural**2)[:, None])
        couplings = np.vstack([self.seen, self.own_scale * shape]) * shape
        responses = (couplings @ receptance.view(np.float64)).view(np.complex128) + static[:, None]
        transfer = responses[:-1] * plan.skew * weights[:, None]
        spectra = np.fft.rfft(values[:, :count] * plan.window, plan.size)[:, : len(plan.harmonics)]
        spectra *= weights[:, None]

        power = np.vecdot(transfer, transfer, axis=0).real
        raw = np.vecdot(transfer, spectra, axis=0) / power
        explained = (raw * raw.conj()).real * power
        # What the twin cannot explain counts as noise, so a poor twin is trusted less.
        left = np.vecdot(spectra, spectra, axis=0).real - explained
        spare = max(np.count_nonzero(weights) - 1, 1)
        level = np.maximum(left @ plan.smoothing / spare, noise**2 * plan.window_power)
        sharpness = power / level
        excess, mean_sharpness = np.array([explained / level - 1.3, sharpness]) @ plan.smoothing
        signal = np.maximum(excess, 0) / mean_sharpness * sharpness
        gain = signal / (signal + 1)
        force = raw * gain
        force_N, deflection_mm = np.fft.irfft([force, force * responses[-1]], plan.size)[:, :count]
        force_N *= plan.unwindow * math.exp(here[-1])
        deflection_mm *= plan.unwindow
        top = int(np.abs(force_N).argmax())
        to_time = plan.unwindow[top] / plan.size
        noise_N = math.sqrt(2 * (gain * gain) @ (1 / sharpness)) * to_time
        if force_N[top] < 0:  # The heads may look at either face.
            force_N, deflection_mm = -force_N, -deflection_mm
        sizes = np.abs(force)
        edge = max(int(gain.sum()), 4)
        unresolved = sizes[edge * 3 // 4 : edge].mean() * edge / (sizes.sum() + 1e-300)
        return LinearForce(force_N, deflection_mm, noise_N, float(unresolved), float(here[-2]))
