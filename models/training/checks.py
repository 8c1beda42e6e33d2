"""Refuses calibrations that cannot work, and says why."""

import numpy as np

from ..errors import InputError
from ..locator import LEAST_SENSORS
from ..model_file import Method
from ..rig import Rig
from ..timing import Timing
from ..wiring import miswiring
from .examples import Example, sites_of

LEAST_SITES_WITH_TWIN, LEAST_SITES = 3, 5
MOST_EXAMPLES = 50_000


def check_trainable(
    rig: Rig, timing: Timing | None, examples: list[Example], method: Method
) -> None:
    if len(rig.sensors) < LEAST_SENSORS:
        raise InputError(
            f"locating takes {LEAST_SENSORS} sensors or more; the rig has {len(rig.sensors)}"
        )
    with_twin = bool(timing and timing.period) and method == "feedback"
    if examples:
        check_labels(rig, examples)
        _check_layout(rig, examples, LEAST_SITES_WITH_TWIN if with_twin else LEAST_SITES)
        if timing and with_twin:
            _check_wiring(rig, timing, examples[:: len(examples) // 100 + 1])
    elif method != "feedback":
        raise InputError(f"the {method} method learns from blows alone, so it needs a data set")
    elif not (with_twin or (rig.wave_speed_m_s and rig.sensors_mm is not None)):
        raise InputError(
            "without a data set, the rig file needs the sensors' positions and either a [plate] "
            "under displacement sensors or wave_speed_m_s"
        )


def check_labels(rig: Rig, examples: list[Example]) -> None:
    if len(examples) > MOST_EXAMPLES:
        raise InputError(f"{len(examples)} blows are more than the limit of {MOST_EXAMPLES}")
    labels_mm = np.array([example.position_mm for example in examples])
    area = rig.area
    size_mm = area.high_mm - area.low_mm
    beyond = np.maximum(area.low_mm - labels_mm, labels_mm - area.high_mm) > 0.02 * size_mm
    if outside := [example for example, off in zip(examples, beyond.any(1), strict=True) if off]:
        x_mm, y_mm = outside[0].position_mm
        raise InputError(
            f"{outside[0].name}: the label ({x_mm:g}, {y_mm:g}) mm is outside the area, x = "
            f"{list(area.x_mm)} and y = {list(area.y_mm)} mm ({len(outside)} of {len(examples)} "
            "labels are); check their units and origin, or widen [area]"
        )


def _check_wiring(rig: Rig, timing: Timing, examples: list[Example]) -> None:
    labels_mm = np.array([example.position_mm for example in examples])
    windows = [example.window for example in examples if example.window]
    if mendings := miswiring(rig, timing.sample_rate_hz, labels_mm, windows):
        raise InputError(f"the blows do not fit the rig file: {'; '.join(mendings)}")


def _check_layout(rig: Rig, examples: list[Example], least: int) -> None:
    sites_mm = sites_of(np.array([example.position_mm for example in examples]))[0]
    if len(sites_mm) < least:
        raise InputError(
            f"too few positions: the blows are at {len(sites_mm)}, and it takes {least} or more"
        )
    shares = np.ptp(sites_mm, axis=0) / (rig.area.high_mm - rig.area.low_mm)
    if shares.max() < 1 / 8:
        raise InputError(
            f"the labels span only {np.ptp(sites_mm, axis=0).max():g} mm, "
            f"{100 * shares.max():.2g} % of the area; "
            "x_mm and y_mm seem to be in other units, such as m, cm or inches"
        )
    long_mm, short_mm = np.linalg.svd(sites_mm - sites_mm.mean(0), compute_uv=False)
    if short_mm < 0.03 * long_mm:
        raise InputError("the positions are collinear: add blows off the line that they lie on")
