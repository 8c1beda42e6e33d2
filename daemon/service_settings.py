"""The `[service]` table of the rig file."""

from pathlib import Path

from pydantic import Field

from ..drivers.source import RigPath
from ..models.rig import Section


class ServiceSettings(Section):
    model: RigPath | None = None
    publish: str = "tcp://127.0.0.1:5560"
    state_dir: RigPath = Field(default=Path("state"), validate_default=True)
