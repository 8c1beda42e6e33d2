"""A simulated rig: a specimen that differs from its description, read by imperfect sensors.

It has the twin's theory and code, with more modes and other parameters. So it tests calibration
and noise, and says nothing of whether that theory holds.
"""

import copy
import math
from dataclasses import replace
from typing import Self

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..rig import Rig
from ..structures.basis import ModalBasis, Pickups
from ..structures.catalogue import structure_of
from ..structures.membrane import restrained
from ..structures.structure import BATCH_SHARE, Structure
from ..structures.update import ModalUpdate
from .contact import Blow, Contact, hertz_stiffness, strike
from .response import Response

__all__ = ["Blow", "Response", "Simulator"]

# Finer than a twin, so that there are modes which it lacks.
FINENESS, MODES = 2.2, 280
IN_PLANE_RESTRAINT = 0.15
# How real sensors are off: in place, in gain as a share of their kind's spread, and at rest.
PLACE_MM, GAIN_SHARE, STAND_OFF_MM = 0.7, 0.5, 0.15
LONGEST_EXPOSURE_S = 20e-6
LOAD_CELL_NOISE_N = 1.0
UNMODELLED_MODES = 24
# A tap and a drop: the impactor's mass over the structure's, and how many thicknesses it bends it.
TAPS, DROPS = ((0.5, 3), (0.15, 0.4)), ((4, 8), (0.8, 1.4))
DEEPEST_IN_SPANS = 0.02  # A thick wall, such as a sandwich, breaks long before its thickness.


class Simulator:
    """The seed fixes the specimen and the sensors' errors. Tests may change the public arrays."""

    def __init__(
        self, rig: Rig, sample_rate_hz: float, seed: int, structure: Structure | None = None
    ) -> None:
        if not rig.has_twin or rig.sensors_mm is None:
            raise InputError(
                "a simulated rig needs a [plate] or a [structure], each sensor's position_mm, and "
                "no sensor of the kind piezo"
            )
        self.rig, self.sample_rate_hz = rig, sample_rate_hz
        self.structure = structure or structure_of(rig, FINENESS)
        self.hertz = hertz_stiffness(self.structure.contact_modulus_GPa)
        self.restraint = IN_PLANE_RESTRAINT
        self.random = random = np.random.default_rng(seed)
        count, kinds = len(rig.sensors), [sensor.type for sensor in rig.sensors]
        self.sensors_mm = rig.sensors_mm + random.normal(0, PLACE_MM, (count, 2))
        self.gains = 1 + random.normal(0, [GAIN_SHARE * kind.gain_spread for kind in kinds])
        exposure_s = min(1 / sample_rate_hz, LONGEST_EXPOSURE_S)
        self.skews_s = random.uniform(-0.25, 0.25, count) * exposure_s
        self.range, resolution, self._linearity = np.array([s.sheet for s in rig.sensors]).T
        self.noise = np.array([sensor.uncertainty or sensor.type.noise for sensor in rig.sensors])
        self._heads = np.array([kind.is_displacement for kind in kinds])
        self.stand_off_mm = random.uniform(-STAND_OFF_MM, STAND_OFF_MM, count) * self._heads
        self._step = np.maximum(resolution, 1e-6)
        self._linearity_phase = random.uniform(0, 2 * math.pi, count)
        self._kept: tuple[ModalBasis, bytes, Array] | None = None
        self._mount(self.structure.draw(random))

    def next_specimen(self, number: int) -> Self:
        """Another one of the same batch, clamped anew."""
        change = BATCH_SHARE * self.structure.draw(np.random.default_rng(number))
        return self.with_specimen(self.specimen + change)

    def with_specimen(self, specimen: Array) -> Self:
        """Another one under the same sensors. Raises LinAlgError for one that cannot exist."""
        other = copy.copy(self)
        other._mount(specimen)
        return other

    def with_basis(self, basis: ModalBasis) -> Self:
        other = copy.copy(self)
        other._use(basis)
        return other

    def _mount(self, specimen: Array) -> None:
        self.specimen, basis = specimen, self.structure.basis(specimen)
        if self.structure.unmodelled:
            update = ModalUpdate.about(self.structure, basis, UNMODELLED_MODES)
            random = np.random.default_rng(np.frombuffer(specimen.tobytes(), np.uint32))
            sizes = self.structure.unmodelled * update.deviations
            basis = update.applied_to(basis, random.normal(0, sizes))
        self._use(basis)

    def _use(self, basis: ModalBasis) -> None:
        self.modes = basis.lowest(MODES)
        self.membrane = self.structure.membrane_forms(basis)

    @property
    def period_s(self) -> float:
        return 2 * math.pi / self.modes.first_rad_s

    def strike(self, blow: Blow) -> Response:
        if not self.rig.holds((blow.x_mm, blow.y_mm)):
            raise InputError(f"the blow at ({blow.x_mm:g}, {blow.y_mm:g}) mm is off the plate")
        if not (0 < blow.mass_kg < math.inf and 0 < blow.speed_m_s < math.inf):
            raise InputError("a blow needs a mass and a speed above zero")
        reads_rates = any(sensor.type.derivative for sensor in self.rig.sensors)
        # Differences of samples would show the kinks between steps, unless those fit the samples.
        sample_s = 1 / self.sample_rate_hz if reads_rates else None
        membrane = restrained(self.membrane, self.restraint)
        return self.response_to(strike(self.modes, blow, self.hertz, membrane, sample_s))

    def response_to(self, contact: Contact) -> Response:
        sensors = self.rig.sensors
        derivatives = np.array([sensor.type.derivative for sensor in sensors])
        gains = 1e3 * self.gains * [sensor.type.gain for sensor in sensors]
        corners_rad_s = np.array([sensor.corner_rad_s for sensor in sensors])
        by_mode = self._readings().T * gains
        return Response.of(contact, by_mode, corners_rad_s, self.skews_s, derivatives)

    def _readings(self) -> Array:
        """They are kept for as long as the modes and the sensors' places stay."""
        kept, places = self._kept, self.sensors_mm.tobytes()
        if not (kept and kept[0] is self.modes and kept[1] == places):
            pickups = replace(Pickups.of(self.rig), places_mm=self.sensors_mm)
            kept = self._kept = (self.modes, places, self.modes.readings(pickups))
        return kept[2]

    def read(self, signals: Array) -> Array:
        """What the rig's channels show for the signals of `Response.at`, as float32."""
        true = (signals[:, :-1] + self.stand_off_mm).astype(np.float32)
        phase = (true * (2 * math.pi / self.range) + self._linearity_phase).astype(np.float32)
        noise = self.random.standard_normal(true.shape, np.float32)
        read = true + self._linearity * np.sin(phase) + self.noise * noise
        read = np.rint(read / self._step) * self._step
        # Beyond its range a head finds no surface, and an amplifier stays at its rail.
        beyond = np.abs(read) > self.range
        if beyond.any():
            read = np.where(beyond & self._heads, np.nan, read.clip(-self.range, self.range))
        if self.rig.load_cell:
            force_N = signals[:, -1] + self.random.normal(0, LOAD_CELL_NOISE_N, len(signals))
            read = np.column_stack([read, force_N])
        if self.rig.light_gate:  # No flag passes it.
            read = np.column_stack([read, np.zeros(len(read))])
        return read.astype(np.float32)

    def record(self, blow: Blow, lead_periods: float = 4) -> tuple[Array, Array]:
        """The channels and the true force of one blow on a structure at rest."""
        response, rate_hz = self.strike(blow), self.sample_rate_hz
        lead_s = max(lead_periods * self.period_s, 100 / rate_hz) + self.random.random() / rate_hz
        count = round((lead_s + response.times_s[-1] + 5 * self.period_s) * rate_hz)
        signals = response.at(-lead_s, count, rate_hz)
        return self.read(signals), signals[:, -1]

    def blow_at(self, x_mm: float, y_mm: float, mass_kg: float, depth: float) -> Blow:
        """A blow with the energy that bends the softest spot by `depth` thicknesses."""
        places_mm = np.array([[x_mm, y_mm], self.rig.domain.centre_mm])
        softest_mm_N = (self.modes.deflections(places_mm) ** 2 @ self.modes.compliances).max()
        span_mm = math.sqrt((self.structure.high_mm - self.structure.low_mm).prod())
        reach_mm = min(
            self.structure.thickness_mm,
            2 * self.range.min(where=self._heads, initial=math.inf),
            max(DEEPEST_IN_SPANS * span_mm, self.structure.thickness_mm / 8),
        )
        energy_J = (depth * reach_mm) ** 2 / softest_mm_N / 2e3
        speed_m_s = math.sqrt(2 * energy_J / mass_kg)
        if self.modes.floating:  # It must not drift out of range within the window.
            lighter = 1 + self.structure.mass_kg / mass_kg
            speed_m_s = min(speed_m_s, depth * reach_mm / 1e4 / self.period_s * lighter / 2)
        return Blow(float(x_mm), float(y_mm), mass_kg, max(round(speed_m_s, 3), 1e-3))

    def random_blow(self, place_mm: Array | None = None, heavy: bool = False) -> Blow:
        """A blow scaled to the structure: a tap, or a drop that bends it by about its thickness."""
        if place_mm is None:
            place_mm = self.rig.domain.sample(1, self.random)[0].round(2)
        weights, depths = DROPS if heavy else TAPS
        mass_kg = max(round(self.structure.mass_kg * self.random.uniform(*weights), 3), 1e-3)
        return self.blow_at(place_mm[0], place_mm[1], mass_kg, self.random.uniform(*depths))
