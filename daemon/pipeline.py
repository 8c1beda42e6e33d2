"""Blocks in, events out. The daemon, `locate`, `evaluate` and the Python interface all use it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..models.analyser import Analyser
from ..models.analysis import Analysis
from ..models.arrays import Array
from ..models.block import Block
from ..models.drift import DriftWatch
from ..models.model_file import Model
from ..models.rig import Rig
from ..models.ringdown import RINGDOWN_PERIODS, first_frequency_hz
from ..models.timing import timing_for
from ..models.trigger import LONGEST_BLOCK, Trigger
from ..models.window import Onset, Window
from .finding import Event, Ringdown
from .finding_fields import finding_of


class Pipeline:
    def __init__(
        self, rig: Rig, sample_rate_hz: float, model: Model | None, live: bool = True
    ) -> None:
        """A pipeline that is not live skips what changes no impact: the ring-down and advice."""
        self.rig, self.sample_rate_hz, self._live = rig, sample_rate_hz, live
        self._next: Analyser | None = None
        self.analyser = self._analyser_for(model)
        self.restart()

    def restart(self) -> None:
        """For another recording."""
        self._trigger = Trigger(self.rig, self.analyser.timing)
        self._watch_afresh()
        self._ringing: tuple[int, int] | None = None  # A window's first sample; its free ringing's.

    def _analyser_for(self, model: Model | None) -> Analyser:
        if model:
            model.check_suits(self.rig, self.sample_rate_hz)
        timing = model and model.contents.timing or timing_for(self.rig, self.sample_rate_hz)
        return Analyser(self.rig, timing, model)

    def _use(self, analyser: Analyser) -> None:
        self.analyser, self._next = analyser, None
        self._watch_afresh()

    def _watch_afresh(self) -> None:
        locator = self.analyser.locator
        wanted = locator and (self._live or not locator.model.contents.force)
        self._drift = DriftWatch(locator) if locator and wanted else None

    def swap(self, model: Model) -> None:
        """Takes effect once no blow is under way. Raises InputError and changes nothing."""
        analyser = self._analyser_for(model)
        _warm_up(analyser)
        self._next = analyser
        self._swap_if_idle()

    def _swap_if_idle(self) -> None:
        if self._next and not self._trigger.busy:
            if self._next.timing != self._trigger.timing:
                self._trigger = self._trigger.retimed(self.rig, self._next.timing)
                self._ringing = None
            self._use(self._next)

    def warm_up(self) -> None:
        _warm_up(self.analyser)

    def feed(self, block: Block) -> Iterator[Onset | Event | Ringdown]:
        if len(block.samples) > LONGEST_BLOCK:  # The ring-down must not leave the history unseen.
            for start in range(0, len(block.samples), LONGEST_BLOCK):
                part = block.samples[start : start + LONGEST_BLOCK]
                yield from self.feed(Block(block.first + start, part, block.unaligned))
            return
        if self._next:
            self._swap_if_idle()
        found = None
        for found in self._trigger.feed(block):
            if isinstance(found, Window):
                yield from self._finish(found)
                continue
            yield found
            if self._ringing:
                yield from self._ring_down(found.sample - self.analyser.timing.lead)
        if self._live and isinstance(found, Onset) and (opening := self._trigger.opening()):
            # The rest of the window is still to come, so this costs its impact nothing.
            self.analyser.reader.motions.prepare(opening)
        if self._ringing and not self._trigger.busy:
            due = self._ringing[1] + RINGDOWN_PERIODS * self.analyser.timing.period
            if block.end >= due:
                yield from self._ring_down(due)

    def flush(self) -> Iterator[Onset | Event | Ringdown]:
        for window in self._trigger.flush():
            yield from self._finish(window)
        if self._ringing:
            yield from self._ring_down(self._trigger.history.end)

    def _finish(self, window: Window) -> Iterator[Event]:
        analysis = self.analyser.analyse(window)
        if self._drift:
            self._drift.judge(analysis)
        yield event_of(self.analyser, analysis, window)
        # The event is out by now, so what follows adds nothing to its latency.
        if self._live and self.analyser.timing.period:
            self._ringing = (window.first, self._trigger.calm_from)
        if self._drift and not window.unaligned:
            self._drift.note(analysis)

    def _ring_down(self, until: int) -> Iterator[Ringdown]:
        assert self._ringing
        (window_first, start), self._ringing = self._ringing, None
        history, period = self._trigger.history, self.analyser.timing.period
        stop = min(until, start + RINGDOWN_PERIODS * period)
        if history.first <= start < stop:
            samples = history.rows(start, stop)[:, : len(self.rig.sensors)]
            frequency_hz = first_frequency_hz(
                samples, self._trigger.noise, period, self.sample_rate_hz
            )
            if frequency_hz:
                yield Ringdown(window_first, round(frequency_hz, 2))

    def health(self) -> dict[str, Any]:
        history = self._trigger.history
        recent = history.rows(max(history.first, history.end - 512), history.end)
        invalid = np.isnan(recent).sum(0) / max(len(recent), 1)
        rows = zip(
            self.rig.sensor_names, self._trigger.noise.tolist(), invalid.tolist(), strict=False
        )
        return {
            "sensors": {
                name: {"noise": noise if math.isfinite(noise) else None, "invalid_share": share}
                for name, noise, share in rows
            },
            "rejected": self._trigger.rejected,
            "recalibrate": self._drift.advice if self._drift else None,
        }


def event_of(analyser: Analyser, analysis: Analysis, window: Window) -> Event:
    assert analysis.motion
    start, force = analysis.motion.start, analysis.force

    def per_row(history: Array | None) -> Array | None:
        if history is None:
            return None
        padded = np.zeros(len(window.samples), np.float32)
        padded[start : start + len(history)] = history
        return padded

    finding = finding_of(analyser, analysis, window)
    if force is None:
        return Event(finding, window)
    return Event(finding, window, per_row(force.force_N), per_row(force.deflection_mm))


def _warm_up(analyser: Analyser) -> None:
    """First calls are slow, so they are made on a made-up blow. It fits nowhere: all paths run."""
    timing, channels = analyser.timing, len(analyser.rig.channels)
    rows = np.arange(-timing.pre_trigger, timing.window)[:, None] / timing.window
    blow = np.where(rows > 0, np.sin(20 * rows * (1 + np.arange(channels) / 9)), 0) / 9
    noise = np.random.default_rng(0).normal(0, 1e-3, blow.shape)
    window = Window(
        0, (blow + noise).astype(np.float32), timing.pre_trigger, np.full(channels, 1e-3)
    )
    analysis = analyser.analyse(window)
    event_of(analyser, analysis, window)
