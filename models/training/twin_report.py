"""Says what a fit has moved, in words that an engineer can check against the rig."""

import math

import numpy as np

from ..arrays import Array
from ..plate import DAMPING, SPECIMEN_SIZE, STIFFNESS, THICKNESS, TYPICAL_DAMPING
from ..twin import LOG_GAIN, SKEW_US, Twin

EDGE_NAMES = ("lowest x", "highest x", "lowest y", "highest y")


def describe_twin(twin: Twin, covariance: Array, before: Twin, called: str) -> list[str]:
    """`before` is what it is compared with, and `called` is the name for that."""
    doubts = 2 * np.sqrt(covariance.diagonal())
    change = twin.parameters - before.parameters
    now_hz, then_hz = (each.modes.first_rad_s / 2 / math.pi for each in (twin, before))
    along_x, along_y = 200 * twin.specimen[THICKNESS][:2]
    lines = [
        f"Specimen: first mode {now_hz:.1f} Hz ({called}: {then_hz:.1f} Hz), bending stiffness "
        f"{100 * math.expm1(change[STIFFNESS]):+.0f} ± {100 * doubts[STIFFNESS]:.0f} %, "
        f"damping {100 * TYPICAL_DAMPING * math.exp(twin.specimen[DAMPING]):.1f} %.",
        f"Specimen: thickness changes by {along_x:+.1f} % from lowest to highest x, "
        f"and by {along_y:+.1f} % from lowest to highest y.",
    ]
    springs = twin.plate.edge_springs(twin.specimen)[1]
    for name, edge, spring in zip(EDGE_NAMES, twin.plate.plate.edges, springs, strict=True):
        if edge != "free":
            # The share of a rigid clamp's end moment that this spring gives a strip.
            lines.append(
                f"Specimen: the {edge} edge at {name} holds "
                f"{100 * spring / (spring + 2):.0f} % of a rigid clamp's moment."
            )
    if twin.has_rib:
        angle_deg, offset_mm = twin.rib_line
        x_mm = -offset_mm * math.sin(math.radians(angle_deg))
        y_mm = offset_mm * math.cos(math.radians(angle_deg))
        lines.append(
            f"Specimen: it acts as if it had a rib through ({x_mm:.0f}, {y_mm:.0f}) mm, "
            f"at {angle_deg % 180:.0f}° to x, which the drawing omits."
        )
    # Only the differences between the sensors' gains and skews are seen.
    moves, unsure = (part[SPECIMEN_SIZE:].reshape(-1, 4).copy() for part in (change, doubts))
    moves[:, [LOG_GAIN, SKEW_US]] -= np.median(moves[:, [LOG_GAIN, SKEW_US]], axis=0)
    for sensor, (dx_mm, dy_mm, gain, skew_us), doubt in zip(
        twin.rig.sensors, moves, unsure, strict=True
    ):
        lines.append(
            f"Rig: {sensor.name} sits ({dx_mm:+.1f}, {dy_mm:+.1f}) ± {doubt[:2].max():.1f} mm "
            f"from {called}; against the others it reads {100 * math.expm1(gain):+.1f} % and "
            f"{abs(skew_us):.1f} µs {'late' if skew_us > 0 else 'early'}."
        )
    return lines
