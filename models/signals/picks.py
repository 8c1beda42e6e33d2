"""Arrival times, in rows of a motion and to a fraction of one. NaN where a sensor has none."""

import math

import numpy as np

from ..arrays import Array
from .motion import SIGNAL_IN_SIGMAS, Motion

# Stored models were trained on picks at these shares, so they are part of the model's format.
ARRIVAL_SHARE_OF_PEAK = 0.01
ENERGY_SHARE = 0.05
LEAST_FOR_AIC = 8


def arrivals(motion: Motion) -> list[float]:
    """Where each channel first passes a share of its own peak, so that its gain does not count."""
    levels = [
        max(SIGNAL_IN_SIGMAS * noise, ARRIVAL_SHARE_OF_PEAK * abs(peak))
        for noise, peak in zip(motion.noise.tolist(), motion.peaks, strict=True)
    ]
    size = np.abs(motion.values[:, : int(max(motion.peak_rows)) + 3])
    above = size > np.array(levels)[:, None]
    rows = (above[:, 1:] & above[:, :-1]).argmax(1).tolist()
    found = []
    for channel, (row, level) in enumerate(zip(rows, levels, strict=True)):
        before, after = size.item(channel, max(row - 1, 0)), size.item(channel, row)
        if after <= level or channel in motion.unusable:
            found.append(math.nan)
        else:
            found.append(row - (after - level) / (after - before) if before <= level else row)
    return found


def aic_arrivals(motion: Motion) -> Array:
    """The split of noise from signal, up to the peak, with the least AIC (Maeda, 1985)."""
    found = np.full(len(motion.values), np.nan)
    for channel, (values, peak_row) in enumerate(zip(motion.values, motion.peak_rows, strict=True)):
        energy = np.cumsum(values[: int(peak_row) + 1] ** 2 + motion.noise[channel] ** 2 / 4)
        if (count := len(energy)) < LEAST_FOR_AIC:
            continue
        before = np.arange(1, count)
        curve = before * np.log(energy[:-1] / before)
        curve += (count - before) * np.log((energy[-1] - energy[:-1]) / (count - before) + 1e-300)
        row = 1 + int(curve[1:-1].argmin())
        left, middle, right = curve[row - 1 : row + 2].tolist()
        found[channel] = (
            row + min(max((left - right) / (left + right - 2 * middle + 1e-9), -1), 1) / 2
        )
    return found


def energy_arrivals(motion: Motion, length: int) -> Array:
    """When a share of the energy is in. A dispersive wave has no sharp front, but it has this."""
    energy = np.cumsum(motion.values[:, :length] ** 2 - motion.noise[:, None] ** 2, axis=1)
    level = ENERGY_SHARE * energy[:, -1]
    rows = np.maximum((energy >= level[:, None]).argmax(1), 1)
    channels = np.arange(len(energy))
    before, after = energy[channels, rows - 1], energy[channels, rows]
    return rows - ((after - level) / np.maximum(after - before, 1e-300)).clip(0, 1)


def mean_frequency(motion: Motion, length: int) -> float:
    """In radians per row, of all channels over so many rows. A softer tip lowers it."""
    values = motion.usable_values(length)
    # White noise adds as much to a change over two rows as over one, and so drops out.
    steps, strides = values[:, 1:-1] - values[:, :-2], values[:, 2:] - values[:, :-2]
    change = float(np.vdot(strides, strides) - np.vdot(steps, steps))
    power = float(np.vdot(values[:, 1:], values[:, :-1]))
    return min(math.sqrt(max(change, 0) / (3 * power)), math.pi) if power > 0 else math.pi
