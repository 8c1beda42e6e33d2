"""Blocks in, events out. The daemon, `locate`, `evaluate` and the Python interface all use it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..models.analyser import Analyser
from ..models.analysis import Analysis
from ..models.arrays import Array
from ..models.block import Block
from ..models.detection.force_trigger import ForceTrigger
from ..models.detection.timing import timing_for
from ..models.detection.trigger import LONGEST_BLOCK, Trigger
from ..models.detection.window import Onset, Window
from ..models.force.impactor import GATE_AHEAD_S, UNSTATED, Impactor, Kinematics, gate_speed_m_s
from ..models.force.softening import KnownDamage
from ..models.rig import Rig
from ..models.signals.ringdown import RINGDOWN_PERIODS, first_frequency_hz
from ..models.storage.model_file import Model
from .protocol.finding import Event, Ringdown
from .protocol.finding_fields import finding_of
from .signal_health import SignalHealth

REMEMBERED_WINDOWS = 512  # More than fit into the longest block.


class Pipeline:
    def __init__(
        self, rig: Rig, sample_rate_hz: float, model: Model | None, live: bool = True
    ) -> None:
        """A pipeline that is not live skips what changes no impact: the ring-down and advice."""
        self.rig, self.sample_rate_hz, self._live = rig, sample_rate_hz, live
        self.impactor_at: Callable[[int], Impactor] = lambda sample: UNSTATED
        """What is stated of the impactor that strikes at a sample."""
        self._next: Analyser | None = None
        self.analyser = self._analyser_for(model)
        self._health = SignalHealth(rig, self.analyser.timing)
        self._trigger = Trigger(rig, self.analyser.timing)
        self.restart()

    def restart(self) -> None:
        """For another recording."""
        self._trigger.reset()
        rig = self.rig
        self._force_trigger = ForceTrigger(rig, self.sample_rate_hz) if rig.load_cell else None
        self._felt: list[Window] = []  # By the load cell, while the sensors may yet report them.
        self._seen: deque[tuple[int, int]] = deque(maxlen=REMEMBERED_WINDOWS)
        self._watch_afresh()
        self._is_shifted = False
        self._ringing: tuple[int, int] | None = None  # A window's first sample; its free ringing's.

    def opened(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The blocks to feed of a record, which may open with a blow."""
        return self._trigger.opened(blocks) if self.rig.sensors else iter(blocks)

    def _analyser_for(self, model: Model | None) -> Analyser:
        if model:
            model.check_suits(self.rig, self.sample_rate_hz)
        timing = model and model.contents.timing or timing_for(self.rig, self.sample_rate_hz)
        return Analyser(self.rig, timing, model)

    def _use(self, analyser: Analyser) -> None:
        self.analyser, self._next = analyser, None
        self._watch_afresh()

    def _watch_afresh(self) -> None:
        self._drift = self.analyser.watch(advising=self._live)
        self.new_specimen()

    def new_specimen(self) -> None:
        self._known = KnownDamage()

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

    def state_first(self, impactor: Impactor) -> None:
        """For a record. Its later blows are rebounds, so the speed is not theirs."""
        first = iter([impactor])
        self.impactor_at = lambda sample: next(first, Impactor(impactor.mass_kg))

    def _impactor(self, fired_at: int) -> Impactor:
        impactor, gate = self.impactor_at(fired_at), self.rig.light_gate
        if not (gate and self._force_trigger):
            return impactor
        history, rate_hz = self._force_trigger.history, self.sample_rate_hz
        first = min(max(fired_at - round(GATE_AHEAD_S * rate_hz), history.first), fired_at)
        readings = history.rows(first, fired_at)[:, -1] if first >= history.first else np.zeros(0)
        speed_m_s = gate_speed_m_s(readings, rate_hz, gate)
        return Impactor(impactor.mass_kg, speed_m_s, "light_gate") if speed_m_s else impactor

    def realigned(self) -> None:
        """Tells that the source has shifted a channel, from its next block on."""
        self._is_shifted = True

    def warm_up(self) -> None:
        _warm_up(self.analyser)

    def feed(self, block: Block) -> Iterator[Onset | Event | Ringdown]:
        if len(block.samples) > LONGEST_BLOCK:  # The ring-down must not leave the history unseen.
            for start in range(0, len(block.samples), LONGEST_BLOCK):
                part = block.samples[start : start + LONGEST_BLOCK]
                yield from self.feed(Block(block.first + start, part, block.unaligned))
            return
        if not self._force_trigger:
            yield from self._feed_sensors(block)
            return
        felt = list(self._force_trigger.feed(block))  # First, since its history has the light gate.
        if self.rig.sensors:
            yield from self._feed_sensors(block)
        yield from self._felt_alone(felt, self._trigger.busy)

    def _feed_sensors(self, block: Block) -> Iterator[Onset | Event | Ringdown]:
        if self._next:
            self._swap_if_idle()
        if self._is_shifted:
            self._is_shifted = False
            self._trigger.expect_jump()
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
        if self._force_trigger:
            yield from self._felt_alone(self._force_trigger.flush(), waits=False)

    def _felt_alone(self, felt: Iterable[Onset | Window], waits: bool) -> Iterator[Onset | Event]:
        """The blows that the load cell has found, and no sensor has."""
        for found in felt:
            if isinstance(found, Window):
                self._felt.append(found)
            elif not self.rig.sensors:
                yield found
            yield from self._unseen(waits)
        if self._felt:
            yield from self._unseen(waits)

    def _unseen(self, waits: bool) -> Iterator[Onset | Event]:
        while self._felt and not waits:
            window = self._felt.pop(0)
            fired_at = window.first + window.trigger_at
            if any(first <= window.last and fired_at <= last for first, last in self._seen):
                continue
            if self.rig.sensors:
                yield Onset(fired_at)
            analysis = self.analyser.analyse(window, None, self._impactor(fired_at))
            event = event_of(self.analyser, analysis, window)
            yield event
            self._health.note(event.finding)

    def _finish(self, window: Window) -> Iterator[Event]:
        fired_at = window.first + window.trigger_at
        analysis = self.analyser.analyse(window, self._drift, self._impactor(fired_at), self._known)
        event = event_of(self.analyser, analysis, window)
        yield event
        # The event is out by now, so what follows adds nothing to its latency.
        self._health.note(event.finding)
        self._seen.append((fired_at - self.analyser.timing.lead, window.last))
        # A window that was cut off has no ring-down.
        if self._live and self.analyser.timing.period and self._trigger.calm_from > fired_at:
            self._ringing = (window.first, self._trigger.calm_from)
        if self._drift and not window.unaligned:
            self._drift.note(analysis.blow, analysis.answer)

    def _ring_down(self, until: int) -> Iterator[Ringdown]:
        assert self._ringing
        (window_first, start), self._ringing = self._ringing, None
        history, period = self._trigger.history, self.analyser.timing.period
        stop = min(until, start + RINGDOWN_PERIODS * period)
        if history.first <= start < stop:
            samples = history.rows(start, stop)[:, : len(self.rig.sensors)]
            frequency_hz = first_frequency_hz(
                samples, self._trigger.noise, self._trigger.channels, period, self.sample_rate_hz
            )
            if frequency_hz:
                yield Ringdown(window_first, round(frequency_hz, 2))

    def health(self) -> dict[str, Any]:
        advice = self._drift.advice if self._drift else None
        return self._health.report(self._trigger, self._force_trigger) | {"recalibrate": advice}


def event_of(analyser: Analyser, analysis: Analysis, window: Window) -> Event:
    finding, force = finding_of(analyser, analysis, window), analysis.force
    if force is None:
        return Event(finding, window, impactor=analysis.impactor)
    rows, start = len(window.samples), force.start

    def per_row(history: Array | None) -> Array | None:
        if history is None:
            return None
        padded = np.zeros(rows, np.float32)
        padded[start : start + len(history)] = history
        return padded

    event = Event(finding, window, per_row(force.force_N), per_row(force.deflection_mm))
    event.impactor = analysis.impactor
    if drop := force.drop:
        held = (np.arange(rows) - drop.first_row).clip(0, len(drop.motion.speed_m_s) - 1)
        event.motion = Kinematics(*(each[held].astype(np.float32) for each in drop.motion))
    return event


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
