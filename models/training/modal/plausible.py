"""Blows on many plausible specimens, which stand in for a calibration that there is not."""

import copy
import math
from dataclasses import replace
from itertools import chain

import numpy as np

from ...arrays import Array
from ...block import Block
from ...detection.timing import Timing
from ...errors import InputError
from ...numerics.processes import in_processes
from ...simulation.simulator import Simulator
from ...structures.twin import SKEW_US, Twin
from ..examples import Example, windows_in
from .fit import Prior

BLOWS_PER_SPECIMEN = 6
# From a small hammer to a drop weight, over the structure's mass; and how deep, in thicknesses.
MASSES, LIGHTEST_KG, DEPTHS = (0.15, 5), 0.025, (0.1, 0.45)
RESTRAINTS = (0, 0.3)  # Of bolted frames, between sliding and immovable edges.
TIP_SPREAD = 0.4  # Of the logarithm of the contact's stiffness: tips of half to twice the radius.


def plausible_blows(
    twin: Twin,
    timing: Timing,
    scales: Array | None,
    prior: Prior | None,
    specimens: int,
    random: np.random.Generator,
) -> list[Example]:
    """The specimens and sensors are drawn from the prior. Without one, all are the twin's own.

    `scales` are the recipe's, which the sensors' gains are relative to.
    """
    rig, structure = twin.rig, twin.structure
    own = Simulator(rig, timing.sample_rate_hz, 0, structure)
    if prior is None:
        fine = structure.fine_basis(twin.specimen)
        own = own.with_basis(twin.updated(fine) if fine else twin.basis)
        draws = np.tile(twin.parameters, (specimens, 1))
    else:
        draws = np.tile(prior.centre, (specimens, 1))
        spread = prior.spread[np.ix_(prior.free, prior.free)]
        draws[:, prior.free] += random.multivariate_normal(0 * prior.free, spread, specimens)
    nominal_gains = 1 if scales is None else scales * [each.type.gain for each in rig.sensors]
    lightest_kg = min(MASSES[0] * structure.mass_kg, LIGHTEST_KG)

    def blows_on(draw: tuple[Array, np.random.Generator]) -> list[Example]:
        drawn, random, examples = replace(twin, parameters=draw[0]), draw[1], []
        try:
            simulator = copy.copy(own) if prior is None else own.with_specimen(drawn.specimen)
        except np.linalg.LinAlgError:
            return []
        simulator.random, simulator.sensors_mm = random, drawn.pickups.places_mm
        simulator.skews_s = drawn.sensors[:, SKEW_US] / 1e6
        simulator.gains = drawn.gains[:, 0] / nominal_gains
        simulator.hertz *= math.exp(random.normal(0, TIP_SPREAD))
        simulator.restraint = random.uniform(*RESTRAINTS)
        for x_mm, y_mm in rig.domain.sample(BLOWS_PER_SPECIMEN, random).tolist():
            mass_kg = np.exp(random.uniform(*np.log([lightest_kg, MASSES[1] * structure.mass_kg])))
            blow = simulator.blow_at(x_mm, y_mm, float(mass_kg), random.uniform(*DEPTHS))
            samples, force_N = simulator.record(blow, lead_periods=1.5)
            for window in windows_in(rig, timing, [Block(0, samples)])[:1]:
                force_N = force_N[window.first : window.last + 1]
                numbers = {"energy_J": blow.energy_J}
                examples.append(
                    Example("simulated", np.array([x_mm, y_mm]), window, force_N, numbers=numbers)
                )
        return examples

    with in_processes(blows_on, [*zip(draws, random.spawn(specimens), strict=True)], 1) as found:
        examples = list(chain.from_iterable(found))
    if len(examples) < specimens:
        raise InputError(
            "blows on this structure would hardly show above the sensors' noise; "
            "check its size and material"
        )
    return examples
