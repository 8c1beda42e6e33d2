"""Reads a rig file and reports all its mistakes at once."""

import difflib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ..drivers.source import Source, SourceSettings, source_class
from ..models import rig as rig_sections
from ..models.errors import InputError
from ..models.rig import Rig, Section
from .service_settings import ServiceSettings

DEMO_RIG = Path(__file__).parent / "demo" / "rig.toml"

SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True)
class RigFile:
    path: Path
    rig: Rig
    source: SourceSettings
    service: ServiceSettings

    def open_source(self) -> Source:
        try:
            return source_class(self.source.driver)(self.rig, self.source)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error


def load_rig_file(path: Path) -> RigFile:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}") from error
    mistakes: list[str] = []

    def check(section: type[SectionT], table: Any, *keys: str) -> SectionT | None:
        try:
            return section.model_validate(table, context={"folder": path.parent})
        except ValidationError as error:
            mistakes.extend(_describe(error, section, keys))
            return None

    source_table, service_table = tables.pop("source", {}), tables.pop("service", {})
    rig = check(Rig, tables)
    source = None
    try:
        driver = source_table.get("driver") if isinstance(source_table, dict) else None
        settings = source_class(str(driver or "simulated")).Settings
    except LookupError as error:
        mistakes.append(f"source.driver: {error}")
    else:
        source = check(settings, source_table, "source")
    service = check(ServiceSettings, service_table, "service")
    if rig is None or source is None or service is None:
        raise InputError(f"{path}:\n  " + "\n  ".join(mistakes))
    return RigFile(path, rig, source, service)


def _describe(error: ValidationError, section: type[Section], keys: tuple[str, ...]) -> list[str]:
    lines = []
    found = error.errors()
    for mistake in found:
        place = mistake["loc"]
        if mistake["type"] == "too_short" and any(
            m["loc"][:-1][: len(place)] == place for m in found
        ):
            continue  # The list is only short because its entries are wrong.
        key = "".join(f"[{k + 1}]" if isinstance(k, int) else f".{k}" for k in (*keys, *place))
        cause = mistake["msg"].removeprefix("Value error, ")
        if mistake["type"] == "extra_forbidden":
            near = difflib.get_close_matches(str(place[-1]), _known_keys(section), n=1)
            cause = "unknown key" + (f"; did you mean {near[0]}?" if near else "")
        lines.append(f"{key.lstrip('.')}: {cause}")
    return lines


def _known_keys(section: type[Section]) -> list[str]:
    nested = vars(rig_sections).values() if section is Rig else [section]
    return [key for table in nested for key in getattr(table, "model_fields", ())]
