"""A simulated rig: a plate that differs from its drawing, read by imperfect sensors."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .arrays import Array
from .contact import Blow, hertz_stiffness, strike
from .errors import InputError
from .membrane import membrane_forms, restrained
from .plate import BATCH_SHARE, SPECIMEN_SIZE, plate_model, specimen_spread
from .rig import Rig

__all__ = ["Bench", "Blow", "Response"]

# More than the twin has, so that no model is ever tested on its own equations.
BENCH_TERMS = 520
BENCH_MODES = 280
IN_PLANE_RESTRAINT = 0.15
UNSTATED_NOISE_MM = 0.002


@dataclass(frozen=True)
class Response:
    """One blow's noise-free signals at any time after first touch."""

    times_s: Array
    displacement_mm: Array
    force_N: Array
    poles: Array
    ringing_mm: Array
    """(modes, sensors): complex amplitudes at the last of `times_s`."""
    skews_s: Array

    @property
    def duration_s(self) -> float:
        """Until the ringing is below 10 nm. An unsupported plate's drift ends there too."""
        decay = np.maximum(-self.poles.real, 0.005 * np.abs(self.poles).min() + 1)
        size_mm = np.abs(self.ringing_mm).max(1) + 1e-30
        return float(self.times_s[-1] + np.max(np.log(size_mm / 1e-5) / decay).clip(0, 5))

    def at(self, start_s: float, count: int, rate_hz: float) -> Array:
        """(count, sensors + 1): the displacements in mm, then the force in N."""
        times_s = start_s + np.arange(count) / rate_hz
        signals = np.zeros((count, len(self.skews_s) + 1))
        split = int(np.searchsorted(times_s, self.times_s[-1] - np.abs(self.skews_s).max()))
        if split:
            early_s = times_s[:split]
            for column, skew_s in enumerate(self.skews_s):
                history = self.displacement_mm[:, column]
                signals[:split, column] = np.interp(early_s - skew_s, self.times_s, history)
            middles_s = (self.times_s[1:] + self.times_s[:-1]) / 2
            signals[:split, -1] = np.interp(early_s, middles_s, self.force_N, left=0)
        if split < count:
            since_s = times_s[split] - self.times_s[-1] - self.skews_s
            amplitudes = self.ringing_mm * np.exp(np.outer(self.poles, since_s))
            alive = np.abs(amplitudes).max(1) > 1e-6
            turns = np.vander(np.exp(self.poles[alive] / rate_hz), count - split, increasing=True)
            signals[split:, :-1] = (turns.T @ amplitudes[alive]).imag
        return signals


class Bench:
    """The seed fixes the plate and the sensors' errors. Tests may change the public arrays."""

    def __init__(self, rig: Rig, sample_rate_hz: float, seed: int) -> None:
        if rig.plate is None or rig.sensors_mm is None:
            raise InputError("a simulated rig needs a [plate] and each sensor's position_mm")
        self.rig, self.sample_rate_hz = rig, sample_rate_hz
        self._plate = plate_model(rig.plate, BENCH_TERMS)
        self.hertz = hertz_stiffness(rig.plate)
        self.random = random = np.random.default_rng(seed)
        count = len(rig.sensors)
        self.sensors_mm = rig.sensors_mm + random.normal(0, 0.7, (count, 2))
        self.gains = 1 + random.normal(0, 0.01, count)
        self.skews_s = random.uniform(-0.25, 0.25, count) * min(1 / sample_rate_hz, 20e-6)
        self.range_mm, resolution_um, linearity_um = np.array([s.sheet for s in rig.sensors]).T
        self.noise_mm = np.array([s.uncertainty_mm or UNSTATED_NOISE_MM for s in rig.sensors])
        self.stand_off_mm = random.uniform(-0.15, 0.15, count)
        self._step_mm = np.maximum(resolution_um / 1e3, 1e-6)
        self._linearity_mm = linearity_um / 1e3
        self._linearity_phase = random.uniform(0, 2 * math.pi, count)
        self._mount(random.multivariate_normal(np.zeros(SPECIMEN_SIZE), specimen_spread()))

    def next_specimen(self, number: int) -> Self:
        """Another plate of the same batch, clamped anew."""
        spread = BATCH_SHARE**2 * specimen_spread()
        return self.with_specimen(
            np.random.default_rng(number).multivariate_normal(self.specimen, spread)
        )

    def with_specimen(self, specimen: Array) -> Self:
        """Another plate under the same sensors."""
        other = copy.copy(self)
        other._mount(specimen)
        return other

    def _mount(self, specimen: Array) -> None:
        modes, kept = self._plate.modes(specimen), slice(BENCH_MODES)
        self.specimen = specimen
        self.modes = replace(
            modes,
            natural_rad_s=modes.natural_rad_s[kept],
            damping=modes.damping[kept],
            vectors=modes.vectors[:, kept],
        )
        self.membrane = restrained(membrane_forms(self._plate, modes), IN_PLANE_RESTRAINT)

    @property
    def plate_kg(self) -> float:
        return self._plate.mass_kg_m2 * math.prod(self._plate.plate.size_mm) / 1e6

    @property
    def period_s(self) -> float:
        return 2 * math.pi / self.modes.first_rad_s

    def strike(self, blow: Blow) -> Response:
        if not self._plate.plate.holds((blow.x_mm, blow.y_mm)):
            raise InputError(f"the blow at ({blow.x_mm:g}, {blow.y_mm:g}) mm is off the plate")
        if not (0 < blow.mass_kg < math.inf and 0 < blow.speed_m_s < math.inf):
            raise InputError("a blow needs a mass and a speed above zero")
        contact = strike(self.modes, blow, self.hertz, self.membrane)
        seen_mm = 1e3 * self.modes.shapes(self.sensors_mm).T * self.gains
        return Response(
            np.arange(len(contact.states)) * contact.step_s,
            contact.states.imag @ seen_mm,
            contact.force_N,
            contact.poles,
            contact.states[-1][:, None] * seen_mm,
            self.skews_s,
        )

    def read(self, signals: Array) -> Array:
        """What the rig's channels show for the signals of `Response.at`, as float32."""
        true_mm = (signals[:, :-1] + self.stand_off_mm).astype(np.float32)
        phase = (true_mm * (2 * math.pi / self.range_mm) + self._linearity_phase).astype(np.float32)
        noise = self.random.standard_normal(true_mm.shape, np.float32)
        read_mm = true_mm + self._linearity_mm * np.sin(phase) + self.noise_mm * noise
        read_mm = np.rint(read_mm / self._step_mm) * self._step_mm
        read_mm[np.abs(read_mm) > self.range_mm] = np.nan
        if self.rig.load_cell:
            force_N = signals[:, -1] + self.random.normal(0, 1.0, len(signals))
            read_mm = np.column_stack([read_mm, force_N])
        return read_mm.astype(np.float32)

    def record(self, blow: Blow, lead_periods: float = 4) -> tuple[Array, Array]:
        """The channels and the true force of one blow on a plate at rest."""
        response, rate_hz = self.strike(blow), self.sample_rate_hz
        lead_s = max(lead_periods * self.period_s, 100 / rate_hz) + self.random.random() / rate_hz
        count = round((lead_s + response.times_s[-1] + 5 * self.period_s) * rate_hz)
        signals = response.at(-lead_s, count, rate_hz)
        return self.read(signals), signals[:, -1]

    def blow_at(self, x_mm: float, y_mm: float, mass_kg: float, depth: float) -> Blow:
        """A blow with the energy that bends the plate's softest spot by `depth` thicknesses."""
        area = self.rig.area
        places_mm = np.array([[x_mm, y_mm], (area.low_mm + area.high_mm) / 2])
        elastic = self.modes.natural_rad_s >= self.modes.first_rad_s
        shapes = self.modes.shapes(places_mm)[:, elastic] / self.modes.natural_rad_s[elastic]
        reach_mm = min(self._plate.plate.height_mm, 2 * self.range_mm.min())
        energy_J = (depth * reach_mm / 1e3) ** 2 / 2 / (shapes**2).sum(1).max()
        speed_m_s = math.sqrt(2 * energy_J / mass_kg)
        if self.modes.floating:  # It must not drift out of range within the window.
            speed_m_s = min(
                speed_m_s,
                depth * reach_mm / 1e4 / self.period_s * (1 + self.plate_kg / mass_kg) / 2,
            )
        return Blow(float(x_mm), float(y_mm), mass_kg, round(speed_m_s, 3))

    def random_blow(self, place_mm: Array | None = None, heavy: bool = False) -> Blow:
        """A blow scaled to the plate: a tap, or a drop that bends it by about its thickness."""
        area = self.rig.area
        if place_mm is None:
            place_mm = self.random.uniform(area.low_mm, area.high_mm).round(2)
        weights, depths = ((4, 8), (0.8, 1.4)) if heavy else ((0.5, 3), (0.15, 0.4))
        mass_kg = round(self.plate_kg * self.random.uniform(*weights), 3)
        return self.blow_at(place_mm[0], place_mm[1], mass_kg, self.random.uniform(*depths))
