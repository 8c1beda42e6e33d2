"""Whether each channel is the sensor that the rig file says, from taps at known places."""

import numpy as np

from .arrays import Array
from .drawing import drawn_modes, places_mm
from .rig import Point, Rig
from .window import Window

# In units of the first mode. So low that a drawing predicts them, however the plate is held.
FREQUENCIES = np.array([0.4, 0.4 + 0.6j, 0.4 + 1.2j])
MOST_MISMATCH = 0.25
"""The root-mean-square error of the pattern, as a share of the pattern, that a right rig has."""
LEAST_MISMATCH = 0.08  # Gain errors alone give this, so a wiring that fits better means nothing.


def best_tap_mm(rig: Rig) -> Point:
    """The place at which the two most alike sensors differ most."""
    centre_mm = (rig.area.low_mm + rig.area.high_mm) / 2
    candidates_mm = np.round(centre_mm + 0.8 * (places_mm(rig) - centre_mm))
    patterns = _expected(rig, candidates_mm)
    first, second = np.triu_indices(len(rig.sensors), 1)
    contrast = np.linalg.norm(patterns[:, first] - patterns[:, second], axis=2).min(axis=1)
    x_mm, y_mm = candidates_mm[contrast.argmax()].tolist()
    return x_mm, y_mm


def wiring_problems(
    rig: Rig, rate_hz: float, tap_mm: Point, window: Window, delays_us: list[float | None]
) -> list[str]:
    signals = (
        _transforms(rig, rate_hz, [window])[0] if rig.has_twin else np.array([delays_us], float).T
    )
    names = rig.sensor_names
    if unusable := [name for name, row in zip(names, signals, strict=True) if np.isnan(row).any()]:
        return [f"{', '.join(unusable)} showed no valid signal of the tap: tap again, more lightly"]
    mendings = _mendings(rig, np.array([tap_mm]), signals[None])
    if mendings is None:
        return [
            f"the signals do not fit a tap at ({tap_mm[0]:g}, {tap_mm[1]:g}) mm under any wiring: "
            "check where it fell, the sensors' position_mm and their gains"
        ]
    return mendings


def miswiring(rig: Rig, rate_hz: float, taps_mm: Array, windows: list[Window]) -> list[str]:
    """For a rig with a twin: what to mend, if another wiring explains these taps better."""
    signals = _transforms(rig, rate_hz, windows)
    whole = np.isfinite(signals).all((1, 2))
    return _mendings(rig, taps_mm[whole], signals[whole]) or [] if whole.any() else []


def _mendings(rig: Rig, taps_mm: Array, signals: Array) -> list[str] | None:
    """`signals` is (taps, sensors, features). None if they fit no wiring."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and `refine` does without.

    names, expected = rig.sensor_names, _expected(rig, taps_mm)

    def mismatch(pattern: Array) -> float:
        return float(np.linalg.norm(pattern - expected) / np.linalg.norm(expected))

    explanations = []
    for signs in _likely_signs(rig, signals):
        pattern = _pattern(rig, signals * signs[:, None])
        costs = (np.abs(pattern[:, :, None] - expected[:, None]) ** 2).sum(axis=(0, 3))
        places = linear_sum_assignment(costs)[1]
        explanations.append((mismatch(pattern[:, np.argsort(places)]), signs, places))
    least, signs, places = min(explanations, key=lambda explanation: explanation[0])
    as_wired = mismatch(_pattern(rig, signals))
    if least > MOST_MISMATCH:
        return None
    if as_wired <= np.clip(2 * least, LEAST_MISMATCH, MOST_MISMATCH):
        return []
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
            "or check that x and y of the taps run as in the rig file"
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


def _transforms(rig: Rig, rate_hz: float, windows: list[Window]) -> Array:
    """(taps, sensors, features)."""
    s, transforms = FREQUENCIES * drawn_modes(rig).first_rad_s / rate_hz, []
    for window in windows:
        values = window.samples[:, : len(rig.sensors)].astype(float)
        start = max(window.trigger_at - round(1 / s[0].real), window.trigger_at // 2)
        motion = values[start:] - values[:start].mean(axis=0)
        transforms.append(motion.T @ np.exp(-np.outer(np.arange(len(motion)), s)))
    return np.array(transforms)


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
    as_wired = np.ones(signals.shape[1])
    if not rig.has_twin:
        return [as_wired]
    directions = np.where(signals[:, :, 0].real.sum(0) < 0, -1.0, 1.0)
    return [
        as_wired,
        *(1 - 2 * np.eye(len(as_wired))),
        directions * (np.sign(directions.sum()) or 1),
    ]
