"""Column headings as people write them, and the units in them."""

import re
import unicodedata
from functools import lru_cache

MILLIMETRES = {
    **dict.fromkeys(["mm", "millimeter", "millimetre", "millimeters", "millimetres"], 1.0),
    **dict.fromkeys(["um", "micron", "microns", "micrometer", "micrometre"], 1e-3),
    **dict.fromkeys(["m", "meter", "metre", "meters", "metres"], 1e3),
    **dict.fromkeys(["in", "inch", "inches"], 25.4),
    "nm": 1e-6,
    "cm": 10.0,
    "mil": 0.0254,
}
SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    "ms": 1e-3,
    "us": 1e-6,
    "ns": 1e-9,
}
NEWTONS = {"n": 1.0, "newton": 1.0, "newtons": 1.0, "kn": 1e3, "lbf": 4.4482216152605}
VOLTS = {"v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3, "uv": 1e-6}
HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6}
UNITS = {*MILLIMETRES, *SECONDS, *NEWTONS, *VOLTS}

_RATE_NAMES = ("sample rate", "sampling rate", "samplerate", "sampling frequency", "rate", "fs")
_PERIOD_NAMES = ("sample interval", "sampling interval", "increment", "tinterval", "delta x", "dt")


@lru_cache(maxsize=4096)
def plain(heading: str) -> str:
    """Lower-case words: `S1 [µm]` and `s1_um` are both `s1 um`."""
    folded = unicodedata.normalize("NFKC", heading).casefold().replace("μ", "u")
    # A byte that was not UTF-8 stays in its word, or a Latin-1 `µm` would read as metres.
    return " ".join(re.findall(r"(?:[^\W_]|\ufffd)+", folded))


@lru_cache(maxsize=4096)
def unit_after(name: str, heading: str) -> str | None:
    """What follows the name in a heading, or None if the heading is another's."""
    name, heading = plain(name), plain(heading)
    if heading == name:
        return ""
    rest = heading.removeprefix(name + " ")
    return None if rest == heading or rest[0].isdigit() else rest


def stated_rate_hz(name: str, value: float) -> float | None:
    """The sample rate that a setting such as `fs` or `Sample Interval (us)` states."""
    if not 0 < value < float("inf"):
        return None
    for known in _RATE_NAMES:
        if (unit := unit_after(known, name)) in ("", *HERTZ):
            return value * HERTZ.get(unit or "", 1.0)
    for known in _PERIOD_NAMES:
        if (unit := unit_after(known, name)) in ("", *SECONDS):
            return 1 / (value * SECONDS.get(unit or "", 1.0))
    return None
