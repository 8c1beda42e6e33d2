"""What one blow did: a window less its baseline and earlier motion, with its faults marked."""

import math
from dataclasses import dataclass, field

import numpy as np

from .arrays import Array
from .rig import Rig
from .timing import Timing
from .tones import Tones, fit_tones
from .window import Window

BRIDGED_SAMPLES = 2
DRIFT_PERIODS = 12
FEW_QUIET = 16
SIGNAL_IN_SIGMAS = 5


@dataclass(slots=True)
class Motion:
    start: int
    """The window's row at which `values` begin, a little before the blow."""
    values: Array
    """(sensors, samples), with nothing missing, and thinned by the timing's step."""
    noise: Array
    quiet: int
    """How many samples gave the baseline."""
    peaks: list[float] = field(default_factory=list)
    peak_rows: list[float] = field(default_factory=list)
    background_doubt: Array | None = None
    """Rows of how the subtracted earlier motion may be wrong, in units of the noise."""
    filled_doubt: Array | None = None
    """Per sample, how wrong a value that was filled in may be."""
    seen: int | None = None
    """How many of the samples were read, if the rest was carried on."""
    clipped: list[int] = field(default_factory=list)
    unusable: list[int] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    def distrust(self, rows: slice, by: float) -> None:
        if self.filled_doubt is None:
            self.filled_doubt = np.zeros(self.values.shape[1])
        self.filled_doubt[rows] = np.maximum(self.filled_doubt[rows], by)


class MotionReader:
    def __init__(self, rig: Rig, timing: Timing, lead: int) -> None:
        self._period, self._lead, self._step = timing.thinned.period, lead, timing.step
        self._ranges = [sensor.sheet.range_mm for sensor in rig.sensors]
        self._largest = min(2 * max(self._ranges), 1e12)  # No sensor reads more, so it is garbage.
        self._drift_until = timing.floating * DRIFT_PERIODS * self._period
        self._fitted: tuple[bytes, Array, Array, Tones | None] | None = None
        self._channels = np.arange(len(rig.sensors))[:, None]
        # A parabola through many samples where the motion is slow, since noise lifts a maximum.
        self._reach = max(1, self._period // 24)
        self._around = np.arange(-self._reach, self._reach + 1)
        parabola = np.linalg.pinv(np.vander(self._around, 3, increasing=True)).T
        self._peak_fit = np.column_stack(
            [parabola, np.eye(len(parabola))[:, self._reach - 1 :][:, :3]]
        )

    def read(self, window: Window) -> Motion:
        motion, raw = self._without_background(window)
        self._find_peaks(motion, raw)
        if not self._period:  # A twin knows how little a sensor may move, and judges that itself.
            _mark_silent(motion)
        if self._drift_until:
            self._carry_drift_on(motion)
        if motion.clipped:
            motion.flags.append("clipped")
        return motion

    def prepare(self, opening: Window) -> None:
        """Fits the earlier motion of a window that has only begun, so that `read` need not."""
        self._without_background(opening)

    def _without_background(self, window: Window) -> tuple[Motion, Array]:
        start = max(
            window.trigger_at - self._lead,
            (window.trigger_at + window.calm_at) // 2,
            2 * self._step,
        )
        count = min(max((start - window.calm_at) // self._step, 16), start // self._step)
        rows = thin(window.samples[start - count * self._step :], self._step)
        raw = rows[:, : len(self._ranges)].T.astype(np.float64, order="C")
        motion = Motion(start, raw[:, count:], window.noise, count, flags=list(window.flags))
        motion.unusable += window.unaligned
        if not np.abs(raw).max() <= self._largest:
            raw[np.abs(raw) > self._largest] = np.nan
            self._fill(motion, raw)
        quiet = raw[:, :count].tobytes()
        if self._fitted is None or self._fitted[0] != quiet:
            self._fitted = (quiet, *self._background(raw[:, :count]))
        _, baseline, motion.noise, tones = self._fitted
        if count < FEW_QUIET:
            motion.noise = np.fmax(motion.noise, window.noise / self._step**0.5)
        motion.values = motion.values - baseline
        if tones:
            earlier, motion.background_doubt = tones.carry_on(motion.values.shape[1])
            motion.values -= earlier
        return motion, raw[:, count:]

    def _carry_drift_on(self, motion: Motion) -> None:
        """A floating plate goes on at the speed that it has, long after the window."""
        count = motion.values.shape[1]
        last = min(2 * self._period, motion.values.shape[1] // 2)
        if last < 2 or count >= self._drift_until:
            return
        line = np.vander(np.arange(-last, self._drift_until - count), 2).T
        smooth = np.hanning(last + 2)[1:-1]
        drift = (motion.values[:, -last:] * smooth) @ np.linalg.pinv(line[:, :last] * smooth) @ line
        ringing = float((motion.values[:, -last:] - drift[:, :last]).std())
        motion.seen = count
        motion.values = np.hstack([motion.values, drift[:, last:]])
        if motion.filled_doubt is not None:
            motion.filled_doubt = np.pad(motion.filled_doubt, (0, self._drift_until - count))
        if motion.background_doubt is not None:
            motion.background_doubt = np.pad(
                motion.background_doubt, ((0, 0), (0, self._drift_until - count)), "edge"
            )
        motion.distrust(slice(count, None), ringing)

    def _fill(self, motion: Motion, raw: Array) -> None:
        missing = np.isnan(raw)
        everywhere = missing.sum(0) == len(raw)
        for channel in np.flatnonzero(missing.any(1)).tolist():
            row, absent, limit = raw[channel], missing[channel], self._ranges[channel]
            if absent[: motion.quiet].mean() > 0.9 and not everywhere.any() or absent.all():
                row[:] = 0
                motion.unusable.append(channel)
                continue
            row[absent] = np.interp(np.flatnonzero(absent), np.flatnonzero(~absent), row[~absent])
            size, steepest = np.ptp(row), np.abs(np.diff(row)).max()
            edges = np.flatnonzero(np.diff(absent, prepend=False, append=False))
            for begin, end in edges.reshape(-1, 2).tolist():
                rows = slice(max(begin - motion.quiet, 0), max(end - motion.quiet, 0))
                if not rows.stop:
                    continue
                if abs(row[begin - 1]) > 0.98 * limit - 2 * steepest and not everywhere[begin]:
                    row[begin:end] = math.copysign(limit, row[begin - 1])
                    self._mark_clipped(motion, channel, rows, size)
                elif end - begin > BRIDGED_SAMPLES:
                    if not everywhere[begin:end].all():
                        motion.unusable.append(channel)
                        break
                    motion.distrust(rows, size / 2)
                    motion.flags += [] if "gap" in motion.flags else ["gap"]

    def _mark_clipped(self, motion: Motion, channel: int, rows: slice, size: float) -> None:
        if channel not in motion.clipped:
            motion.clipped.append(channel)
        # The longer a peak is cut off, the more of it is missing.
        share = (rows.stop - rows.start) / (2 * self._period) if self._period else 1
        motion.distrust(rows, size * min(share, 1) / 2)

    def _background(self, quiet: Array) -> tuple[Array, Array, Tones | None]:
        """The baseline, the noise, and the tones of a plate that was not at rest."""
        count = quiet.shape[1]
        baseline = quiet.sum(1, keepdims=True) / count
        quiet = quiet - baseline
        power = np.vecdot(quiet, quiet) + 1e-30
        memory = np.vecdot(quiet[:, 1:], quiet[:, :-1]) / power
        noise = np.sqrt(power / max(count - 1, 1))
        at_rest = memory.max() < min(4 / count**0.5, 0.7) and power.max() < 9 * power.min()
        if at_rest or not self._period or count < 8:
            return baseline, noise, None
        # Second differences hardly feel the plate's slow motion, and their median no spike.
        bends = np.sort(np.abs(quiet[:, 2:] + quiet[:, :-2] - 2 * quiet[:, 1:-1]), axis=1)
        jitter = bends[:, bends.shape[1] // 2] / (0.6745 * 6**0.5) + 1e-9
        if (bends[:, -1] > 12 * jitter).any():
            quiet = _despike(quiet, jitter)
        tones = fit_tones(quiet, jitter, self._period)
        # What no tone explains is noise, such as that of a head that averages.
        return baseline, jitter * max(tones.excess, 1) ** 0.5 if tones else noise, tones

    def _find_peaks(self, motion: Motion, raw: Array, despiked: bool = False) -> None:
        values, reach = motion.values, self._reach
        last = values.shape[1] - 1
        rows = np.abs(values).argmax(1)
        near = values[self._channels, np.minimum(np.abs(rows[:, None] + self._around), last)]
        fits = zip(
            rows.tolist(), (near @ self._peak_fit).tolist(), motion.noise.tolist(), strict=True
        )
        motion.peaks, motion.peak_rows = [], []
        for channel, (row, (height, slope, bend, before, top, after), noise) in enumerate(fits):
            stands_out = min(abs(top - before), abs(top - after)) > 6 * noise + 0.25 * abs(top)
            if stands_out and self._period >= 32 and not despiked:
                motion.values = _despike(values, motion.noise + np.abs(values).mean(1) / 16)
                return self._find_peaks(motion, raw, despiked=True)
            shift = min(max(-slope / (2 * bend), -reach), reach) if bend * top < 0 else 0.0
            motion.peaks.append(height + (slope + bend * shift) * shift)
            motion.peak_rows.append(row + shift)
            if channel in motion.unusable:
                continue
            if abs(top) < 1e-12:
                motion.unusable.append(channel)  # Stuck.
            elif (
                row + 2 <= last
                and raw[channel, row] == raw[channel, row + 1] == raw[channel, row + 2]
            ):
                self._mark_flat_top(motion, channel, raw[channel], row, top)
            if channel in motion.clipped:
                motion.peaks[-1] = top

    def _mark_flat_top(
        self, motion: Motion, channel: int, raw: Array, row: int, top: float
    ) -> None:
        """Noise never repeats itself three times, so an amplifier or a converter is saturated."""
        flat = np.flatnonzero(raw == raw[row])
        noisy = motion.noise[channel] > 1e-6 * abs(top)
        if noisy and channel not in motion.clipped and abs(top) > 20 * motion.noise[channel]:
            self._mark_clipped(motion, channel, slice(flat[0], flat[-1] + 1), abs(top))


def _mark_silent(motion: Motion) -> None:
    """A channel is dead if it shows only noise, and none of the others is anywhere near that."""
    sigmas = np.abs(motion.peaks) / motion.noise
    silent = sigmas < SIGNAL_IN_SIGMAS
    if 2 * silent.sum() < len(silent) and sigmas[~silent].min() > 4 * SIGNAL_IN_SIGMAS:
        motion.unusable += [c for c in np.flatnonzero(silent).tolist() if c not in motion.unusable]


def thin(rows: Array, step: int) -> Array:
    """Means of `step` rows, of those that are valid."""
    if step == 1:
        return rows
    cells = rows[: len(rows) // step * step].reshape(-1, step, rows.shape[1])
    ones = np.ones(step, np.float32)
    means = ones @ cells / step
    if math.isnan(means.sum()):
        counts = ones @ np.isfinite(cells)
        means = ones @ np.nan_to_num(cells) / np.where(counts > 0, counts, np.nan)
    return means


def _despike(values: Array, noise: Array) -> Array:
    before, middle, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    median = np.clip(middle, np.minimum(before, after), np.maximum(before, after))
    cleaned = values.copy()
    cleaned[:, 1:-1] = np.where(np.abs(middle - median) > 6 * noise[:, None], median, middle)
    return cleaned
