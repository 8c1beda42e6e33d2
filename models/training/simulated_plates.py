"""Blows on many plausible plates, which stand in for a calibration that there is not."""

import copy

import numpy as np

from ..arrays import Array
from ..bench import Bench
from ..block import Block
from ..membrane import restrained
from ..plate import SPECIMEN_SIZE
from ..rig import Rig
from ..timing import Timing
from ..twin import LOG_GAIN, SKEW_US
from .examples import Example, windows_in

BLOWS_PER_PLATE = 6
LIGHTEST_KG = 0.025


def plausible_blows(
    rig: Rig, timing: Timing, centre: Array, spread: Array, plates: int, random: np.random.Generator
) -> list[Example]:
    """Plates and sensors are drawn from this mean and covariance of the twin's parameters."""
    assert rig.sensors_mm is not None
    drawing = Bench(rig, timing.sample_rate_hz, 0)
    drawing.random, examples = random, []
    known = None if spread.any() else drawing.with_specimen(centre[:SPECIMEN_SIZE])
    for parameters in random.multivariate_normal(centre, spread, plates):
        try:
            bench = copy.copy(known) or drawing.with_specimen(parameters[:SPECIMEN_SIZE])
        except np.linalg.LinAlgError:
            continue
        sensors = parameters[SPECIMEN_SIZE:].reshape(-1, 4)
        bench.sensors_mm = rig.sensors_mm + sensors[:, :2]
        bench.gains = np.exp(sensors[:, LOG_GAIN])
        bench.skews_s = sensors[:, SKEW_US] / 1e6
        bench.hertz *= np.exp(random.normal(0, 0.4))
        bench.membrane = restrained(bench.membrane, random.uniform(0, 2))
        for _ in range(BLOWS_PER_PLATE):
            x_mm, y_mm = random.uniform(rig.area.low_mm, rig.area.high_mm)
            mass_kg = float(
                np.exp(
                    random.uniform(
                        *np.log([min(0.15 * bench.plate_kg, LIGHTEST_KG), 5 * bench.plate_kg])
                    )
                )
            )
            blow = bench.blow_at(x_mm, y_mm, mass_kg, random.uniform(0.1, 0.45))
            samples, force_N = bench.record(blow, lead_periods=1.5)
            for window in windows_in(rig, timing, [Block(0, samples)])[:1]:
                force_N = force_N[window.first : window.last + 1]
                numbers = {"energy_J": blow.energy_J}
                examples.append(
                    Example("simulated", np.array([x_mm, y_mm]), window, force_N, numbers=numbers)
                )
    return examples
