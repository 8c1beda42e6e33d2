"""A model from the wave speed alone."""

import numpy as np

from ..features import Features, Recipe
from ..forward import PickNoise
from ..rig import Rig
from .learning import Learned, learn_from_plausible
from .wave_forward import scalar_forward

TRIALS = 1500
# What is plausible without a calibration, as shares of the speed and of the area's diagonal.
SPEED_DOUBT, ANISOTROPY_DOUBT, PLACE_DOUBT, PICK_DOUBT = 0.04, 0.03, 0.004, 0.012
WILD_PICKS = 0.02


def learn_multilateration(rig: Rig, recipe: Recipe, random: np.random.Generator) -> Learned:
    sensors_mm = rig.sensors_mm
    assert sensors_mm is not None and rig.wave_speed_m_s
    slowness_us_mm = 1e3 / rig.wave_speed_m_s
    span_mm = float(np.hypot(*(rig.area.high_mm - rig.area.low_mm)))
    pick_us = PICK_DOUBT * span_mm * slowness_us_mm
    noise = PickNoise(np.full((1, len(sensors_mm)), pick_us), np.zeros(1), np.ones(1))
    forward = scalar_forward(
        rig,
        lambda at_mm: slowness_us_mm * np.linalg.norm(at_mm[:, None, None] - sensors_mm, axis=3),
        noise,
    )
    places_mm = random.uniform(rig.area.low_mm, rig.area.high_mm, (TRIALS, 2))
    paths_mm = places_mm[:, None] - random.normal(
        sensors_mm, PLACE_DOUBT * span_mm, (TRIALS, *sensors_mm.shape)
    )
    paths_mm *= random.normal(1, SPEED_DOUBT, (TRIALS, 1, 1)) * random.normal(
        1, ANISOTROPY_DOUBT, (TRIALS, 1, 2)
    )
    arrivals_us = slowness_us_mm * np.linalg.norm(paths_mm, axis=2)
    arrivals_us += pick_us * random.standard_t(4, arrivals_us.shape)
    if len(sensors_mm) > 4:
        wild = random.random(arrivals_us.shape) < WILD_PICKS
        arrivals_us += wild * random.uniform(0, span_mm * slowness_us_mm, wild.shape)
    features = Features(np.ones_like(arrivals_us), scalars=arrivals_us[:, None])
    return learn_from_plausible(recipe, forward, features, places_mm)
