"""What may be asked of the daemon. A request is a JSON object whose `request` key names it."""

import json
from typing import Annotated

from pydantic import Field, ValidationError

from ...models.errors import InputError
from ...models.rig import Name, Point, Positive, Section

LARGEST_REQUEST_BYTES = 16_384
LARGEST_PAGE = 1000

Seq = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]+$")]


class Status(Section):
    pass


class Impacts(Section):
    after: Seq = 0
    limit: Annotated[int, Field(ge=1, le=LARGEST_PAGE)] = LARGEST_PAGE
    campaign: Name | None = None
    specimen: Name | None = None


class Waveform(Section):
    seq: Seq


class NewSpecimen(Section):
    id: Name
    campaign: Name | None = None
    aim_mm: Point | None = None
    impactor_mass_kg: Positive | None = None
    notes: Text | None = None


class SetSpecimen(Section):
    specimen: NewSpecimen | None


class Arm(Section):
    armed: bool


class Calibrating(Section):
    seconds: Annotated[float, Field(ge=0, le=60)]


class Void(Section):
    seq: Seq
    reason: Text


class Pin(Section):
    campaign: Name
    pinned: bool = True


class Check(Section):
    passed: bool
    at_mm: Point
    error_mm: float | None
    limit_mm: Positive


class Reload(Section):
    pass


READING: dict[str, type[Section]] = {"status": Status, "impacts": Impacts, "waveform": Waveform}
CHANGING: dict[str, type[Section]] = {
    "specimen": SetSpecimen,
    "arm": Arm,
    "calibrating": Calibrating,
    "void": Void,
    "pin": Pin,
    "check": Check,
    "reload": Reload,
}


def parse(frames: list[bytes], may_change: bool) -> Section:
    if len(frames) != 1 or len(frames[0]) > LARGEST_REQUEST_BYTES:
        raise InputError(f"a request is one frame of at most {LARGEST_REQUEST_BYTES} bytes")
    try:
        fields = json.loads(frames[0])
    except (ValueError, RecursionError):
        raise InputError("the request is not JSON") from None
    name = fields.pop("request", None) if isinstance(fields, dict) else None
    known = READING | CHANGING if may_change else READING
    if not isinstance(name, str) or name not in known:
        raise InputError(f'on this socket, "request" is one of {", ".join(known)}')
    try:
        return known[name].model_validate(fields)
    except ValidationError as error:
        mistakes = (f"{'.'.join(map(str, m['loc']))}: {m['msg']}" for m in error.errors()[:5])
        raise InputError("; ".join(mistakes)) from None
