"""`impactd calibrate`: guides a set of taps, then updates the running daemon's model."""

import argparse
import math
import os
import shutil
import time
from pathlib import Path

from ...models.errors import InputError
from ..calibration.guide import collect_taps, one_sound_tap, say
from ..calibration.judging import position_of
from ..calibration.plan import points_for
from ..calibration.progress import FILE, Progress
from ..calibration.taps import TapListener
from ..client import DaemonGone
from ..config import DEMO_RIG, RigFile, load_rig_file
from ..control import command
from ..model_wording import summary_lines
from ..progress import progress_bar
from ..wording import printable, reasons

TAPS_PER_POINT = {"rig": 3, "specimen": 1}
NEW_MODEL, OLD_MODEL = "model.onnx", "previous.onnx"
# What a careful hand misses a mark by.
PLACING_MM = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rig", metavar="RIG.toml", type=Path)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--refine", action="store_true", help="nine points; refine, do not retrain")
    kind.add_argument("--new-specimen", action="store_true", help="three points, after a swap")
    kind.add_argument("--check", action="store_true", help="one point; store a pass or a fail")
    parser.add_argument(
        "--taps",
        type=int,
        choices=range(1, 21),
        metavar="N",
        help="per point (3; 1 for a specimen)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="the data set (default: in the state folder)"
    )
    parser.add_argument("--resume", action="store_true", help="go on with unfinished taps")
    parser.add_argument(
        "--limit", type=float, metavar="MM", help="for --check (default: the 95 %% region + 2 mm)"
    )


def run(args: argparse.Namespace) -> int:
    rig_file = load_rig_file(args.rig)
    health = command(rig_file.service.state_dir, "status")
    refines = args.refine or args.new_specimen
    if (refines or args.check) and not (health["model"] and rig_file.service.model):
        raise InputError(f"{args.rig}: the daemon has no model yet; calibrate the rig first")
    if args.check:
        return _check(rig_file, args.limit)
    in_use = rig_file.service.model
    if in_use and in_use.resolve().parent == DEMO_RIG.resolve().parent:
        raise InputError(f"{in_use}: is the built-in model; copy it, and name the copy instead")
    if in_use and not os.access(in_use.parent, os.W_OK):
        raise InputError(f"{in_use}: cannot be replaced, since its folder is not writable")
    progress = _progress(args, rig_file, health["specimen"] and health["specimen"]["id"] or None)
    try:
        with TapListener(rig_file) as listener:
            if not collect_taps(listener, progress, rig_file.rig):
                say(f"The taps so far are in {progress.folder}. Go on with --resume.")
                return 1
    except (InputError, DaemonGone) as error:
        raise InputError(f"{error}\nThe taps so far are kept. Go on with --resume.") from error
    _fit(rig_file, progress.folder, refines, args.new_specimen)
    _swap_in(rig_file, progress.folder)
    return 0


def _progress(args: argparse.Namespace, rig_file: RigFile, specimen_id: str | None) -> Progress:
    purpose = "specimen" if args.new_specimen else "rig"
    home = rig_file.service.state_dir / "calibrations"
    if args.resume:
        folder = args.out or max(home.glob(f"*-{purpose}"), default=home)
        if not (folder / FILE).exists() or (folder / NEW_MODEL).exists():
            raise InputError(f"{folder}: holds no unfinished taps")
        progress = Progress.load(folder)
        if (progress.purpose, progress.specimen_id) != (purpose, specimen_id):
            raise InputError(f"{folder}: these taps are for another specimen or another purpose")
        if progress.point is None:  # The fit was refused or interrupted: offer what was skipped.
            progress.steps = [step for step in progress.steps if step.tap]
        return progress
    if not (args.out or home.exists()):
        home.mkdir()
        shutil.copymode(home.parent, home)  # Whoever may use the daemon may calibrate it.
    folder = args.out or home / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{purpose}"
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; to go on with its taps, add --resume")
    progress = Progress(
        folder=folder,
        purpose=purpose,
        specimen_id=specimen_id,
        points_mm=points_for(rig_file.rig, purpose),
        taps_per_point=args.taps or TAPS_PER_POINT[purpose],
    )
    progress.save()
    return progress


def _fit(rig_file: RigFile, folder: Path, refines: bool, new_specimen: bool) -> None:
    from .. import api  # Slow to import, so it must not delay the first prompt.

    print(f"data set: {folder}", flush=True)
    if refines and rig_file.service.model:
        say("\nRefining the model...")
        model = api.refine(rig_file.service.model, folder, folder / NEW_MODEL, new_specimen)
    else:
        say("\nTraining a model...")
        with progress_bar() as progress:
            model = api.train(rig_file.path, [folder], folder / NEW_MODEL, progress=progress)
    print(*summary_lines(model.summary), sep="\n")
    print("expected error: {mean_mm:.2f} mm".format(**model.summary["validation"]))


def _swap_in(rig_file: RigFile, folder: Path) -> None:
    in_use = rig_file.service.model
    if in_use is None:
        print(f"model: {folder / NEW_MODEL}")
        say(
            f"{rig_file.path} names no model. Copy this one, name it in [service], and send SIGHUP."
        )
        return
    if in_use.exists():
        shutil.copyfile(in_use, folder / OLD_MODEL)
    _replace(in_use, folder / NEW_MODEL)
    try:
        health = command(rig_file.service.state_dir, "reload")
    except InputError:
        if (folder / OLD_MODEL).exists():
            _replace(in_use, folder / OLD_MODEL)
        raise
    print(f"the daemon now uses model {health['model']}")


def _replace(target: Path, source: Path) -> None:
    """In one step, so that a restart never finds half a model."""
    draft = target.with_name(f"{target.name}.new")
    with draft.open("wb") as file:
        file.write(source.read_bytes())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(target)


def _check(rig_file: RigFile, limit_mm: float | None) -> int:
    if limit_mm is not None and not 0 < limit_mm < math.inf:
        raise InputError("--limit must be a distance above zero")
    (target_mm,) = points_for(rig_file.rig, "check")
    with TapListener(rig_file) as listener:
        tap = one_sound_tap(listener, target_mm, rig_file.rig)
    if tap is None:
        return 1
    place_mm, region = position_of(tap), tap["region95"]
    limit_mm = limit_mm or PLACING_MM + (region["semi_major_mm"] if region else 0)
    error_mm = math.dist(place_mm, target_mm) if place_mm else None
    sound = tap["status"] == "located" and not tap["bad_sensors"]
    passed = sound and error_mm is not None and error_mm <= limit_mm
    result = {"passed": passed, "at_mm": target_mm, "error_mm": error_mm, "limit_mm": limit_mm}
    command(rig_file.service.state_dir, "check", **result)
    miss = "not located" if error_mm is None else f"{error_mm:.1f} mm from the mark"
    findings = [f"{miss} (limit {limit_mm:.1f} mm)", *reasons(tap)]
    print(printable(f"{'pass' if passed else 'FAIL'}: {'; '.join(findings)}"))
    return 0 if passed else 1
