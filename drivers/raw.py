"""Interleaved frames from any program or converter: TCP, a pipe, a file or a serial port."""

import logging
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from ..models.block import Block
from ..models.errors import InputError
from ..models.rig import Rig
from .port import Backoff, Port, check_serial_capacity, describe_fault, open_port, tcp_address
from .source import EndOfStream, Link, Source, SourceSettings

STANDARD_INPUT = "-"
BUFFER_BYTES = 1 << 22
USB_BAUD = 921_600
"""For a port with no `baud`. A USB device that is its own converter ignores it."""


class RawSettings(SourceSettings):
    sample_rate_hz: Annotated[float, Field(gt=0, le=50e6)]
    url: Annotated[str, Field(min_length=1)]
    dtype: str = "<f4"
    scale: float = 1.0
    baud: Annotated[int, Field(gt=0)] | None = None

    @field_validator("url")
    @classmethod
    def _resolve(cls, url: str, info: ValidationInfo) -> str:
        if url in (STANDARD_INPUT, "stdin", "/dev/stdin"):
            return STANDARD_INPUT
        url = url.removeprefix("file://")
        try:
            is_path = tcp_address(url) is None
        except InputError as error:
            raise ValueError(str(error)) from error
        return str(info.context["folder"] / url) if is_path and info.context else url

    @field_validator("dtype")
    @classmethod
    def _plain_number(cls, dtype: str) -> str:
        try:
            if np.dtype(dtype).kind in "fiu":
                return dtype
        except (TypeError, SyntaxError):
            pass
        raise ValueError(f"{dtype!r} is not NumPy's name for a type of number, such as <f4 or <i2")

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("it must not be zero")
        return scale


def channel_scales(rig: Rig, settings: RawSettings) -> list[float]:
    """From the values on the wire to mm, and to N for a load cell."""
    force = [rig.load_cell.newtons_per_unit] if rig.load_cell else []
    return [settings.scale] * len(rig.sensors) + force


class RawSource(Source):
    Settings = RawSettings

    def __init__(self, rig: Rig, settings: RawSettings) -> None:
        self.sample_rate_hz = settings.sample_rate_hz
        self._url, self._baud = settings.url, settings.baud or USB_BAUD
        self._channels = len(rig.channels)
        self._frame_bytes = self._channels * np.dtype(settings.dtype).itemsize
        scales = np.array(channel_scales(rig, settings), np.float32)
        self._scales = scales if (scales != 1).any() else None
        frames = np.empty((BUFFER_BYTES // self._frame_bytes, self._channels), settings.dtype)
        self._frames, self._buffer = frames, frames.reshape(-1).view(np.uint8).data
        self._held = 0  # Bytes of an incomplete frame, at the start of the buffer.
        self._position = 0
        self._heard_s = time.monotonic()
        self._after_gap = False

        self._port: Port | None = None
        self._fault = f"{self._url}: connecting"
        self._opening: Future[Port] | None = None
        self._backoff, self._retry_s = Backoff(), 0.0

        path, is_tcp = Path(self._url), tcp_address(self._url) is not None
        self._ends = self._url == STANDARD_INPUT or path.is_file() or path.parent == Path("/dev/fd")
        self._is_pipe = not self._ends and path.is_fifo()
        # Every other sender waits for a slow reader.
        self.live = not (is_tcp or self._ends or self._is_pipe)
        if self._ends:
            file = open(0 if self._url == STANDARD_INPUT else path, "rb", 0)  # noqa: SIM115
            self._port = Port(file.fileno(), file.close)
        elif self.live and settings.baud:
            check_serial_capacity(self._url, settings.baud, self.sample_rate_hz, self._frame_bytes)
        elif self.live and not (path.is_char_device() or self._url.startswith("/dev/")):
            raise InputError(f"source.url: {path} is not a file, a pipe or a serial port")

    def read(self, timeout_s: float) -> Block | None:
        if self._port is None:
            self._reopen(timeout_s)
            return None
        try:
            size = self._held + self._port.read_into(self._buffer[self._held :], timeout_s)
        except (EOFError, OSError) as error:
            self._lose_port(error)
            return None
        count, self._held = divmod(size, self._frame_bytes)
        if not count:
            return None
        samples = self._frames[:count].astype(np.float32)
        if self._held:
            self._buffer[: self._held] = self._buffer[size - self._held : size]
        if self._scales is not None:
            samples *= self._scales
        if b"\1" in np.isinf(samples).tobytes():  # Quicker than `any` on a small block.
            samples[np.isinf(samples)] = np.nan
        now_s = time.monotonic()
        if self._after_gap:
            self._after_gap = False
            self._backoff.reset()
            if self._position:
                self._position += max(1, round((now_s - self._heard_s) * self.sample_rate_hz))
        self._heard_s = now_s
        self._position += count
        return Block(self._position - count, samples)

    def links(self) -> list[Link]:
        if self._port is None:
            return [Link("raw", "down", self._fault)]
        return [Link("raw", "up")]

    def close(self) -> None:
        if self._opening:
            self._opening.add_done_callback(lambda done: done.exception() or done.result().close())
        if self._port:
            self._port.close()
        self._port = self._opening = None

    def _lose_port(self, error: Exception) -> None:
        if self._ends:
            if isinstance(error, OSError):
                raise InputError(describe_fault(self._url, error)) from error
            if self._held:
                logging.getLogger(__name__).warning(
                    f"{self._url}: ends {self._held} bytes into a frame of {self._frame_bytes}: "
                    "it is cut off, or source.dtype or the number of channels is wrong"
                )
            raise EndOfStream
        # The next writer may have the pipe open already, and must never find it without a reader.
        successor = self._open() if self._is_pipe and Path(self._url).is_fifo() else None
        self.close()
        self._port, self._held, self._after_gap = successor, 0, True
        self._fault = describe_fault(self._url, error)
        self._retry_s = time.monotonic() + self._backoff.next_wait_s()

    def _reopen(self, timeout_s: float) -> None:
        """In a thread, since looking up a name and connecting can take seconds."""
        if self._opening is None:
            wait_s = self._retry_s - time.monotonic()
            if wait_s > 0:
                time.sleep(min(wait_s, timeout_s))
                return
            opener = ThreadPoolExecutor(1)
            self._opening = opener.submit(self._open)
            opener.shutdown(wait=False)
        if wait([self._opening], timeout_s).done:
            opening, self._opening = self._opening, None
            try:
                self._port = opening.result()
            except OSError as error:
                self._lose_port(error)

    def _open(self) -> Port:
        if not self._is_pipe:
            return open_port(self._url, self._baud)
        descriptor = os.open(self._url, os.O_RDONLY | os.O_NONBLOCK)
        return Port(descriptor, lambda: os.close(descriptor))
