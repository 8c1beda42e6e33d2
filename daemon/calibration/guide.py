"""The dialogue: says where to tap, and what became of each tap."""

import sys

from ...models.rig import Point, Rig
from ..messages import Impact
from ..wording import printable
from .judging import inconsistency_of
from .plan import sketch
from .progress import Progress
from .taps import TapListener

KEYS = "Keys: u undo, s skip this point, q quit (the taps so far are kept)"


def say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def _place(point_mm: Point) -> str:
    return f"x = {point_mm[0]:g} mm, y = {point_mm[1]:g} mm"


def collect_taps(listener: TapListener, progress: Progress, rig: Rig) -> bool:
    """False if the user quits first."""
    say(KEYS)
    sketched, doubted = None, None
    while (point := progress.point) is not None:
        target_mm, kept = progress.points_mm[point], progress.taps_at(point)
        if point != sketched:
            say("\n" + sketch(rig, progress.points_mm, target_mm))
            sketched = point
        say(
            f"Point {point + 1} of {len(progress.points_mm)}, "
            f"tap {len(kept) + 1} of {progress.taps_per_point}: tap at {_place(target_mm)}"
        )
        heard, tap = listener.next(), None
        if heard == "q":
            return False
        if heard == "k" and doubted:
            tap = doubted
        doubted = None
        if heard == "s":
            progress.skip(point)
            say("  skipped")
        elif heard == "u":
            step = progress.undo()
            say(f"  undone, at point {step.point + 1}" if step else "  nothing to undo")
        elif isinstance(heard, str):
            pass
        elif heard.fault:
            say(f"  rejected, {heard.fault}")
        elif doubt := inconsistency_of(heard.impact, target_mm, kept, rig):
            doubted = heard.impact
            say(f"  rejected, inconsistent: {doubt}. Tap again, or press k if it was on the mark")
        else:
            tap = heard.impact
        if tap:
            progress.keep(point, tap, listener.feed.waveform(tap["seq"]), rig)
            say("  kept")
    return True


def one_sound_tap(listener: TapListener, target_mm: Point, rig: Rig) -> Impact | None:
    """None if the user quits first."""
    say(sketch(rig, [], target_mm))
    while True:
        say(f"Check: tap at {_place(target_mm)}, or press q to quit")
        heard = listener.next()
        if heard == "q":
            return None
        if not isinstance(heard, str):
            if not heard.fault:
                return heard.impact
            say(f"  rejected, {heard.fault}")
