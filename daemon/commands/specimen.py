"""`impactd specimen`: says what is under test, and which blows count."""

import argparse
from typing import Any

from ...models.errors import InputError
from ..config import RigFile
from ..control import command
from ..messages import Specimen
from ..rig_argument import add_rig_argument, load_rig
from ..selection_arguments import seq_number
from ..store.reader import reading
from ..wording import printable, specimen_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rig_argument(parser)
    specimen = parser.add_argument_group(
        "the specimen", "What is not given stays as it was, but a new ID starts without notes."
    )
    which = specimen.add_mutually_exclusive_group()
    which.add_argument("--id", help="the specimen that is in the rig from now on")
    which.add_argument("--clear", action="store_true", help="there is no specimen")
    specimen.add_argument("--campaign")
    specimen.add_argument("--aim", nargs=2, type=float, metavar=("X_MM", "Y_MM"))
    specimen.add_argument("--mass", type=float, metavar="KG", help="the impactor's mass")
    specimen.add_argument("--notes", metavar="TEXT")
    arming = parser.add_mutually_exclusive_group()
    arming.add_argument("--disarm", action="store_true", help="knocks stay out of the results")
    arming.add_argument("--arm", action="store_true", help="blows count again")
    parser.add_argument("--void", type=seq_number, metavar="SEQ", help="take out of the results")
    parser.add_argument("--reason", metavar="TEXT", help="why the impact is void")
    parser.add_argument("--pin", metavar="CAMPAIGN", help="keep it whatever the size limit")
    parser.add_argument("--unpin", metavar="CAMPAIGN")


def run(args: argparse.Namespace) -> None:
    if (args.void is None) != (args.reason is None):
        raise InputError("--void and --reason go together")
    rig_file = load_rig(args.rig)
    state_dir = rig_file.service.state_dir
    current = command(state_dir, "status")["specimen"]
    specimen = _changed(current, args, rig_file)
    if args.disarm:
        command(state_dir, "arm", armed=False)
    if specimen != current:
        command(state_dir, "specimen", specimen=specimen)
    if args.void is not None:
        command(state_dir, "void", seq=args.void, reason=args.reason)
        print(f"impact {args.void} is void")
    for campaign, pinned in ((args.pin, True), (args.unpin, False)):
        if campaign is not None:
            command(state_dir, "pin", campaign=campaign, pinned=pinned)
    if args.arm:
        command(state_dir, "arm", armed=True)
    health = command(state_dir, "status")
    print(printable(f"specimen: {specimen_line(health['specimen'])}"))
    print("rig:", "armed" if health["role"] == "test" else health["role"])
    with reading(state_dir) as reader:
        if pins := reader.pins():
            print(printable(f"pinned: {', '.join(pins)}"))
    for problem in health["problems"]:
        print(printable(f"problem: {problem}"))


def _changed(current: Specimen | None, args: argparse.Namespace, rig_file: RigFile) -> Any:
    options = {
        "id": args.id,
        "campaign": args.campaign,
        "aim_mm": args.aim,
        "impactor_mass_kg": args.mass,
        "notes": args.notes,
    }
    # An empty value, as in --campaign "", removes the old one.
    given = {key: None if v == "" else v for key, v in options.items() if v is not None}
    kept = None if args.clear else current
    if not given:
        return kept
    if kept is None and args.id is None:
        raise InputError("there is no specimen yet: give its --id")
    plate = rig_file.rig.plate
    if args.aim and plate and not plate.holds(args.aim):
        raise InputError(f"--aim {args.aim[0]:g} {args.aim[1]:g} is off the plate")
    is_new = kept is None or args.id not in (None, kept["id"])
    return {**(kept or {}), **({"notes": None} if is_new else {}), **given}
