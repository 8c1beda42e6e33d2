"""The plate as the sensors see it: transfer functions and their derivatives."""

from functools import cached_property

import numpy as np

from .arrays import Array
from .plate import (
    DAMPING,
    DAMPING_SLOPE,
    RIB_LINE,
    RIB_SIZE,
    SHEAR,
    SPECIMEN_SIZE,
    STIFFNESS,
    Modes,
    local_flexibility,
    plate_model,
    specimen_spread,
)
from .rig import Rig

# The parameters are the specimen's, then these four of the rig's for each sensor.
OFFSET_X_MM, OFFSET_Y_MM, LOG_GAIN, SKEW_US = range(4)
SENSOR_SPREAD = (1.0, 1.0, 0.02)


def parameter_spread(rig: Rig, sample_rate_hz: float) -> Array:
    """The covariance of a real rig's parameters about those of its drawing, which are zero."""
    size = SPECIMEN_SIZE + 4 * len(rig.sensors)
    spread = np.zeros((size, size))
    spread[:SPECIMEN_SIZE, :SPECIMEN_SIZE] = specimen_spread()
    # A head exposes for some part of its cycle, and has electronics behind it.
    skew_us = max(0.25e6 / sample_rate_hz, 3.0)
    sensors = np.arange(SPECIMEN_SIZE, size)
    spread[sensors, sensors] = np.tile([*SENSOR_SPREAD, skew_us], len(rig.sensors)) ** 2
    return spread


class Twin:
    def __init__(self, rig: Rig, parameters: Array) -> None:
        assert rig.plate is not None and rig.sensors_mm is not None
        self.rig, self.parameters = rig, parameters
        self.plate = plate_model(rig.plate)
        self.specimen = parameters[:SPECIMEN_SIZE]
        self.sensors = parameters[SPECIMEN_SIZE:].reshape(-1, 4)
        self.sensors_mm = rig.sensors_mm + self.sensors[:, :2]
        self.modes = self.plate.modes(self.specimen)
        self._known_changes: dict[bytes, Array] = {}

    @cached_property
    def _seen(self) -> Array:
        return self.modes.shapes(self.sensors_mm)

    def electronics(self, s: Array) -> Array:
        """(sensors, s): each sensor's gain and skew."""
        return np.exp(self.sensors[:, LOG_GAIN, None] - np.outer(self.sensors[:, SKEW_US] / 1e6, s))

    def _by_mode(self, s: Array, seen: Array) -> Array:
        return seen[:, None] * self.modes.receptance(s) * self.electronics(s)[:, :, None]

    def transfer(self, s: Array, points_mm: Array, order_x: int = 0, order_y: int = 0) -> Array:
        """(points, sensors, s) in mm per N, or its derivative per mm of position."""
        struck = self.modes.shapes(points_mm, order_x, order_y) / 1e3 ** (order_x + order_y)
        dent = self.dent(points_mm, order_x, order_y)[:, :, None] * self.electronics(s)
        return contract(struck, self._by_mode(s, self._seen)) + dent

    def dent(self, points_mm: Array, order_x: int = 0, order_y: int = 0) -> Array:
        """(points, sensors): the static flexibility that the modes leave out."""
        struck = local_flexibility(self.plate.plate)[0].at(points_mm, order_x, order_y)
        return struck @ self._dent_at_sensors / 1e3 ** (order_x + order_y)

    def own_dent(self, points_mm: Array) -> Array:
        """The same, under the blow itself."""
        fine, missing = local_flexibility(self.plate.plate)
        struck = fine.at(points_mm)
        return np.vecdot(struck @ missing, struck) * np.exp(-self.specimen[STIFFNESS])

    @cached_property
    def _dent_at_sensors(self) -> Array:
        fine, missing = local_flexibility(self.plate.plate)
        return missing @ fine.at(self.sensors_mm).T * np.exp(-self.specimen[STIFFNESS])

    def derivatives(self, s: Array, points_mm: Array, wanted: Array) -> Array:
        """(points, wanted parameters, sensors, s). The dent is too small to count here."""
        return self.at_points(self.changes(s, wanted), points_mm)

    def at_points(self, by_mode: Array, points_mm: Array) -> Array:
        return contract(self.modes.shapes(points_mm), by_mode)

    def changes(self, s: Array, wanted: Array) -> Array:
        """(wanted parameters, sensors, s, modes): the derivatives, mode by mode."""
        key = s.tobytes() + wanted.tobytes()
        if key not in self._known_changes:
            self._known_changes[key] = self._changes(s, wanted)
        return self._known_changes[key]

    def _changes(self, s: Array, wanted: Array) -> Array:
        modes, vectors, step = self.modes, self.modes.vectors, 1e-5
        by_mode, receptance = self._by_mode(s, self._seen), modes.receptance(s)
        fields = _times(by_mode, vectors.T)
        stiffness, mass = self.plate.matrices(self.specimen)
        changes = np.zeros((len(wanted), *by_mode.shape), complex)
        for change, index in zip(changes, wanted, strict=True):
            if index >= SPECIMEN_SIZE:
                sensor, what = divmod(index - SPECIMEN_SIZE, 4)
                if what in (OFFSET_X_MM, OFFSET_Y_MM):
                    slope = modes.shapes(self.sensors_mm, 1 - what, what) / 1e3
                    change[sensor] = self._by_mode(s, slope)[sensor]
                else:
                    change[sensor] = by_mode[sensor] * (
                        1 if what == LOG_GAIN else -s[:, None] / 1e6
                    )
                continue
            nudged = self.specimen.copy()
            nudged[index] += step
            if index in (DAMPING, DAMPING_SLOPE, SHEAR):
                other = Modes.of(
                    modes.ritz, modes.eigenvalues, vectors, modes.rigid, nudged
                ).receptance(s)
                change[:] = by_mode * (other / receptance - 1) / step
            else:
                new_stiffness, new_mass = self.plate.matrices(nudged)
                loads = _times(fields, new_stiffness - stiffness)
                if (new_mass != mass).any():
                    loads += (s * s)[:, None] * _times(fields, new_mass - mass)
                change[:] = -_times(loads, vectors) * receptance / 1e3 / step
        return changes

    @property
    def has_rib(self) -> bool:
        return bool(self.specimen[RIB_SIZE].any())

    @property
    def rib_line(self) -> tuple[float, float]:
        """Its angle in degrees and its distance from the centre in mm."""
        angle_rad, offset, _ = self.specimen[RIB_LINE]
        return float(np.degrees(angle_rad)), float(offset * self.plate.short_side_m * 1e3)


def _times(values: Array, real_matrix: Array) -> Array:
    flat = values.reshape(-1, values.shape[-1])
    product = flat.real.copy() @ real_matrix + 1j * (flat.imag.copy() @ real_matrix)
    return product.reshape(*values.shape[:-1], real_matrix.shape[1])


def contract(shapes: Array, by_mode: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(_times(by_mode, shapes.T), -1, 0))
