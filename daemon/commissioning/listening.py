"""Takes a stretch of samples from a source, and measures the rate at which they come."""

import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...drivers.links.linked_source import LinkedSource
from ...drivers.source import EndOfStream, Link, Source
from ...drivers.zw7000_log import Zw7000LogSource
from ...models.arrays import Array
from ...models.block import Block

PATIENCE_S = 4.0
"""For the first sample."""
LOG_PATIENCE_S = 30.0
MOST_VALUES = 1 << 24


class Heard(NamedTuple):
    samples: Array
    """The blocks end to end, without their gaps."""
    rates_hz: list[float | None]
    """Per channel. None where the source does not run on the sensors' clock."""
    identities: list[str]
    links: list[Link]


def listen(source: Source, channels: int, duration_s: float) -> Heard:
    if linked := source if isinstance(source, LinkedSource) else None:
        linked.ask_identities()
    is_log = isinstance(source, Zw7000LogSource)
    wanted = min(round(duration_s * source.sample_rate_hz), MOST_VALUES // channels)
    deadline_s = time.monotonic() + (LOG_PATIENCE_S if is_log else PATIENCE_S)
    blocks: list[Block] = []
    times_s, counts, total, is_clocked = [], [], 0, False
    with suppress(EndOfStream):
        while time.monotonic() < deadline_s and not (is_log and total >= wanted):
            if not (block := source.read(0.1)):
                continue
            if not blocks and not is_log:
                deadline_s = time.monotonic() + duration_s
            if total < wanted:
                blocks.append(block)
            total += len(block.samples)
            times_s.append(time.monotonic())
            counts.append(linked.received() if linked else [total] * channels)
        is_clocked = not is_log and len(times_s) >= 6

    samples = np.concatenate([np.empty((0, channels)), *(block.samples for block in blocks)])
    rates_hz = [
        _rate_hz(np.array(times_s), np.array(counts)[:, channel]) if is_clocked else None
        for channel in range(channels)
    ]
    identities = [""] * channels
    if isinstance(source, LinkedSource | Zw7000LogSource):
        identities = source.identities()
    return Heard(samples[:wanted], rates_hz, identities, source.links())


def _rate_hz(times_s: Array, counts: Array) -> float:
    """The host only ever adds delay, so the least delayed deliveries early and late tell most."""
    rough_hz = (counts[-1] - counts[0]) / (times_s[-1] - times_s[0])
    lead, third = counts - rough_hz * times_s, len(counts) // 3
    early = lead[:third].argmax()
    late = len(counts) - third + lead[-third:].argmax()
    return float((counts[late] - counts[early]) / (times_s[late] - times_s[early]))
