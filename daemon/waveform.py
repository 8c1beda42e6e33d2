"""The samples of one impact, in the form in which they are published and stored."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..models.arrays import Array
from .finding import Event
from .messages import SCHEMA, WaveformMessage, encode

FORCE, DEFLECTION = "force_N", "deflection_mm"


def pack_waveform(
    event: Event, seq: int, channels: list[str], sample_rate_hz: float
) -> tuple[bytes, bytes]:
    """A waveform message and its binary frame."""
    window, onset_sample = event.window, event.finding["onset_sample"]
    histories = {FORCE: event.force_N, DEFLECTION: event.deflection_mm}
    known = {name: values for name, values in histories.items() if values is not None}
    table = np.empty((len(window.samples), len(channels) + len(known)), "<f4")
    table[:, : len(channels)] = window.samples
    for column, values in enumerate(known.values(), len(channels)):
        table[:, column] = values
    layout: WaveformMessage = {
        "schema": SCHEMA,
        "rig": event.finding["rig"],
        "seq": seq,
        "first_sample": window.first,
        "trigger_row": window.trigger_at,
        "onset_row": None if onset_sample is None else onset_sample - window.first,
        "sample_rate_hz": sample_rate_hz,
        "channels": channels,
        "columns": [*channels, *known],
        "shape": list(table.shape),
        "dtype": "<f4",
    }
    return encode(layout), table.tobytes()


@dataclass(frozen=True)
class Waveform:
    layout: WaveformMessage
    table: Array

    @classmethod
    def unpack(cls, message: str | bytes, frame: bytes) -> Self:
        layout = json.loads(message)
        return cls(layout, np.frombuffer(frame, layout["dtype"]).reshape(layout["shape"]))

    @property
    def samples(self) -> Array:
        """The channels as they were read."""
        return self.table[:, : len(self.layout["channels"])]

    @property
    def time_ms(self) -> Array:
        """Each row's time from the earliest arrival."""
        onset_row = self.layout["onset_row"]
        zero = self.layout["trigger_row"] if onset_row is None else onset_row
        return (np.arange(len(self.table)) - zero) * 1e3 / self.layout["sample_rate_hz"]

    def history(self, name: str) -> Array | None:
        """FORCE or DEFLECTION, if the model gave it."""
        first = len(self.layout["channels"])
        histories = self.layout["columns"][first:]
        return self.table[:, first + histories.index(name)] if name in histories else None
