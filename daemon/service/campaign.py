"""What is under test, and which blows count."""

import math
import time

from ..finding import Finding
from ..messages import Role, Specimen
from ..store.reader import Reader
from ..store.recorder import Recorder

REBOUND_MM = 10.0


class Campaign:
    def __init__(self, reader: Reader, recorder: Recorder) -> None:
        self._recorder = recorder
        self.specimen: Specimen | None = reader.state("specimen")
        self._armed: bool = reader.state("armed") is not False
        self._calibrating_until = 0.0

    @property
    def role(self) -> Role:
        if time.monotonic() < self._calibrating_until:
            return "calibration"
        return "test" if self._armed else "disarmed"

    def set_specimen(self, specimen: Specimen | None) -> None:
        self.specimen = specimen
        self._recorder.remember("specimen", specimen)

    def set_armed(self, armed: bool) -> None:
        self._armed = armed
        self._recorder.remember("armed", armed)

    def calibrate_for(self, seconds: float) -> None:
        """A lease, so that a calibration that dies cannot keep real tests out of the results."""
        self._calibrating_until = time.monotonic() + seconds


class Rebounds:
    """A rebound comes soon after an impact, at the same place, and is weaker."""

    def __init__(self, within_samples: float) -> None:
        self._within_samples = within_samples
        self._last: tuple[int, int, Finding, object] | None = None

    def followed(self, finding: Finding, seq: int, sample: int, setting: object) -> int | None:
        """The seq of the impact that this one is a rebound of. Both have the same `setting`."""
        last, self._last = self._last, (seq, sample, finding, setting)
        if last is None:
            return None
        last_seq, last_sample, before, last_setting = last
        if sample - last_sample > self._within_samples or setting != last_setting:
            return None
        return last_seq if _same_place(before, finding) and _weaker(finding, before) else None


def _same_place(one: Finding, other: Finding) -> bool:
    x, y, other_x, other_y = one["x_mm"], one["y_mm"], other["x_mm"], other["y_mm"]
    if x is None or y is None or other_x is None or other_y is None:
        return False
    return math.hypot(x - other_x, y - other_y) <= REBOUND_MM


def _weaker(one: Finding, other: Finding) -> bool:
    def size(finding: Finding) -> float:
        return sum(abs(sensor["peak"] or 0.0) for sensor in finding["sensors"].values())

    # An impactor that is dropped again from the same height is not a rebound.
    return size(one) < 0.95 * size(other)
