"""The device's end of a link: a TCP port on loopback, or a pseudo-terminal."""

import ipaddress
import os
import select
import socket
import time
import tty
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from ...models.errors import InputError
from ..port import tcp_address

SERIAL_SETTLING_S = 0.25
"""A program that opens a serial port discards whatever comes while it sets the port up."""


class Outlet(ABC):
    """Serves one client at a time, and never blocks."""

    url: str

    def __init__(self) -> None:
        self.descriptor: int | None = None
        """The client's, while there is one."""
        self.unsent = bytearray()

    @abstractmethod
    def admit(self) -> None:
        """Is open to a client, and takes one that is waiting."""

    @abstractmethod
    def refuse(self) -> None:
        """Takes no new client until the next `admit`."""

    @abstractmethod
    def hang_up(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None:
        """Leaves the client with a connection that looks open and carries nothing."""

    def close(self) -> None:
        self.hang_up()
        self.refuse()

    def exchange(self) -> bytes:
        """Sends what the client will take, and returns what it has sent."""
        if self.descriptor is None:
            return b""
        try:
            if self.unsent:
                with suppress(BlockingIOError):
                    del self.unsent[: os.write(self.descriptor, self.unsent)]
            if received := os.read(self.descriptor, 4096):
                return received
        except BlockingIOError:
            return b""
        except OSError:
            pass
        self._lose_client()
        return b""

    def _lose_client(self) -> None:
        self.descriptor = None
        self.unsent.clear()


class TcpOutlet(Outlet):
    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__()
        self._address = host, port
        self._client: socket.socket | None = None
        self._abandoned: list[socket.socket] = []
        self._listener = self._bind()
        self._address = host, self._listener.getsockname()[1]
        self.url = f"tcp://{f'[{host}]' if ':' in host else host}:{self._address[1]}"
        self.admit()

    def _bind(self) -> socket.socket:
        listener = socket.socket(socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setblocking(False)
        try:
            listener.bind(self._address)
        except OSError as error:
            listener.close()
            raise InputError(f"cannot serve port {self._address[1]}: {error.strerror}") from error
        self._is_listening = False
        return listener

    def admit(self) -> None:
        if not self._is_listening:
            self._listener.listen()
            self._is_listening = True
        if self._client is None:
            with suppress(BlockingIOError, ConnectionError):
                self._client, _ = self._listener.accept()
                self._client.setblocking(False)
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.descriptor = self._client.fileno()

    def refuse(self) -> None:
        if self._is_listening:
            self._listener.close()
            self._listener = self._bind()  # Bound but deaf, so that nobody else gets the port.

    def hang_up(self) -> None:
        self._lose_client()

    def abandon(self) -> None:
        if self._client:
            self._abandoned.append(self._client)
        self._client = None
        self._lose_client()

    def close(self) -> None:
        self.hang_up()
        for connection in (self._listener, *self._abandoned):
            connection.close()

    def _lose_client(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
        super()._lose_client()


class PtyOutlet(Outlet):
    """A link at a fixed path leads to the terminal, as udev's does to a USB adapter."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        if path.exists() and not path.is_char_device():
            raise InputError(f"{path} exists, and the emulator would replace it")
        self._path, self.url = path, str(path)
        self._master: int | None = None
        self._opened_s: float | None = None
        self._is_abandoned = False
        self.admit()

    def admit(self) -> None:
        if self._master is None:
            self._master, terminal = os.openpty()
            os.set_blocking(self._master, False)
            tty.setraw(terminal)
            self._terminal_name = os.ttyname(terminal)
            os.close(terminal)
            self.refuse()
        if not self._path.is_symlink():
            self._path.symlink_to(self._terminal_name)
        if self.descriptor is None:
            hung_up = select.poll()
            hung_up.register(self._master, select.POLLHUP)
            if hung_up.poll(0):
                self._opened_s, self._is_abandoned = None, False
                return
            self._opened_s = self._opened_s or time.monotonic()
            if time.monotonic() - self._opened_s > SERIAL_SETTLING_S and not self._is_abandoned:
                self.descriptor = self._master

    def refuse(self) -> None:
        if self._path.is_symlink():
            self._path.unlink()

    def hang_up(self) -> None:
        if self._master is not None:
            os.close(self._master)
        self._master = None
        self._lose_client()

    def abandon(self) -> None:
        self._is_abandoned = self.descriptor is not None
        self._lose_client()

    def _lose_client(self) -> None:
        self._opened_s = None
        super()._lose_client()


def outlet_at(url: str) -> Outlet:
    """Serves the url of a rig file, which must not be a real device's."""
    if address := tcp_address(url):
        with suppress(ValueError):
            if address[0] == "localhost" or ipaddress.ip_address(address[0]).is_loopback:
                return TcpOutlet(*address)
    elif url != "-" and not Path(url).absolute().is_relative_to("/dev"):
        return PtyOutlet(Path(url))
    raise InputError(f"{url} is neither on loopback nor a path outside /dev")
