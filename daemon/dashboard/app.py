"""The dashboard's web application. It reads the store and listens; it changes nothing."""

import json
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ...models.errors import InputError
from ..config import RigFile
from ..messages import Impact, encode
from ..store.reader import reading
from ..store.selection import Selection
from ..wording import marks, reasons, specimen_line
from . import figures
from .monitor import Monitor

STATIC = Path(__file__).parent / "static"
PAGE = 200
ROW_KEYS = ("seq", "time", "status", "x_mm", "y_mm", "region95", "peak_force_N", "energy_J")


class Dashboard:
    def __init__(self, rig_file: RigFile) -> None:
        self._rig, self._state_dir = rig_file.rig, rig_file.service.state_dir
        self._monitor = Monitor(rig_file)
        self._registry = CollectorRegistry()
        self._registry.register(self._monitor)
        self._plotly_js = get_plotlyjs().encode()

    def app(self, allowed_hosts: list[str]) -> Starlette:
        routes = [
            Route("/api/state", self._state),
            Route("/api/impacts", self._impacts),
            Route("/api/impacts/{seq}", self._impact),
            Route("/metrics", self._metrics),
            Route("/plotly.js", self._plotly),
            Mount("/", StaticFiles(directory=STATIC, html=True)),
        ]
        # Without this, any web page could read the dashboard through a name that it controls.
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
        return Starlette(routes=routes, middleware=[hosts])

    def _state(self, _request: Request) -> Response:
        health = self._monitor.health
        return _json(
            {
                "rig": self._rig.name,
                "sensors": [
                    {"name": sensor.name, "kind": sensor.kind, "in_mm": sensor.is_displacement}
                    for sensor in self._rig.sensors
                ],
                "health": health,
                "specimen": health and specimen_line(health["specimen"]),
            }
        )

    def _impacts(self, request: Request) -> Response:
        """One page, newest first: its table rows, its map, and the specimens to choose from."""
        query = request.query_params
        selection = Selection(
            through=_seq(query["through"]) if "through" in query else None,
            campaign=query.get("campaign"),
            specimen=query.get("specimen"),
            results_only="all" not in query,
        )
        found, specimens, problem = [], [], None
        try:
            with reading(self._state_dir) as reader:
                found = reader.page(selection, PAGE + 1, newest_first=True)
                specimens = reader.specimens()
        except InputError as error:
            problem = str(error)
        impacts: list[Impact] = [json.loads(text) for _, text in found[:PAGE]]
        aims_mm = {
            tuple(aim) for i in impacts if i["specimen"] and (aim := i["specimen"]["aim_mm"])
        }
        return _json(
            {
                "rows": [_row(impact) for impact in impacts],
                "older": found[PAGE][0] if len(found) > PAGE else None,
                "map": figures.plate_map(self._rig, impacts, sorted(aims_mm)),
                "specimens": specimens,
                "problem": problem,
            }
        )

    def _impact(self, request: Request) -> Response:
        seq = _seq(request.path_params["seq"])
        try:
            with reading(self._state_dir) as reader:
                impact = next(reader.impacts([seq]), None)
                waveform = reader.waveform(seq)
        except InputError as error:
            raise HTTPException(404, str(error)) from error
        if impact is None:
            raise HTTPException(404, f"the store holds no impact {seq}")
        return _json(
            {
                "impact": impact,
                "notes": reasons(impact) + marks(impact),
                "signals": waveform and figures.signals(self._rig, impact, waveform),
                "force": waveform and figures.force_curves([(impact, waveform)], False),
            }
        )

    def _metrics(self, _request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _plotly(self, _request: Request) -> Response:
        headers = {"Cache-Control": "max-age=3600"}
        return Response(self._plotly_js, media_type="text/javascript", headers=headers)


def _row(impact: Impact) -> dict[str, Any]:
    return {key: impact.get(key) for key in (*ROW_KEYS, "frequency_hz")} | {
        "specimen": impact["specimen"] and impact["specimen"]["id"],
        "action": impact["verdict"] and impact["verdict"]["action"],
        "notes": impact["flags"] + marks(impact),
    }


def _seq(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise HTTPException(400, "not a seq")
    return int(text)


def _json(content: object) -> Response:
    return Response(encode(content), media_type="application/json")
