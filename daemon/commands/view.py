"""`impactd view`: serves the dashboard."""

import argparse
import socket

from ...models.errors import InputError
from ..dashboard import needs_view_extra
from ..rig_argument import add_rig_argument, load_rig
from ..service_settings import is_loopback


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rig_argument(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8560, help="default: 8560; 0 picks a free one")
    parser.add_argument(
        "--insecure", action="store_true", help="allow a host that other computers can reach"
    )


def run(args: argparse.Namespace) -> None:
    with needs_view_extra():
        import uvicorn

        from ..dashboard.app import Dashboard

    if not (is_loopback(args.host) or args.insecure):
        raise InputError(f"--host {args.host}: the dashboard has no login; add --insecure to go on")
    dashboard = Dashboard(load_rig(args.rig))
    family, host = socket.AF_INET, args.host
    if ":" in host:
        family, host = socket.AF_INET6, f"[{host}]"
    try:
        listener = socket.create_server((args.host, args.port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{args.port}: {error}") from error
    app = dashboard.app(["*"] if args.insecure else [host, "localhost", "127.0.0.1"])
    print(f"Dashboard: http://{host}:{listener.getsockname()[1]}/", flush=True)
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
