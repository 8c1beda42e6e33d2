"""Finds blows in a stream.

Each channel has a band, measured afresh at the start of each frame. Frames lie on a schedule
that depends on sample indices alone, so the events do not depend on how the stream is cut.
"""

from collections.abc import Iterator

import numpy as np

from . import ringing
from .arrays import Array
from .band import HALF_WIDTH_IN_SIGMAS, Gate, measure_band
from .block import Block
from .history import History
from .rig import Rig
from .timing import Timing
from .window import Onset, Window

ARMING = 48
# The longest frame is so many samples, but within these times.
LONGEST_FRAME, FRAME_LIMITS_S = 32768, (0.02, 0.25)
LONGEST_BLOCK = 16384
# In half-widths. For white noise these are 6.6 and 4.3 standard deviations.
STRONG, WEAK = 3.5, 2.3
# A few modes that ring down overshoot their recent band far less than noise does.
RINGING_STRONG, RINGING_WEAK = 2.0, 1.5
REST_CELLS = 12
FLICKER_LEVELS = 3


class Trigger:
    def __init__(self, rig: Rig, timing: Timing) -> None:
        self.timing = timing
        self.rejected = 0
        """Excursions that no second channel confirmed."""
        self._sensors = sensors = len(rig.sensors)
        steps = np.array([sensor.sheet.resolution_um / 1e3 for sensor in rig.sensors])
        self._least_excursion = np.maximum(4 * steps, rig.trigger.level or 0)
        least, most = (int(limit_s * timing.sample_rate_hz) for limit_s in FRAME_LIMITS_S)
        self._longest_frame = max(min(LONGEST_FRAME, most), least, 256)
        self._cell = max(1, timing.period // ringing.CELLS_PER_PERIOD)
        keep = timing.pre_trigger + timing.longest + timing.coincidence
        keep = max(keep, 2 * self._longest_frame + ringing.MOST_CELLS * self._cell) + 8
        self._history = History(len(rig.channels), keep, LONGEST_BLOCK)
        self._unaligned = np.full(sensors, -1)  # The last sample at which each channel was.
        self._rest_middle = self._rest_half = np.full(sensors, np.nan)
        self._restart(0)

    def _restart(self, first: int) -> None:
        self._history.restart(first)
        self._first = self._calm_from = first
        self._at = self._frame_end = first + ARMING
        self._ringing = False
        self._candidate: tuple[int, int] | None = None  # Its sample and its channel.
        self._fired_at: int | None = None
        self._predictor: ringing.Predictor | None = None

    @property
    def busy(self) -> bool:
        return self._candidate is not None or self._fired_at is not None

    @property
    def noise(self) -> Array:
        return self._rest_half / HALF_WIDTH_IN_SIGMAS

    @property
    def history(self) -> History:
        return self._history

    @property
    def calm_from(self) -> int:
        """The sample from which nothing has pushed the plate."""
        return self._calm_from

    def retimed(self, rig: Rig, timing: Timing) -> "Trigger":
        """A trigger that goes on from here with other windows. Only between blows."""
        other, history = Trigger(rig, timing), self._history
        first = max(history.first, history.end - min(timing.pre_trigger, LONGEST_BLOCK))
        other._restart(first)
        other._history.append(history.rows(first, history.end))
        other._at = other._frame_end = max(history.end, first + ARMING)
        other._calm_from = max(first, min(self._calm_from, history.end - 4))
        other._ringing, other.rejected = self._ringing, self.rejected
        other._rest_middle, other._rest_half = self._rest_middle, self._rest_half
        return other

    def feed(self, block: Block) -> Iterator[Onset | Window]:
        missing = block.first - self._history.end
        if missing > self.timing.longest or (missing and self._history.end == self._first):
            yield from self._close_window("gap")
            self._restart(block.first)
        elif missing > 0:
            lost = np.full((missing, block.samples.shape[1]), np.nan, np.float32)
            yield from self.feed(Block(self._history.end, lost))
        if block.unaligned:
            self._unaligned[[c for c in block.unaligned if c < self._sensors]] = block.end
        for start in range(0, len(block.samples), LONGEST_BLOCK):
            self._history.append(block.samples[start : start + LONGEST_BLOCK])
            while self._at < self._history.end or self._fired_at is not None:
                if self._fired_at is not None:
                    if self._history.end < self._at:
                        break
                    if self._window_is_complete(self._fired_at):
                        yield from self._close_window()
                elif onset := (self._confirm() if self._candidate else self._watch()):
                    yield onset

    def opening(self) -> Window | None:
        """What there is so far of the window under way."""
        return None if self._fired_at is None else self._window(self._fired_at, ())

    def _window(self, fired_at: int, flags: tuple[str, ...]) -> Window:
        first = max(fired_at - self.timing.pre_trigger, self._first)
        samples = self._history.rows(first, min(self._at, self._history.end)).copy()
        unaligned = tuple(np.flatnonzero(self._unaligned > first).tolist())
        return Window(
            first,
            samples,
            fired_at - first,
            self.noise,
            flags,
            unaligned,
            max(self._calm_before - first, 0),
        )

    def flush(self) -> Iterator[Window]:
        """At the end of a stream: the blow under way, with as much as there is of it."""
        return self._close_window()

    def _rows(self, start: int, stop: int) -> Array:
        return self._history.rows(start, stop)[:, : self._sensors]

    def _watch(self) -> Onset | None:
        if self._at >= self._frame_end:
            self._start_frame()
        start, stop = self._at, min(self._frame_end, self._history.end)
        if crossing := self._gate.first_hit(self._rows(start - 1, stop)):
            stop = start + crossing[0]
        if self._predictor or (self._ringing and self.timing.period):
            surprise, rest = self._follow_motion(start, stop)
            if surprise is not None and (rest is None or surprise <= rest):
                return self._fire(max(surprise - 2 * self._cell, self._frame_start))
            if rest is not None:
                self._ringing = False
                self._calm_from = rest - (REST_CELLS - 1) * self._cell
                self._at = rest + 1
                self._set_band(self._rest_middle, self._rest_half)
                self._frame_end, self._predictor = rest + 1 + 2 * self.timing.period, None
                return None
        self._at = stop
        if crossing and not self._ringing:
            # Hum that has not shown a whole cycle yet outgrows an old band, but not a fresh one.
            calm = stop - self._calm_from
            if calm < 3 * self._longest_frame and stop - calm // 6 > self._frame_start + calm // 24:
                self._at = self._frame_end = stop - calm // 6
                return None
        if crossing:
            self._candidate = (stop, crossing[1])
            self._at = max(stop - self.timing.coincidence, self._frame_start)
        return None

    def _start_frame(self) -> None:
        at, timing = self._at, self.timing
        calm = at - self._calm_from
        # Early in the ringing, each new period says much about how it will go on.
        early = calm < ringing.MOST_CELLS * self._cell
        frame = 3 * calm if not self._ringing else calm // 2 if early else calm
        frame = min(max(frame, 8), self._longest_frame)
        seen = min(max(calm // 2, 2 * timing.window) if self._ringing else calm, calm)
        rows = self._rows(at - min(seen, 2 * self._longest_frame), at)
        middle, half = measure_band(rows)
        if self._ringing:
            settled = not (half > 1.5 * self._rest_half).any()
            if settled or calm > 100 * timing.window:
                self._ringing = False
                self._calm_from = at - len(rows)
                calm = len(rows)
        if np.isfinite(half).sum() < min(2, self._sensors):  # Nothing could fire, so arm afresh.
            self._calm_from, self._ringing, frame, calm = at, False, ARMING, 0
        if not self._ringing:
            self._rest_middle, self._rest_half = middle, half
        self._set_band(middle, half)
        self._frame_end = at + frame
        self._predictor = None
        count = min((calm - 3) // self._cell + 1, ringing.MOST_CELLS)
        enough = count >= (ringing.LEAST_CELLS if self._ringing else ringing.MOST_CELLS)
        if timing.period and enough and (self._ringing or _tonal(rows, half)):
            cells = ringing.cells_of(self._rows(at - 3 - (count - 1) * self._cell, at), self._cell)
            least_surprise = np.fmax(self._least_excursion, 0.3 * self._rest_half)
            self._predictor = ringing.Predictor(cells, least_surprise, not self._ringing)

    def _set_band(self, middle: Array, half: Array) -> None:
        strong, weak = STRONG * half, WEAK * half
        if self._ringing and self.timing.period:
            rest = np.where(np.isnan(self._rest_half), half, self._rest_half)
            motion = np.maximum(half - rest, 0.6 * np.fmax.reduce(half - rest, initial=0))
            strong = STRONG * rest + RINGING_STRONG * motion
            weak = WEAK * rest + RINGING_WEAK * motion
        strong = np.maximum(strong, self._least_excursion)
        self._weak = np.maximum(weak, self._least_excursion / 2)
        self._middle, self._gate = middle, Gate(middle, strong)
        self._frame_start = self._at

    def _follow_motion(self, start: int, stop: int) -> tuple[int | None, int | None]:
        """The first sample that defies the prediction, and the first with the plate at rest."""
        cell = self._cell
        first = start + (self._frame_start - 1 - start) % cell
        if first >= stop:
            return None, None
        behind = ringing.LOOK_BACK + 1 if self._predictor else REST_CELLS - 1
        cells = ringing.cells_of(self._rows(first - 2 - behind * cell, stop), cell)
        surprise = self._predictor.first_surprise(cells) if self._predictor else None
        rest = -1
        if self._ringing:
            recent = cells[behind - REST_CELLS + 1 :]
            moving = np.abs(recent - self._rest_middle) > 1.2 * self._rest_half
            rest = np.logical_or.reduce(moving, 1).tobytes().find(bytes(REST_CELLS))
        return (
            None if surprise is None else first + surprise * cell,
            None if rest < 0 else first + rest * cell,
        )

    def _confirm(self) -> Onset | None:
        assert self._candidate is not None
        hit, channel = self._candidate
        deadline = hit + self.timing.coincidence
        stop = min(deadline, self._history.end)
        reach = self._weak.copy()
        reach[channel] = np.inf
        if self._sensors == 1 or Gate(self._middle, reach).first_hit(
            self._rows(self._at - 1, stop)
        ):
            return self._fire(hit)
        self._at = stop
        if stop == deadline:
            self._candidate = None
            self.rejected += 1
        return None

    def _fire(self, sample: int) -> Onset:
        self._candidate, self._fired_at = None, sample
        self._calm_before = self._calm_from
        self._at = sample + self.timing.window
        return Onset(sample)

    def _window_is_complete(self, fired_at: int) -> bool:
        """If the blow goes on, moves the window's end instead."""
        timing, length = self.timing, self._at - fired_at
        stride = max(1, timing.period // 32)
        motion = self._rows(fired_at, self._at)[::stride] - self._middle
        size = np.fmax(np.abs(motion), 0)
        row, channel = divmod(int(size.argmax()), self._sensors)
        if timing.period:
            # The impactor has left once the plate is back near its rest.
            back = motion[row:, channel] / (motion[row, channel] or 1) < 0.15
            returned = (row + int(back.argmax())) * stride if back.any() else length
            free_from = max(returned + timing.period // 4, 3 * timing.period // 2)
            wanted = free_from + timing.period
        else:
            free_from = length - length // 4
            decayed = size[free_from:].max() < size[row, channel] / 2
            wanted = length if decayed else length + length // 2
        if length < min(wanted, timing.longest):
            self._at = fired_at + min(wanted, timing.longest)
            return False
        self._calm_from = fired_at + min(free_from, length - max(timing.period, 4))
        return True

    def _close_window(self, *flags: str) -> Iterator[Window]:
        fired_at, lead = self._fired_at, self.timing.lead
        if fired_at is None:
            return
        window = self._window(fired_at, flags)
        samples = window.samples[:, : self._sensors]
        self._fired_at = None
        self._frame_end = self._at
        if (
            not self._rest_half.all()
            and len(levels := np.unique(samples - self._middle)) <= FLICKER_LEVELS
        ):
            # A converter that is quieter than its last bit has no band. Now its step is known.
            self._least_excursion = np.fmax(self._least_excursion, 2 * np.abs(levels).max())
            self.rejected += 1
            return
        if self._ringing:
            before = window.trigger_at - min(lead, (fired_at - self._calm_before) // 2)
            _, half = measure_band(samples[max(before - max(lead, 16), 0) : before])
            size = np.fmax.reduce(
                np.abs(samples[window.trigger_at :: 4 * self.timing.step] - self._middle), None
            )
            if (half > np.maximum(2.5 * self._rest_half, size / 200)).sum() >= 2:
                window.flags += ("overlap",)
        self._ringing = True
        yield window


def _tonal(rows: Array, half: Array) -> bool:
    """Whether the band is much wider than the jitter from one sample to the next explains."""
    jitter = np.abs(rows[-64:][1:] - rows[-64:][:-1]).mean(0)
    return bool((half > 3.5 * jitter).any())
