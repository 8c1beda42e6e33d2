"""One device on its link, and the faults that can befall it."""

import math
import time
from typing import Literal

import numpy as np

from ...models.arrays import Array
from .devices import Device
from .outlets import Outlet

Fault = Literal[
    "unplug", "refuse", "half-open", "silence", "garbage", "drop", "drift", "invalid", "error"
]
DEFAULT_AMOUNTS: dict[Fault, float] = {
    "unplug": 1.0,
    "refuse": 1.0,
    "half-open": 0.0,
    "silence": 1.0,
    "garbage": 64,
    "drop": 1,
    "drift": 20,
    "invalid": 1.0,
    "error": 1.0,
}
"""Seconds, but bytes of garbage, records dropped and drift in parts per million."""
MOST_UNSENT = 1 << 22
"""Bytes. Like a real device, it then loses records rather than wait for its reader."""


class SensorLink:
    def __init__(self, device: Device, outlet: Outlet, channels: slice, seed: int) -> None:
        self.device, self.outlet, self._channels = device, outlet, channels
        self._random = np.random.default_rng(seed)
        self._until_s: dict[Fault, float] = {}
        self._to_drop = 0
        self._drift = self._drifted = 0.0
        self._command = b""

    @property
    def is_connected(self) -> bool:
        return self.outlet.descriptor is not None

    def inject(self, fault: Fault, amount: float) -> None:
        if fault == "half-open":
            self.outlet.abandon()
        elif fault == "garbage":
            self._send(self._random.bytes(int(amount)))
        elif fault == "drop":
            self._to_drop += int(amount)
        elif fault == "drift":
            self._drift = amount / 1e6
        else:
            self._until_s[fault] = time.monotonic() + amount
        if fault == "unplug":
            self.outlet.hang_up()
        if fault in ("unplug", "refuse"):
            self.outlet.refuse()
        if fault == "error":
            self._send(self.device.refusal)

    def measure(self, samples: Array) -> None:
        values = samples[:, self._channels]
        if self._suffers("invalid"):
            values = np.full_like(values, np.nan)
        if self._drift:
            # A clock that runs fast measures some instants twice, and a slow one skips some.
            drifted = self._drifted + self._drift * np.arange(len(values) + 1)
            values = np.repeat(values, 1 + np.diff(np.floor(drifted)).astype(int), axis=0)
            self._drifted = drifted[-1]
        dropped, sent = np.split(values, [self._to_drop])
        self._to_drop -= len(dropped)
        self.device.lose(len(dropped))
        if len(sent):
            self._send(self.device.measure(sent))

    def serve(self) -> None:
        if not (self._suffers("unplug") or self._suffers("refuse")):
            self.outlet.admit()
        *commands, rest = (self._command + self.outlet.exchange()).split(self.device.command_end)
        self._command = rest[-256:] if self.is_connected else b""
        for command in commands:
            text = command.decode(errors="replace").strip()
            self._send(self.device.refusal if self._suffers("error") else self.device.answer(text))

    def _send(self, data: bytes) -> None:
        has_room = len(self.outlet.unsent) < MOST_UNSENT
        if self.is_connected and has_room and not self._suffers("silence"):
            self.outlet.unsent += data

    def _suffers(self, fault: Fault) -> bool:
        return time.monotonic() < self._until_s.get(fault, -math.inf)
