"""Ways for a blow's record to go wrong. Each takes a bench and gives samples and the true place."""

import copy

import numpy as np

from impactd.models.bench import Blow

LEAD_PERIODS = 4


def spoil(samples, change, bench):
    """Changes one channel of the samples, picked at random."""
    channel = bench.random.integers(samples.shape[1])
    change(samples, samples[:, channel], samples[:50, channel].mean(), channel, bench)
    return samples


def _on_channel(change):
    def fault(bench):
        blow = bench.random_blow()
        return spoil(bench.record(blow, LEAD_PERIODS)[0], change, bench), (blow.x_mm, blow.y_mm)

    return fault


def _swap(samples, row, rest, channel, bench):
    other = (channel + bench.random.integers(1, samples.shape[1])) % samples.shape[1]
    samples[:, [channel, other]] = samples[:, [other, channel]]


def _dead(samples, row, rest, channel, bench):
    row[:] = bench.random.normal(rest, row[:50].std(), len(row))


def _stuck(samples, row, rest, channel, bench):
    row[:] = rest


def _scaled(*gains):
    def change(samples, row, rest, channel, bench):
        row[:] = rest + bench.random.choice(gains) * (row - rest)

    return change


def _clipped(samples, row, rest, channel, bench):
    reach = np.abs(row - rest).max() / 2
    row[:] = row.clip(rest - reach, rest + reach)


def _slipped(*lags):
    def change(samples, row, rest, channel, bench):
        row[:] = np.interp(
            np.arange(len(row)) - bench.random.choice(lags), np.arange(len(row)), row
        )

    return change


def _gap(samples, row, rest, channel, bench):
    period = round(bench.period_s * bench.sample_rate_hz)
    start = LEAD_PERIODS * period + bench.random.integers(period)
    samples[start : start + bench.random.integers(5, period)] = np.nan


def moved(bench, channel, by_mm, angle=0.6):
    other = copy.copy(bench)
    other.sensors_mm = bench.sensors_mm.copy()
    other.sensors_mm[channel] += by_mm * np.array([np.cos(angle), np.sin(angle)])
    return other


def _moved(bench):
    blow = bench.random_blow()
    channel = bench.random.integers(len(bench.sensors_mm))
    return moved(bench, channel, 10, bench.random.uniform(0, 7)).record(blow)[0], (
        blow.x_mm,
        blow.y_mm,
    )


def _two_at_once(bench):
    first, second = bench.random_blow(), bench.random_blow()
    lead_s, rate_hz = LEAD_PERIODS * bench.period_s, bench.sample_rate_hz
    count = round(3 * lead_s * rate_hz)
    later_s = bench.random.uniform(0, bench.period_s)
    signals = bench.strike(first).at(-lead_s, count, rate_hz) + bench.strike(second).at(
        -lead_s - later_s, count, rate_hz
    )
    return bench.read(signals), (first.x_mm, first.y_mm)


def _outside(bench):
    area, half_mm = bench.rig.area, np.array(bench.rig.plate.size_mm) / 2
    place_mm = bench.random.uniform(area.low_mm, area.high_mm)
    axis = bench.random.integers(2)
    beyond_mm = bench.random.uniform(0.2, 0.7) * (half_mm - area.high_mm)[axis]
    place_mm[axis] = bench.random.choice([-1, 1]) * (area.high_mm[axis] + beyond_mm)
    return bench.record(bench.random_blow(place_mm))[0], place_mm


def _noise(bench):
    samples = bench.record(Blow(0, 0, 0.1, 1e-3))[0]
    samples[len(samples) // 2 :] += bench.random.normal(0, 0.1, samples[len(samples) // 2 :].shape)
    return samples, (np.inf, np.inf)


CHANNEL_FAULTS = {
    "two channels swapped": _swap,
    "dead channel": _dead,
    "stuck channel": _stuck,
    "inverted channel": _scaled(-1),
    "clipped channel": _clipped,
    "gain off by half": _scaled(0.5, 1.5),
    "channel slipped by 3 to 10 samples": _slipped(-3, 3, 3, 5, -10),
}
FAULTS = {
    **{name: _on_channel(change) for name, change in CHANNEL_FAULTS.items()},
    "gap": _on_channel(_gap),
    "sensor moved by 10 mm": _moved,
    "two blows at once": _two_at_once,
    "blow outside the area": _outside,
    "plain noise": _noise,
}
SMALL_FAULTS = {
    "gain off by 5 %": _scaled(1.05),
    "slipped by 1 sample": _slipped(1),
}
