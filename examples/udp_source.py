"""A source plug-in: UDP packets of a 64-bit first sample index and float32 frames in mm.

Its package lists it in pyproject.toml, and `driver = "udp"` in a rig file then finds it:

    [project.entry-points."impactd.sources"]
    udp = "udp_source:UdpSource"
"""

import select
import socket

import numpy as np

from impactd.drivers.source import Source, SourceSettings
from impactd.models.block import Block


class UdpSettings(SourceSettings):
    sample_rate_hz: float
    port: int = 9000


class UdpSource(Source):
    Settings = UdpSettings

    def __init__(self, rig, settings):
        self.sample_rate_hz = settings.sample_rate_hz
        self._channels, self._end = len(rig.channels), 0
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", settings.port))
        self.address = self._socket.getsockname()

    def read(self, timeout_s):
        if not select.select([self._socket], [], [], timeout_s)[0]:
            return None
        packet = self._socket.recv(65536)
        first, frames = int.from_bytes(packet[:8], "little"), packet[8:]
        # Blocks must never go back. A packet that is lost shows as a gap by itself.
        if first < self._end or not frames or len(frames) % (4 * self._channels):
            return None
        block = Block(first, np.frombuffer(frames, "<f4").reshape(-1, self._channels))
        self._end = block.end
        return block

    def close(self):
        self._socket.close()
