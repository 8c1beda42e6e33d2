"""What the drawing alone predicts, for a rig that has no model yet."""

import numpy as np

from .arrays import Array
from .plate import SPECIMEN_SIZE, Modes, plate_model
from .rig import Rig


def drawn_modes(rig: Rig) -> Modes:
    assert rig.plate
    return plate_model(rig.plate).modes(np.zeros(SPECIMEN_SIZE))


def places_mm(rig: Rig) -> Array:
    """A grid over the area that is struck."""
    axes_mm = np.linspace(rig.area.low_mm, rig.area.high_mm, 21).T
    return np.stack(np.meshgrid(*axes_mm), axis=-1).reshape(-1, 2)


def energies_at_limit_J(rig: Rig, headroom_mm: Array) -> Array:
    """Per sensor, the least energy of a heavy blow that moves the plate under it this far.

    The plate is taken as linear. A real one stiffens as it stretches, and takes more.
    """
    assert rig.sensors_mm is not None
    modes = drawn_modes(rig)
    elastic = modes.natural_rad_s >= modes.first_rad_s
    struck, seen = (
        modes.shapes(points_mm)[:, elastic] / modes.natural_rad_s[elastic]
        for points_mm in (places_mm(rig), rig.sensors_mm)
    )
    own_m_per_N = (struck**2).sum(axis=1, keepdims=True)
    seen_m_per_N = struck @ seen.T
    joules_per_m2 = (own_m_per_N / 2 / np.maximum(seen_m_per_N**2, 1e-60)).min(axis=0)
    return joules_per_m2 * (headroom_mm / 1e3) ** 2
