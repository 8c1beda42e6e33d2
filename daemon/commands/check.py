"""`impactd check`: measures each sensor at rest, and confirms the wiring with one tap."""

import argparse
import json
import math
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...drivers.source import EndOfStream, Source
from ...models.errors import InputError
from ...models.rig import Point, Rig
from ...models.wiring import best_tap_mm, wiring_problems
from ..commissioning.listening import listen
from ..commissioning.survey import SensorSurvey, survey, survey_problems
from ..config import load_rig_file
from ..finding import Event
from ..healing import Healer
from ..pipeline import Pipeline

TAP_PATIENCE_S = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rig", metavar="RIG.toml", type=Path)
    parser.add_argument(
        "--seconds", type=float, default=2.0, help="of rest to measure (default: 2)"
    )
    tap = parser.add_mutually_exclusive_group()
    tap.add_argument(
        "--tap",
        nargs=2,
        type=float,
        metavar=("X_MM", "Y_MM"),
        help="where you will tap (default: on a terminal, the most telling place)",
    )
    tap.add_argument("--no-tap", action="store_true", help="leave the wiring unchecked")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    if not 0.1 <= args.seconds <= 60:
        raise InputError("--seconds must be from 0.1 to 60")
    rig_file = load_rig_file(args.rig)
    rig, tap_mm = rig_file.rig, _tap_place_mm(rig_file.rig, args)
    with closing(rig_file.open_source()) as source:
        print(f"Leave the plate at rest for {args.seconds:g} s.", file=sys.stderr)
        heard = listen(source, len(rig.channels), args.seconds)
        surveys = survey(rig, source.sample_rate_hz, heard)
        problems = survey_problems(surveys, source.sample_rate_hz, heard)
        wiring = "not checked"
        if tap_mm and all(entry.rest for entry in surveys):
            mistakes = _check_wiring(rig, source, tap_mm)
            wiring, problems = "not confirmed" if mistakes else "confirmed", problems + mistakes
    notes = sorted({link.detail for link in heard.links if link.state != "down" and link.detail})
    if args.json:
        sensors = {entry.sensor.name: _figures(entry) for entry in surveys}
        print(
            json.dumps({"sensors": sensors, "wiring": wiring, "notes": notes, "problems": problems})
        )
    else:
        Console().print(_table(surveys))
        lines = [f"Wiring: {wiring}.", *(f"Note: {note}." for note in notes)]
        print(*lines, *([f"Problem: {p}." for p in problems] or ["No problems."]), sep="\n")
    return 1 if problems else 0


def _tap_place_mm(rig: Rig, args: argparse.Namespace) -> Point | None:
    can_tell = rig.sensors_mm is not None and len(rig.sensors) >= 3
    if not args.tap:
        return best_tap_mm(rig) if can_tell and sys.stdin.isatty() and not args.no_tap else None
    x_mm, y_mm = args.tap
    if not can_tell:
        raise InputError(f"{args.rig}: --tap needs three or more sensors with position_mm")
    if not math.isfinite(x_mm + y_mm) or rig.plate and not rig.plate.holds((x_mm, y_mm)):
        raise InputError(f"--tap {x_mm:g} {y_mm:g} is off the plate")
    return x_mm, y_mm


def _check_wiring(rig: Rig, source: Source, tap_mm: Point) -> list[str]:
    pipeline = Pipeline(rig, source.sample_rate_hz, None)
    healer = Healer(source, pipeline)
    place = f"x = {tap_mm[0]:g} mm, y = {tap_mm[1]:g} mm"
    print(f"Now tap once at {place}.", file=sys.stderr)
    problem = "no tap was seen: tap harder, or lower trigger.level"
    deadline_s = time.monotonic() + TAP_PATIENCE_S
    with suppress(EndOfStream):
        while time.monotonic() < deadline_s:
            block = source.read(0.1)
            for event in pipeline.feed(block) if block else ():
                if not isinstance(event, Event):
                    continue
                if not event.window.unaligned:
                    delays_us = [each["delay_us"] for each in event.finding["sensors"].values()]
                    rate_hz = source.sample_rate_hz
                    return wiring_problems(rig, rate_hz, tap_mm, event.window, delays_us)
                healer.after(event)
                print(f"That tap serves to align the links. Tap again at {place}.", file=sys.stderr)
                problem = "no tap was seen on aligned links: put all sensors on one clock"
    return [problem]


def _figures(entry: SensorSurvey) -> dict[str, Any]:
    """Readings are in mm, or in a piezo's own unit."""
    rest, range_mm = entry.rest, entry.sensor.sheet.range_mm
    return {
        "identity": entry.identity or None,
        "rate_hz": entry.rate_hz,
        "invalid_share": entry.invalid_share,
        "stand_off": rest and rest.level,
        "range_mm": range_mm if math.isfinite(range_mm) else None,
        "noise": rest and rest.noise,
        "tones": rest and [tone._asdict() for tone in rest.tones],
        "averaged_samples": rest and rest.averaged_samples,
        "energy_at_limit_J": entry.energy_at_limit_J,
    }


def _table(surveys: list[SensorSurvey]) -> Table:
    table = Table("", box=None)
    columns = [_cells(entry) for entry in surveys]
    for entry in surveys:
        table.add_column(Text(entry.sensor.name), overflow="fold")
    for label in dict.fromkeys(label for column in columns for label in column):
        table.add_row(label, *(Text(column.get(label, "-")) for column in columns))
    return table


def _cells(entry: SensorSurvey) -> dict[str, str]:
    sensor, rest = entry.sensor, entry.rest
    cells = {
        "identity": entry.identity or "-",
        "rate": "-" if entry.rate_hz is None else f"{entry.rate_hz:,.0f} Hz",
        "invalid": "-" if entry.invalid_share is None else f"{entry.invalid_share:.2%}",
    }
    if rest is None:
        return cells

    def size(value: float) -> str:
        return f"{1e3 * value:.1f} µm" if sensor.is_displacement else f"{value:.3g}"

    cells["noise"] = size(rest.noise)
    tones = [f"{tone.frequency_hz:.0f} Hz, {size(tone.amplitude)}" for tone in rest.tones]
    cells["tones"] = "\n".join(tones) or "none"
    cells["averages"] = f"{rest.averaged_samples:.1f} samples"
    cells["stand-off"] = f"{rest.level:+.3f}{' mm' if sensor.is_displacement else ''}"
    if math.isfinite(sensor.sheet.range_mm):
        cells["range"] = f"±{sensor.sheet.range_mm:g} mm"
    if entry.energy_at_limit_J is not None:
        cells["leaves it at"] = f"{entry.energy_at_limit_J:.3g} J"
    return cells
