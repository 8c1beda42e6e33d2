"""Talks to a running daemon through the control socket in its state folder."""

import json
from pathlib import Path

import zmq

from ..models.errors import InputError
from .messages import Health
from .sockets import CONTROL_SOCKET, client_socket, knock, reachable

TIMEOUT_S = 15


class NotRunning(InputError):
    """No daemon answers on this state folder."""


def command(state_dir: Path, name: str, **arguments: object) -> Health:
    """Sends one request and returns the health that results. Raises InputError if refused."""
    path = state_dir / CONTROL_SOCKET
    try:
        with reachable(f"ipc://{path}") as address, client_socket(zmq.REQ) as link:
            knock(address)
            link.rcvtimeo = TIMEOUT_S * 1000
            link.connect(address)
            link.send_json({"request": name, **arguments})
            reply = json.loads(link.recv())
    except (FileNotFoundError, ConnectionRefusedError):
        raise NotRunning(
            f"{state_dir}: no daemon is running here; `impactd run` starts it"
        ) from None
    except PermissionError:
        raise InputError(f"{path}: permission denied; join the group that owns it") from None
    except zmq.Again:
        raise NotRunning(f"{path}: the daemon has not answered for {TIMEOUT_S} s") from None
    if "error" in reply:
        raise InputError(reply["error"])
    return reply
