"""The PUB socket. It never waits for a subscriber."""

from collections import deque
from typing import cast

import zmq

from ..messages import KINDS
from .listening import Listener

MESSAGES_PER_SUBSCRIBER = 20_000
# Waveforms share each subscriber's queue with impacts, so they may fill only this much of it.
MOST_QUEUED_WAVEFORMS = 4000
MOST_QUEUED_WAVEFORM_BYTES = 32 << 20
STALLED_S = 60
LINGER_S = 0.5
# Plain integers, since arithmetic on enums is slow.
EVENTS, POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)


class Publisher:
    def __init__(self, listener: Listener, address: str, rig_name: str) -> None:
        # XPUB is a PUB that reports subscriptions.
        self._socket = socket = listener.socket(zmq.XPUB)
        socket.xpub_verbose = True
        socket.sndhwm = MESSAGES_PER_SUBSCRIBER
        socket.maxmsgsize = 4096
        socket.tcp_maxrt = STALLED_S * 1000
        socket.linger = round(LINGER_S * 1000)
        self.address = listener.bind(socket, address, "publish")
        self._topics = {kind: f"{kind}.{rig_name}".encode() for kind in KINDS}
        self._queued: deque[tuple[zmq.MessageTracker, int]] = deque()
        self._queued_bytes = 0
        self.waveforms_skipped = 0

    def send(self, kind: str, message: bytes) -> None:
        self._socket.send(self._topics[kind], zmq.SNDMORE)
        self._socket.send(message)

    def send_waveform(self, message: bytes, frame: bytes) -> None:
        queued = self._queued
        while queued and queued[0][0].done:
            self._queued_bytes -= queued.popleft()[1]
        if len(queued) >= MOST_QUEUED_WAVEFORMS or self._queued_bytes > MOST_QUEUED_WAVEFORM_BYTES:
            self.waveforms_skipped += 1
            return
        tracked = zmq.Frame(frame, track=True, copy=False)
        assert tracked.tracker is not None
        queued.append((tracked.tracker, len(frame)))
        self._queued_bytes += len(frame)
        self._socket.send_multipart((self._topics["waveform"], message, tracked), copy=False)

    def has_new_health_subscriber(self) -> bool:
        wanted = False
        for _ in range(1000):
            if not cast(int, self._socket.get(EVENTS)) & POLLIN:
                break
            change = self._socket.recv()
            wanted |= change[:1] == b"\x01" and self._topics["health"].startswith(change[1:])
        return wanted
