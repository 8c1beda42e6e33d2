"""Whether each channel is the sensor that the rig file says, from one tap at a known place."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...models.arrays import Array
from ...models.rig import Point, Rig
from ..finding import Event
from .drawing import drawn_modes, places_mm

# In units of the first mode. So low that a drawing predicts them, however the plate is held.
FREQUENCIES = np.array([0.4, 0.4 + 0.6j, 0.4 + 1.2j])
MOST_MISMATCH = 0.25
"""The root-mean-square error of the pattern, as a share of the pattern, that a right rig has."""


def best_tap_mm(rig: Rig) -> Point:
    """The place at which the two most alike sensors differ most."""
    centre_mm = (rig.area.low_mm + rig.area.high_mm) / 2
    candidates_mm = np.round(centre_mm + 0.8 * (places_mm(rig) - centre_mm))
    patterns = _expected(rig, candidates_mm)
    first, second = np.triu_indices(len(rig.sensors), 1)
    contrast = np.linalg.norm(patterns[:, first] - patterns[:, second], axis=2).min(axis=1)
    x_mm, y_mm = candidates_mm[contrast.argmax()].tolist()
    return x_mm, y_mm


def wiring_problems(rig: Rig, rate_hz: float, tap_mm: Point, event: Event) -> list[str]:
    names, expected = rig.sensor_names, _expected(rig, np.array([tap_mm]))[0]
    signals = _measured(rig, rate_hz, event)
    if unusable := [name for name, row in zip(names, signals, strict=True) if np.isnan(row).any()]:
        return [f"{', '.join(unusable)} showed no valid signal of the tap: tap again, more lightly"]

    def mismatch(pattern: Array) -> float:
        return float(np.linalg.norm(pattern - expected) / np.linalg.norm(expected))

    explanations = []
    for signs in _likely_signs(rig, signals):
        pattern = _pattern(rig, signals * signs[:, None])
        places = linear_sum_assignment((np.abs(pattern[:, None] - expected) ** 2).sum(axis=2))[1]
        explanations.append((mismatch(pattern[np.argsort(places)]), signs, places))
    least, signs, places = min(explanations, key=lambda explanation: explanation[0])
    as_wired = mismatch(_pattern(rig, signals))
    if as_wired <= MOST_MISMATCH and as_wired <= 2 * least:
        return []
    if least > MOST_MISMATCH:
        return [
            f"the signals do not fit a tap at ({tap_mm[0]:g}, {tap_mm[1]:g}) mm under any wiring: "
            "check where it fell, the sensors' position_mm and their gains"
        ]
    problems = [
        f"{name} reads upside down against the others: invert its output"
        for name, sign in zip(names, signs, strict=True)
        if sign < 0
    ]
    if moved := [
        f"{names[c]} is the sensor at {names[p]}'s place" for c, p in enumerate(places) if c != p
    ]:
        problems.append(
            f"{', '.join(moved)}: exchange their cables or their entries in the rig file, "
            "or check that x and y of the tap run as in the rig file"
        )
    return problems


def _expected(rig: Rig, taps_mm: Array) -> Array:
    """(taps, sensors, features)."""
    assert rig.sensors_mm is not None
    if not rig.has_twin:
        return _pattern(rig, np.linalg.norm(taps_mm[:, None] - rig.sensors_mm, axis=2)[..., None])
    modes = drawn_modes(rig)
    receptance = modes.receptance(FREQUENCIES * modes.first_rad_s)
    shapes = modes.shapes(taps_mm), modes.shapes(rig.sensors_mm)
    return _pattern(rig, np.einsum("tm,cm,sm->tcs", *shapes, receptance))


def _measured(rig: Rig, rate_hz: float, event: Event) -> Array:
    """(sensors, features): Laplace transforms where there is a twin, or else arrival times."""
    if not rig.has_twin:
        return np.array(
            [[event.finding["sensors"][n]["delay_us"]] for n in rig.sensor_names], float
        )
    window = event.window
    values = window.samples[:, : len(rig.sensors)].astype(float)
    s = FREQUENCIES * drawn_modes(rig).first_rad_s / rate_hz
    start = max(window.trigger_at - round(1 / s[0].real), window.trigger_at // 2)
    motion = values[start:] - values[:start].mean(axis=0)
    return motion.T @ np.exp(-np.outer(np.arange(len(motion)), s))


def _pattern(rig: Rig, signals: Array) -> Array:
    """Frees (..., sensors, features) of the blow's size and time, whatever the sensors' order."""
    if rig.has_twin:
        total = (signals * np.abs(signals)).sum(axis=-2, keepdims=True)
        signals = signals * np.exp(-1j * np.angle(total))
    else:
        signals = signals - signals.mean(axis=-2, keepdims=True)
    return signals / (np.linalg.norm(signals, axis=-2, keepdims=True) + 1e-300)


def _likely_signs(rig: Rig, signals: Array) -> list[Array]:
    """As wired, with any one sensor inverted, and with all moving the way that most do."""
    as_wired = np.ones(len(signals))
    if not rig.has_twin:
        return [as_wired]
    directions = np.where(signals[:, 0].real < 0, -1.0, 1.0)
    return [
        as_wired,
        *(1 - 2 * np.eye(len(signals))),
        directions * (np.sign(directions.sum()) or 1),
    ]
