"""Takes taps from the running daemon, and keys from the terminal, whichever comes first."""

import os
import sys
import termios
import time
import tty
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, Self

import zmq

from ...models.errors import InputError
from ..client import Feed
from ..config import RigFile
from ..control import command
from ..messages import Impact
from ..rig_argument import where_to_follow
from .judging import fault_of

LEASE_S, RENEW_S = 8.0, 2.0
# A tap counts once the plate has been left alone for this long.
QUIET_S = 0.4


class Tap(NamedTuple):
    impact: Impact
    fault: str | None


class TapListener(ExitStack):
    """While it is open, the daemon marks impacts as calibration taps."""

    def __init__(self, rig_file: RigFile) -> None:
        super().__init__()
        self._state_dir = rig_file.service.state_dir
        self._renew()
        self.callback(self._release)
        rig, keys = where_to_follow(rig_file)
        self.feed = self.enter_context(closing(Feed(rig, self._health["seq"], keys)))
        self._keyboard = [sys.stdin.fileno()]

    def __enter__(self) -> Self:
        if sys.stdin.isatty():
            self.callback(
                termios.tcsetattr, sys.stdin, termios.TCSANOW, termios.tcgetattr(sys.stdin)
            )
            tty.setcbreak(sys.stdin)
        return self

    def next(self) -> Tap | str:
        """The next tap, or the next key."""
        burst: list[Impact] = []
        while True:
            if time.monotonic() > self._renew_s:
                self._renew()
            keyboard = [] if burst else self._keyboard
            ready, _, _ = zmq.select([self.feed.socket, *keyboard], [], [], QUIET_S / 8)
            if keyboard and keyboard[0] in ready:
                if key := os.read(keyboard[0], 1):
                    return key.decode(errors="replace").lower()
                self._keyboard = []
            for impact in self.feed.take():
                if impact["role"] == "calibration":
                    burst.append(impact)
                    quiet_s = time.monotonic() + QUIET_S
            if burst and time.monotonic() > quiet_s:
                double = "double tap: strike once, and lift the hammer" if len(burst) > 1 else None
                return Tap(burst[0], double or fault_of(burst[0], self.feed.health or self._health))

    def _renew(self) -> None:
        self._health = command(self._state_dir, "calibrating", seconds=LEASE_S)
        self._renew_s = time.monotonic() + RENEW_S

    def _release(self) -> None:
        with suppress(InputError):  # A daemon that is gone has forgotten the lease.
            command(self._state_dir, "calibrating", seconds=0)
