"""The Micro-Epsilon optoNCDT (ILD) stream on RS422. docs/drivers.md grades each fact."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...models.arrays import Array
from .decoder import Decoder, Framer, Run

COUNTER_PERIOD = 1 << 18
FIRST_ERROR = 262073
NO_PEAK, BEFORE_RANGE, BEYOND_RANGE, LASER_OFF = 262076, 262077, 262078, 262082
ERRORS = {
    262075: "too much data for the baud rate",
    NO_PEAK: "no peak",
    BEFORE_RANGE: "target before the range",
    BEYOND_RANGE: "target beyond the range",
    LASER_OFF: "laser off",
}
PROMPT = "->"

Value = Literal["distance", "counter", "other"]
FrameMark = Literal["first", "last"]


class Scale(NamedTuple):
    """From a sensor's counts to mm from the middle of its range."""

    middle: float
    mm_per_count: float


def scale_of(model: str, range_mm: float) -> Scale:
    """For a model such as ILD1420 and its whole measuring range."""
    if model in ("ILD1750", "ILD1900"):
        return Scale(98232 + 65536 / 2, range_mm / 65536)
    return Scale(65520 / 2, 1.02 * range_mm / 65520)


def frame_tags(values: int, mark: FrameMark) -> Array:
    """The top two bits of each byte of a frame."""
    tags = np.tile(np.array([0x00, 0x40, 0xC0], np.uint8), (values, 1))
    tags[0 if mark == "first" else -1, 2] = 0x80
    return tags.ravel()


class IldDecoder(Decoder):
    def __init__(
        self, scale: Scale, values: Sequence[Value] = ("distance",), mark: FrameMark = "first"
    ) -> None:
        super().__init__()

        self.counts_records = "counter" in values
        self._scale, self._values = scale, list(values)
        tags = frame_tags(len(values), mark)
        self._framer = Framer(
            len(tags),
            lambda frames: (frames & 0xC0).view(f"V{len(tags)}")[:, 0] == np.void(tags.tobytes()),
            streak=2,
            reply=re.compile(rb"[\t\n\r -~]*->\s*"),
        )
        self._last_counter: int | None = None
        self.restart()

    def restart(self) -> None:
        self._framer.restart()
        self._unconfirmed = np.empty((0, 2), np.int32)

    def feed(self, data: bytes) -> list[Run]:
        runs: list[Run] = []
        for garbage, frames in self._framer.feed(data, self.replies):
            counts = self._value(frames, "distance")
            if self.counts_records:
                runs += self._follow_counter(counts, self._value(frames, "counter"))
            else:
                lost = round(garbage / frames.shape[1])
                runs.append(Run(self._to_millimetres(counts), lost, exact=not garbage))
        return runs

    def _value(self, frames: Array, name: Value) -> Array:
        first = 3 * self._values.index(name)
        low, middle, high = frames[:, first : first + 3].T.astype(np.int32, order="C") & 0x3F
        return low | middle << 6 | high << 12

    def _follow_counter(self, counts: Array, counters: Array) -> Iterator[Run]:
        """There is no checksum, so a jump is believed only if the next frame goes on from it."""
        goes_on = int(counters[0]) - 1 == self._last_counter and not len(self._unconfirmed)
        if goes_on and (counters[1:] - counters[:-1] == 1).all():
            self._last_counter = int(counters[-1])
            yield Run(self._to_millimetres(counts))
            return
        frames = np.concatenate([self._unconfirmed, np.column_stack([counts, counters])])
        jumps = np.flatnonzero(np.diff(frames[:, 1]) % COUNTER_PERIOD != 1) + 1
        for stretch in np.split(frames, jumps):
            last = self._last_counter
            lost = 0 if last is None else int(stretch[0, 1] - last - 1) % COUNTER_PERIOD
            if len(stretch) == 1 and (lost or last is None):
                self._unconfirmed = stretch
                continue
            self._unconfirmed, self._last_counter = stretch[:0], int(stretch[-1, 1])
            yield Run(self._to_millimetres(stretch[:, 0]), lost)

    def _to_millimetres(self, counts: Array) -> Array:
        last = int(counts[-1])
        self.error = ERRORS.get(last, f"error {last}") if last >= FIRST_ERROR else ""
        values_mm = (counts - self._scale.middle) * self._scale.mm_per_count
        return np.where(counts >= FIRST_ERROR, np.nan, values_mm).astype(np.float32)
