"""A rig file's sensors on free ports, with a copy of the file that leads a daemon to them."""

import subprocess
import sys
import time
import tomllib
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import tomli_w

from ..drivers.emulator.emulator import Emulator
from ..drivers.port import tcp_address
from ..drivers.source import source_class
from ..models.errors import InputError
from .client import Feed
from .config import RigFile, load_rig_file
from .messages import Health, Impact

PATIENCE_S = 30.0
_HEADING = "# Written by the impactd emulator, which replaces it on each start.\n"
_EMULATED_DRIVERS = ("zw7000", "optoncdt", "raw")


class EmulatedRig(Emulator):
    def __init__(
        self,
        rig_path: Path,
        copy_path: Path,
        *,
        source: Mapping[str, Any] | None = None,
        publish: str | None = None,
        ports: Literal["tcp", "pty"] | None = None,
        **options: Any,
    ) -> None:
        """`source` changes keys of `[source]`, and `options` are the Emulator's.

        The ports are of the kind that the rig file has, unless `ports` says otherwise.
        """
        if copy_path.exists() and not copy_path.read_bytes().startswith(_HEADING.encode()):
            raise InputError(f"{copy_path} exists, and is not a copy that the emulator wrote")
        self.rig_path = copy_path
        self.daemon: subprocess.Popen[bytes] | None = None
        self._feed: Feed | None = None
        self._impacts: deque[Impact] = deque()
        self._healths: deque[Health] = deque(maxlen=1000)

        original = load_rig_file(rig_path)
        tables = _copy_of(original, copy_path, source or {}, publish)
        driver = tables["source"]["driver"]
        links = [tables["source"]] if driver == "raw" else tables["sensors"]
        if ports is None:
            url = links[0].get("url")
            is_serial = not tcp_address(url) if url else driver == "optoncdt"
            ports = "pty" if is_serial else "tcp"
        # The settings are needed before the ports are known.
        unplaced = {"url": "-"} if driver == "raw" else {}
        settings = source_class(driver).Settings.model_validate(tables["source"] | unplaced)
        super().__init__(original.rig, settings, ports=ports, **options)
        for link, url in zip(links, self.urls, strict=True):
            link["url"] = url
        copy_path.write_text(_HEADING + tomli_w.dumps(tables), encoding="utf-8")
        self._state_dir = copy_path.parent / tables["service"]["state_dir"]

    def start_daemon(self) -> Health:
        """Runs the installed `impactd run` on `rig_path`, and waits until it is ready."""
        command = "import sys; from impactd.daemon.cli import main; sys.exit(main())"
        self.daemon = subprocess.Popen([sys.executable, "-c", command, "run", self.rig_path])
        self._feed = Feed(self._state_dir, 0, on_health=self._note_health)
        return self.next_health()

    def next_impact(self, timeout_s: float = PATIENCE_S) -> Impact:
        """The daemon's impacts, one by one. Raises TimeoutError."""
        deadline_s = time.monotonic() + timeout_s
        while not self._impacts:
            self._listen(deadline_s, "impact")
        return self._impacts.popleft()

    def next_health(
        self, matches: Callable[[Health], object] = bool, timeout_s: float = PATIENCE_S
    ) -> Health:
        """The daemon's next health message that matches. Raises TimeoutError."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            while self._healths:
                if matches(health := self._healths.popleft()):
                    return health
            self._listen(deadline_s, "such health message")

    def close(self) -> None:
        if self._feed:
            self._feed.close()
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
        super().close()

    def _note_health(self, _rig: object, health: Health | None) -> None:
        if health:
            self._healths.append(health)

    def _listen(self, deadline_s: float, wanted: str) -> None:
        if self._feed is None or self.daemon is None:
            raise RuntimeError("call start_daemon first")
        if not self._feed.socket.poll(50) and self.daemon.poll() is not None:
            raise RuntimeError(f"the daemon has ended with status {self.daemon.returncode}")
        if time.monotonic() > deadline_s:
            health = self._feed.health
            raise TimeoutError(f"no {wanted}; the problems are {health and health['problems']}")
        self._impacts.extend(self._feed.take())


def _copy_of(
    original: RigFile, copy_path: Path, changes: Mapping[str, Any], publish: str | None
) -> dict[str, Any]:
    """The same rig and model. It has a store of its own, so that no test impact joins real ones."""
    tables = tomllib.loads(original.path.read_text(encoding="utf-8-sig"))
    driver = original.source.driver
    driver = changes.get("driver", driver if driver in _EMULATED_DRIVERS else "zw7000")
    source = {"driver": driver, "sample_rate_hz": original.source.sample_rate_hz or 50_000}
    tables["source"] = (tables["source"] if driver == original.source.driver else source) | {
        **changes
    }
    tables["service"] = {"state_dir": f"{copy_path.stem}-state"}
    if original.service.model:
        tables["service"]["model"] = str(original.service.model.absolute())
    tables["service"]["rebound_s"] = original.service.rebound_s
    if publish:
        tables["service"]["publish"] = publish
    return tables
