"""What one blow did: a window less its baseline and earlier motion, with its faults marked."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..detection.channels import Channels
from ..detection.sensor_faults import BRIDGED_SAMPLES
from ..detection.timing import Timing
from ..detection.window import Window
from ..rig import Rig
from .background import Background, despiked, fit_background
from .peaks import PeakFinder
from .signal_chain import FLAT_SAMPLES, Chain, has_repeats, is_cut_off, missing_tops, restore

DRIFT_PERIODS = 12  # By then the signature's exponential window has fallen below a millionth.
FEW_QUIET = 16  # Fewer samples than this tell the noise worse than the trigger knows it.
SIGNAL_IN_SIGMAS = 5  # Noise reaches this about once in two million samples.
DEAD_SHARE = 0.9  # Of the samples before the blow.
# A sensor's scale ends within this share of its stated range.
RAIL_SHARE = 0.98
# Beyond any sensor's reading, and below it; and float32's own rounding.
GARBAGE, STUCK, NOISE_FREE = 1e12, 1e-12, 1e-6


@dataclass(slots=True)
class Motion:
    start: int
    """The window's row at which `values` begin, a little before the blow."""
    values: Array
    """(sensors, samples), with nothing missing, and thinned by the timing's step."""
    noise: Array
    quiet: float
    """How many independent samples the baseline is worth."""
    peaks: list[float] = field(default_factory=list)
    peak_rows: list[float] = field(default_factory=list)
    background_errors: Array | None = None
    """Rows of how the subtracted earlier motion may be wrong, in units of the noise."""
    filled_errors: Array | None = None
    """(sensors, samples): how wrong a value that was filled in may be, in its sensor's unit."""
    aliased: Array | None = None
    """(sensors, samples): the size of the error that aliasing adds, as more of the noise."""
    seen: int | None = None
    """How many of the samples were read, if the rest was carried on."""
    clipped: list[int] = field(default_factory=list)
    unusable: list[int] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    chain: Chain | None = None
    """Set where values are held or coarsely rounded."""

    def usable_values(self, length: int) -> Array:
        values = self.values[:, :length]
        return np.delete(values, self.unusable, axis=0) if self.unusable else values

    def distrust(self, channel: int, rows: slice, by: float) -> None:
        if self.filled_errors is None:
            self.filled_errors = np.zeros(self.values.shape)
        self.filled_errors[channel, rows] = np.maximum(self.filled_errors[channel, rows], by)


class MotionReader:
    def __init__(self, rig: Rig, timing: Timing, lead: int) -> None:
        self._period, self._lead, self._step = timing.thinned.period, lead, timing.step
        self._ranges = [sensor.sheet.range for sensor in rig.sensors]
        # These can touch the end of their range for a single sample.
        self._sharp = [c for c, sensor in enumerate(rig.sensors) if not sensor.is_displacement]
        self._rails = [RAIL_SHARE * limit for limit in self._ranges]
        self._largest = np.minimum(2 * np.array(self._ranges), GARBAGE)[:, None]
        self._drift_until = timing.floating * DRIFT_PERIODS * self._period
        # How many terms of a line a steady drift leaves in each equivalent displacement.
        self._drift_terms = [0 if sensor.type.reads_strain else 2 for sensor in rig.sensors]
        self._fitted: tuple[bytes, Background] | None = None
        self._channels = Channels(rig, timing.sample_rate_hz)
        self._peaks = PeakFinder(rig, self._period)

    def read(self, window: Window) -> Motion:
        motion, raw = self._without_background(window)
        self._find_peaks(motion, raw)
        if not self._period:  # A twin knows how little a sensor may move, and judges that itself.
            _mark_silent(motion)
        if motion.clipped:
            motion.flags.append("clipped")
        return motion

    def prepare(self, opening: Window) -> None:
        """Fits the earlier motion of a window that has only begun, so that `read` need not."""
        self._without_background(opening)

    def _without_background(self, window: Window) -> tuple[Motion, Array]:
        if window.rest is not None:
            return self._without_rest(window, window.rest)
        start = max(
            window.trigger_at - self._lead,
            (window.trigger_at + window.calm_at) // 2,
            2 * self._step,
        )
        count = min(max((start - window.calm_at) // self._step, FEW_QUIET), start // self._step)
        rows, chain = window.samples[start - count * self._step :, : len(self._ranges)], None
        if has_repeats(rows[: count * self._step]):
            rows, chain = restore(rows, count * self._step)
        raw = thin(rows, self._step).T.astype(np.float64, order="C")
        motion = Motion(start, raw[:, count:], window.noise, count, flags=list(window.flags))
        motion.unusable += window.unaligned
        if 0 in (np.abs(raw) <= self._largest).tobytes():
            raw[np.abs(raw) > self._largest] = np.nan
            self._fill(motion, raw, count)
        quiet = raw[:, :count].tobytes()
        least_noise = chain.noise / self._step**0.5 if chain else None
        if self._fitted is None or self._fitted[0] != quiet or chain:
            background = fit_background(raw[:, :count], least_noise, self._channels, self._period)
            self._fitted = (quiet, background)
        baseline, motion.noise, tones = self._fitted[1]
        if count < FEW_QUIET:
            motion.noise = np.fmax(motion.noise, window.noise / self._step**0.5)
        if chain:
            motion.chain = chain
            motion.quiet = 1 / (1 / count + float(np.max(chain.offsets / motion.noise)) ** 2)
        motion.values = motion.values - baseline
        if tones:
            earlier, motion.background_errors = tones.carry_on(motion.values.shape[1])
            motion.values -= earlier
            if chain:
                offset = np.full(motion.values.shape[1], motion.quiet**-0.5)
                motion.background_errors = np.vstack([motion.background_errors, offset])
        return motion, raw[:, count:]

    def _without_rest(self, window: Window, rest: Array) -> tuple[Motion, Array]:
        raw = thin(window.samples[:, : len(rest)], self._step).T.astype(np.float64, order="C")
        noise = np.fmax(window.noise / self._step**0.5, STUCK)
        motion = Motion(0, raw, noise, FEW_QUIET, flags=list(window.flags))
        raw[np.abs(raw) > self._largest] = np.nan
        raw[np.isnan(rest)] = np.nan
        self._fill(motion, raw, 0)
        motion.values = raw - np.nan_to_num(rest)[:, None]
        return motion, raw

    def carry_drift_on(self, motion: Motion) -> None:
        """A floating plate goes on at the speed that it has, long after the window."""
        count = motion.values.shape[1]
        last = min(2 * self._period, motion.values.shape[1] // 2)
        if last < 2 or count >= self._drift_until:
            return
        more = self._drift_until - count
        line = np.vander(np.arange(-last, more), 2, increasing=True).T
        taper = np.hanning(last + 2)[1:-1]
        motion.seen, motion.values = count, np.pad(motion.values, ((0, 0), (0, more)))
        if motion.filled_errors is not None:
            motion.filled_errors = np.pad(motion.filled_errors, ((0, 0), (0, more)))
        if motion.background_errors is not None:
            motion.background_errors = np.pad(motion.background_errors, ((0, 0), (0, more)), "edge")
        fits = {
            terms: np.linalg.pinv(line[:terms, :last] * taper) for terms in {*self._drift_terms}
        }
        for channel, terms in enumerate(self._drift_terms):
            ending = motion.values[channel, count - last : count]
            drift = (ending * taper) @ fits[terms] @ line[:terms]
            motion.values[channel, count:] = drift[last:]
            motion.distrust(channel, slice(count, None), float((ending - drift[:last]).std()))

    def _fill(self, motion: Motion, raw: Array, quiet: int) -> None:
        missing = np.isnan(raw)
        everywhere = missing.sum(0) == len(raw)
        for channel in np.flatnonzero(missing.any(1)).tolist():
            row, absent, limit = raw[channel], missing[channel], self._ranges[channel]
            if absent[:quiet].sum() > DEAD_SHARE * quiet and not everywhere.any() or absent.all():
                row[:] = 0
                motion.unusable.append(channel)
                continue
            row[absent] = np.interp(np.flatnonzero(absent), np.flatnonzero(~absent), row[~absent])
            size, steepest = np.ptp(row), np.abs(np.diff(row)).max()
            edges = np.flatnonzero(np.diff(absent, prepend=False, append=False))
            for begin, end in edges.reshape(-1, 2).tolist():
                rows = slice(max(begin - quiet, 0), max(end - quiet, 0))
                if not rows.stop:
                    continue
                if (
                    abs(row[begin - 1]) > self._rails[channel] - 2 * steepest
                    and not everywhere[begin]
                ):
                    row[begin:end] = math.copysign(limit, row[begin - 1])
                    self._mark_clipped(motion, channel, rows, size)
                elif end - begin > BRIDGED_SAMPLES:
                    if not everywhere[begin:end].all():
                        motion.unusable.append(channel)
                        break
                    motion.distrust(channel, rows, size / 2)
                    motion.flags += [] if "gap" in motion.flags else ["gap"]
                elif self._channels.derivatives[channel]:  # A rate is too rough to bridge exactly.
                    near = row[max(begin - BRIDGED_SAMPLES, 0) : end + BRIDGED_SAMPLES]
                    motion.distrust(channel, rows, float(np.ptp(near)) / 2)

    def _mark_clipped(self, motion: Motion, channel: int, rows: slice, size: float) -> None:
        if channel not in motion.clipped:
            motion.clipped.append(channel)
        # The longer a peak is cut off, the more of it is missing.
        share = (rows.stop - rows.start) / (2 * self._period) if self._period else 1
        motion.distrust(channel, rows, size * min(share, 1) / 2)

    def _find_peaks(self, motion: Motion, raw: Array) -> None:
        peaks = self._peaks.find(motion.values, motion.noise)
        if any(peak.is_spike for peak in peaks):
            scales = self._peaks.spike_scales(motion.values, motion.noise)
            motion.values = despiked(motion.values, scales)
            peaks = self._peaks.find(motion.values, motion.noise)
        tops = np.array([[raw.item(channel, peak.row)] for channel, peak in enumerate(peaks)])
        repeats = (raw == tops).sum(1).tolist()
        for channel, peak in enumerate(peaks):
            if channel in motion.unusable:
                pass
            elif abs(peak.value) < STUCK:
                motion.unusable.append(channel)
            elif (
                repeats[channel] >= FLAT_SAMPLES or abs(tops.item(channel)) >= self._rails[channel]
            ):
                self._mark_flat_tops(motion, channel, raw[channel], peak.value)
            cut_off = channel in motion.clipped
            motion.peaks.append(peak.value if cut_off else peak.fitted_value)
            motion.peak_rows.append(peak.fitted_row)

    def _mark_flat_tops(self, motion: Motion, channel: int, raw: Array, top: float) -> None:
        """A top at the end of the range, or a flat one, means that something is saturated."""
        noise = motion.noise[channel]
        if channel in motion.clipped or not NOISE_FREE < noise / abs(top) < 1 / SIGNAL_IN_SIGMAS:
            return
        # Noise repeats a value by chance at times, but then its neighbours are close to it.
        step = max(motion.chain.steps[channel] if motion.chain else 0.0, noise / 2)
        for extreme in (raw.max(), raw.min()):
            flat = np.flatnonzero(raw == extreme)
            far = abs(motion.values[channel, flat[0]]) > SIGNAL_IN_SIGMAS * noise
            at_rail = abs(extreme) >= self._rails[channel] and channel in self._sharp
            if far and (at_rail or is_cut_off(raw, flat, step)):
                self._mark_clipped(motion, channel, slice(flat[0], flat[-1] + 1), abs(top))
                for rows, missing in missing_tops(raw, flat) if self._period else ():
                    motion.values[channel, rows] += missing
                    motion.distrust(channel, rows, float(np.abs(missing).max()))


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
