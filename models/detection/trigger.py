"""Finds blows in a stream.

Each channel has a band, measured afresh at the start of each frame. Frames lie on a schedule
that depends on sample indices alone, so the events do not depend on how the stream is cut.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..arrays import Array
from ..block import Block
from ..rig import Rig
from . import ringing
from .band import (
    ARMING,
    HALF_WIDTH_IN_SIGMAS,
    LEAST_VALID,
    NOISY_SHARE,
    Gate,
    is_smooth,
    measure_band,
    recent_steps,
    smallest_steps,
)
from .channels import Channels
from .contact import extent_of_waves, extent_on_modes, longest_window
from .disturbances import UNSEEN_PERIODS, Disturbance, disturbance_in, is_sudden
from .history import History
from .opening import Opening, with_opening
from .tally import Tally
from .timing import Timing
from .window import Onset, Window

LEAST_FRAME = LEAST_CALM = 8
# The longest frame is so many samples, but within these times: a cycle of the mains, at least.
LONGEST_FRAME, FRAME_LIMITS_S = 32768, (0.02, 0.25)
LONGEST_BLOCK = 16384
FRAME_GROWTH = 3  # At rest, a band serves for so many times the stretch that it was measured on.
FRESH_BAND_PART = 6  # A fresh band leaves out the last sixth of that, where a blow may have begun.
DRIFT_FRAME_PART = 3  # A steady drift leaves its band after 0.44 of the stretch that gave it.
# In half-widths. For white noise these are 6.6 and 4.3 standard deviations.
STRONG, WEAK = 3.5, 2.3
# A few modes that ring down overshoot their recent band far less than noise does.
RINGING_STRONG, RINGING_WEAK = 2.0, 1.5
# Beats move the motion from channel to channel, so each may reach this share of the largest.
BEAT_SHARE = 0.6
# In steps of the datasheet's resolution, and of a converter that is seen to be coarser than its
# noise. That flickers by one step, and at times by two.
LEAST_IN_RESOLUTIONS, LEAST_IN_STEPS = 4, 2.5
# In bands at rest. Ringing has ended when three quarters of a period stay within the first, or a
# frame's band is within the second. The third is the least that counts as an overlap.
REST_IN_BANDS, SETTLED_IN_BANDS, OVERLAP_IN_BANDS = 1.2, 1.5, 2.5
REST_CELLS = 12
OVERLAP_SHARE = 0.005
LONGEST_RINGING_WINDOWS = 100  # What lasts longer is the new rest, such as a machine's hum.
LEAST_ERROR_IN_BANDS = 0.3  # For a signal so smooth that it is predicted all but exactly.
STEP_ROWS = 1024  # Enough to see a converter's step, and quick to search.
MASKED_FROM = 2  # Times the threshold at rest.


class Trigger:
    def __init__(self, rig: Rig, timing: Timing) -> None:
        self.timing = timing
        self.channels = Channels(rig, timing.sample_rate_hz)
        self._sensors = len(rig.sensors)
        resolutions = np.array([sensor.sheet.resolution for sensor in rig.sensors])
        self._stated_least = np.maximum(LEAST_IN_RESOLUTIONS * resolutions, rig.trigger.level or 0)
        least, most = (int(limit_s * timing.sample_rate_hz) for limit_s in FRAME_LIMITS_S)
        self._longest_frame = max(min(LONGEST_FRAME, most), least, 256)
        self._longest = longest_window(timing)
        self._cell = max(1, timing.period // ringing.CELLS_PER_PERIOD)
        self._cell_rows = ringing.rows_per_cell(self._cell)
        keep = timing.pre_trigger + self._longest
        keep = max(keep, 2 * self._longest_frame + ringing.MOST_CELLS * self._cell)
        # The search goes back for a fresh band, and for a second channel.
        keep += self._longest_frame * FRAME_GROWTH // FRESH_BAND_PART + timing.coincidence
        self._history = History(len(rig.channels), keep + self._cell_rows, LONGEST_BLOCK)
        self.reset()

    def reset(self) -> None:
        """For another recording."""
        sensors, self.tally = self._sensors, Tally()
        self._least_excursion = self._stated_least
        self._unaligned = np.full(sensors, -1)  # The last sample at which each channel was.
        self._rest_middle = self._rest_half = np.full(sensors, np.nan)
        self.steps = np.full(sensors, np.nan)
        """Of each converter that has shown itself to be coarser than its noise."""
        self.threshold = np.full(sensors, np.nan)
        """The excursion from each band's middle that fires at present."""
        self._pending: Opening | None = None
        self._restart(0)

    def _restart(self, first: int, in_motion: bool = False) -> None:
        self._history.restart(first)
        self._first = self._calm_from = self._free_from = self._struck_at = first
        # A sender that counts its pause as lost samples may go on in the middle of a blow.
        self._at = self._frame_end = first + max(ARMING, in_motion * self.timing.window)
        self.tally.blind.add(first, self._at)
        self._ringing, self._masked = in_motion, False
        self._reported = self._rejected = self._is_endless = False  # Of the last window.
        self._candidate: tuple[int, int] | None = None  # Its sample and its channel.
        self._fired_at: int | None = None
        self._predictor: ringing.Predictor | None = None
        self._opening: Opening | None = None

    def opened(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Looks ahead in a record, for a blow too early to arm on. Gives the blocks to feed."""
        self._pending, blocks = with_opening(blocks, self._sensors, self.timing)
        return blocks

    def _begin(self, opening: Opening) -> Onset:
        self.tally, self._pending, self._opening = Tally(), None, opening
        self._rest_middle, self._rest_half = opening.rest, HALF_WIDTH_IN_SIGMAS * opening.noise
        self._set_band(self._rest_middle, self._rest_half)
        return self._fire(opening.sample)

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
        return self._free_from

    def retimed(self, rig: Rig, timing: Timing) -> Trigger:
        """A trigger that goes on from here with other windows. Only between blows."""
        other, history = Trigger(rig, timing), self._history
        first = max(history.first, history.end - min(timing.pre_trigger, LONGEST_BLOCK))
        other._restart(first)
        other._history.append(history.rows(first, history.end))
        other._at = other._frame_end = max(history.end, first + ARMING)
        other._calm_from = max(first, min(self._calm_from, history.end - LEAST_CALM))
        other._free_from = max(first, min(self._free_from, other._calm_from))
        other._struck_at = max(first, min(self._struck_at, other._calm_from))
        other._ringing, other.tally = self._ringing, self.tally
        other._learn_steps(self.steps)
        other._rest_middle, other._rest_half = self._rest_middle, self._rest_half
        return other

    def expect_jump(self) -> None:
        """A channel's time base has just been shifted, which in ringing would pass for a blow."""
        if self._ringing and not self.busy:
            self._restart(self._history.end, in_motion=True)

    def feed(self, block: Block) -> Iterator[Onset | Window]:
        missing = block.first - self._history.end
        if missing > self.timing.longest or (missing and self._history.end == self._first):
            yield from self.flush("gap")
            self._restart(block.first, self._ringing or self.busy)
        elif missing > 0:
            lost = np.full((missing, block.samples.shape[1]), np.nan, np.float32)
            yield from self.feed(Block(self._history.end, lost))
        if self._pending:
            yield self._begin(self._pending)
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
            self._opening.rest if self._opening else None,
        )

    def flush(self, *flags: str) -> Iterator[Window]:
        """The blow under way, with as much as there is of it.

        If the stream goes on after all, the rest of that blow is passed over.
        """
        if self._fired_at is None or self._reported:
            return
        flags += self._opening.flags if self._opening and "gap" not in flags else ()
        self._reported, window = True, self._window(self._fired_at, flags)
        cause = None if self._opening else self._disturbance(window)
        self._rejected = cause is not None
        if cause:
            self.tally.rejected[cause] += 1
            return
        if self._ringing and self._overlaps(window):
            window.flags += ("overlap",)
        yield window

    def _rows(self, start: int, stop: int) -> Array:
        return self._history.rows(start, stop)[:, : self._sensors]

    def _watch(self) -> Onset | None:
        if self._at >= self._frame_end:
            self._start_frame()
        start, stop = self._at, min(self._frame_end, self._history.end)
        if crossing := self._gate.first_hit(self._rows(start - 1, stop)):
            stop = start + crossing[0]
        if self._predictor or (self._ringing and self.timing.period):
            blow, rest = self._follow_motion(start, stop)
            if blow is not None and (rest is None or blow <= rest):
                return self._fire(max(blow - 2 * self._cell, self._frame_start))
            if rest is not None:
                self._pass_to(rest + 1)
                self._ringing = False
                self._calm_from = rest - (REST_CELLS - 1) * self._cell
                self._set_band(self._rest_middle, self._rest_half)
                self._frame_end, self._predictor = rest + 1 + 2 * self.timing.period, None
                return None
        self._pass_to(stop)
        if crossing and not self._ringing:
            if self._is_first_flicker(stop, crossing[1]):
                return None
            # Hum that has not shown a whole cycle yet outgrows an old band, but not a fresh one.
            calm = stop - self._calm_from
            back = calm // FRESH_BAND_PART
            if (
                calm < FRAME_GROWTH * self._longest_frame
                and stop - back > self._frame_start + back // 4
            ):
                self._at = self._frame_end = stop - back
                return None
        if crossing:
            self._candidate = (stop, crossing[1])
            self._at = max(stop - self.timing.coincidence, self._frame_start)
        return None

    def _pass_to(self, sample: int) -> None:
        if self._masked:
            self.tally.masked.add(self._frame_start, sample)
        self._at = sample

    def _start_frame(self) -> None:
        at, timing = self._at, self.timing
        calm = at - self._calm_from
        # Early in the ringing, each new period says much about how it will go on.
        early = calm < ringing.MOST_CELLS * self._cell
        frame = FRAME_GROWTH * calm if not self._ringing else calm if early else 2 * calm
        frame = min(max(frame, LEAST_FRAME), self._longest_frame)
        seen = calm
        if self._ringing:
            # With no period to go by, only the blow itself tells how far its ringing may swing.
            known = calm if timing.period else at - self._struck_at
            seen = min(max(known // 2, 2 * timing.window), known)
        if self._ringing and timing.floating:
            frame = min(frame, max(seen // DRIFT_FRAME_PART, LEAST_FRAME))
        rows = self._rows(at - min(seen, 2 * self._longest_frame), at)
        middle, half = measure_band(rows)
        steps = recent_steps(rows)
        if np.count_nonzero(steps) < NOISY_SHARE * steps.size:
            self._learn_steps(smallest_steps(rows[-STEP_ROWS:]))
        elif self._least_excursion is not self._stated_least:  # It was a jump, and no step.
            self.steps, self._least_excursion = self.steps * np.nan, self._stated_least
        if self._ringing:
            rest_half = np.fmax(self._rest_half, self.steps / 2)
            settled = not (half > SETTLED_IN_BANDS * rest_half).any()
            if settled or calm > LONGEST_RINGING_WINDOWS * timing.window:
                self._ringing, calm = False, min(len(rows), calm)
                self._calm_from = at - calm
        smooth = self._ringing or is_smooth(steps, half - np.fmax(self.steps, 0))
        if np.isfinite(half).sum() < min(2, self._sensors):  # Nothing could fire, so arm afresh.
            self._calm_from, self._ringing, frame, calm = at, False, ARMING, 0
            self._free_from = self._struck_at = at
            self.tally.blind.add(at, at + frame)
        if not self._ringing:
            self._rest_middle, self._rest_half = middle, half
        self._set_band(middle, half)
        self._frame_end = at + frame
        self._predictor = None
        count = min((calm - self._cell_rows) // self._cell + 1, ringing.MOST_CELLS)
        enough = count >= (ringing.LEAST_CELLS if self._ringing else ringing.MOST_CELLS)
        if timing.period and enough and smooth:
            first = at - self._cell_rows - (count - 1) * self._cell
            cells = ringing.cells_of(self._rows(first, at), self._cell)
            least = np.fmax(self._least_excursion, LEAST_ERROR_IN_BANDS * self._rest_half)
            self._predictor = ringing.Predictor(cells, self.channels, least, not self._ringing)
        if self._ringing:
            limit = self._predictor.limit if self._predictor else self.threshold
            at_rest = np.maximum(STRONG * self._rest_half, self._least_excursion)
            self._masked = bool((limit > MASKED_FROM * at_rest).any())

    def _learn_steps(self, steps: Array) -> None:
        self.steps = np.where(np.isnan(steps), self.steps, np.fmin(steps, 2 * self.steps))
        self._least_excursion = np.fmax(self._stated_least, LEAST_IN_STEPS * self.steps)

    def _is_first_flicker(self, hit: int, channel: int) -> bool:
        """A converter that is quieter than its last bit has no band until it shows its step."""
        if self._rest_half[channel] or self.steps[channel] > 0:
            return False
        pair = self._rows(hit - 1, hit + 1)[:, channel]
        if pair[0] != pair[1]:
            return False
        steps = np.full(self._sensors, np.nan)
        steps[channel] = abs(pair[0] - self._middle[channel])
        self._learn_steps(steps)
        self._set_band(self._rest_middle, self._rest_half)
        return True

    def _set_band(self, middle: Array, half: Array) -> None:
        strong, weak = STRONG * half, WEAK * half
        if self._ringing:
            rest = np.where(np.isnan(self._rest_half), half, self._rest_half)
            motion = np.maximum(half - rest, BEAT_SHARE * self.channels.largest_alike(half - rest))
            strong = STRONG * rest + RINGING_STRONG * motion
            weak = WEAK * rest + RINGING_WEAK * motion
        self.threshold = np.maximum(strong, self._least_excursion)
        self._weak = np.maximum(weak, self._least_excursion / 2)
        self._middle, self._gate = middle, Gate(middle, self.threshold)
        self._frame_start, self._masked = self._at, False

    def _follow_motion(self, start: int, stop: int) -> tuple[int | None, int | None]:
        """The first sample that defies the prediction, and the first with the structure at rest."""
        cell = self._cell
        first = start + (self._frame_start - 1 - start) % cell
        if first >= stop:
            return None, None
        behind = self._predictor.look_back + 1 if self._predictor else REST_CELLS - 1
        rows = self._rows(first + 1 - self._cell_rows - behind * cell, stop)
        cells = ringing.cells_of(rows, cell)
        blow = self._predictor.first_blow(cells) if self._predictor else None
        rest = -1
        if self._ringing:
            recent = cells[behind - REST_CELLS + 1 :]
            moving = np.abs(recent - self._rest_middle) > REST_IN_BANDS * self._rest_half
            rest = np.logical_or.reduce(moving, 1).tobytes().find(bytes(REST_CELLS))
        return (
            None if blow is None else first + blow * cell,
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
        # In ringing, the other channels may stay within their wide bands, but not on their course.
        if self._predictor and self._follow_motion(self._at, stop)[0] is not None:
            return self._fire(hit)
        self._at = stop
        if stop == deadline:
            self._candidate = None
            self.tally.rejected["glitch"] += 1
        return None

    def _fire(self, sample: int) -> Onset:
        self._candidate, self._fired_at, self._reported = None, sample, False
        # Ringing on known modes is fitted, and the longer the stretch, the better.
        self._calm_before = self._free_from if self.timing.period else self._calm_from
        self._at = sample + self.timing.window
        return Onset(sample)

    def _window_is_complete(self, fired_at: int) -> bool:
        """If the blow goes on, moves the window's end instead."""
        timing, length = self.timing, self._at - fired_at
        if timing.period:
            first = max(fired_at - timing.pre_trigger, self._first)
            rows, before = self._rows(first, self._at), fired_at - first
            if self._opening:  # The structure was at rest before the record began.
                rest = np.broadcast_to(self._middle, (timing.period, self._sensors))
                rows, before = np.vstack([rest, rows]), before + timing.period
            extent = extent_on_modes(
                rows, before, self._middle, self._rest_half, self.channels, timing.period
            )
        else:
            extent = extent_of_waves(self._rows(fired_at, self._at) - self._middle)
        if length < (wanted := min(extent.wanted, self._longest)):
            self._at = fired_at + wanted
            return False
        self._is_endless = bool(timing.period and not timing.floating and extent.wanted > length)
        free_from = min(extent.free_from, length - max(timing.period, LEAST_CALM))
        self._calm_from = self._free_from = fired_at + max(free_from, 1)
        return True

    def _close_window(self) -> Iterator[Window]:
        assert self._fired_at is not None
        yield from self.flush(*["cut_short"] * self._is_endless)
        if self._rejected:  # Its end is searched again, for a blow.
            self._calm_from = self._free_from = self._fired_at
            again = min(UNSEEN_PERIODS * self.timing.period, (self._at - self._fired_at) // 2)
            self._at -= again
        self.tally.blind.add(self._fired_at, self._at)
        self._ringing, self._struck_at = True, self._fired_at
        self._fired_at, self._frame_end, self._opening = None, self._at, None

    def _disturbance(self, window: Window) -> Disturbance | None:
        timing = self.timing
        period = timing.period or timing.coincidence
        after = window.samples[window.trigger_at :, : self._sensors]
        sudden = is_sudden(after[:period], self._middle, self.threshold)
        # These checks cost time, and most blows are plainly blows.
        if timing.period:
            doubtful = not sudden or len(after) > timing.window or self._ringing
        else:
            doubtful = not sudden and len(after) >= self._longest
        if not doubtful:
            return None
        return disturbance_in(
            window, self.channels, period, sudden, self._rejected and self._ringing
        )

    def _overlaps(self, window: Window) -> bool:
        """Whether two channels were still moving, by more than is nothing beside this blow."""
        samples, lead = window.samples[:, : self._sensors], self.timing.lead
        before = window.trigger_at - min(lead, (window.trigger_at - window.calm_at) // 2)
        _, half = measure_band(samples[max(before - max(lead, LEAST_VALID), 0) : before])
        motion = samples[window.trigger_at :: 4 * self.timing.step] - self._middle
        sizes = self.channels.largest_alike(np.fmax.reduce(np.abs(motion), initial=0))
        least = np.maximum(OVERLAP_IN_BANDS * self._rest_half, OVERLAP_SHARE * sizes)
        return bool((half > least).sum() >= 2)
