"""`impactd export`: writes stored impacts, whether the daemon runs or not."""

import argparse
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ...models.errors import InputError
from ..progress import progress_bar
from ..rig_argument import add_rig_argument, load_rig
from ..selection_arguments import add_selection_arguments, selection_of
from ..store import exporting
from ..store.reader import Reader, reading, recover

WRITERS = {"jsonl": exporting.write_jsonl, "csv": exporting.write_csv}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rig_argument(parser)
    parser.add_argument("--format", choices=WRITERS, help="default: jsonl, or csv for a .csv file")
    parser.add_argument("--all", action="store_true", help="also taps, knocks and voided impacts")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    target.add_argument(
        "--records", type=Path, metavar="FOLDER", help="write the waveforms, for `impactd locate`"
    )
    target.add_argument(
        "--evidence",
        type=Path,
        metavar="FOLDER",
        help="write all impacts with their waveforms, forces, models and rig file",
    )
    add_selection_arguments(parser)


def run(args: argparse.Namespace) -> None:
    state_dir = load_rig(args.rig).service.state_dir
    folder = args.records or args.evidence
    if folder and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty")
    recover(state_dir)
    with reading(state_dir) as reader:
        selection = selection_of(args)
        seqs = reader.seqs(selection)
        if not (args.all or args.evidence):
            results = reader.seqs(
                replace(selection, through=max(seqs, default=0), results_only=True)
            )
            if left_out := len(seqs) - len(results):
                _say(f"{left_out} taps, knocks or voided impacts are left out; --all has them")
            seqs = results
        if not seqs:
            _say("no stored impact matches")
        if args.records:
            _write_records(reader, seqs, args.records)
        elif args.evidence:
            _write_records(reader, seqs, args.evidence / "records")
            exporting.write_evidence(reader, seqs, args.evidence)
        else:
            to_csv = args.out and args.out.suffix.lower() == ".csv"
            write = WRITERS[args.format or ("csv" if to_csv else "jsonl")]
            file = args.out and args.out.open("w", encoding="utf-8", newline="")
            with file or nullcontext(sys.stdout) as out:
                write(reader, seqs, out)


def _write_records(reader: Reader, seqs: list[int], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    written = 0
    with progress_bar() as progress:
        for index, seq in enumerate(seqs):
            progress("Writing records", index / len(seqs))
            written += exporting.write_stored_record(reader, seq, folder)
    _say(f"wrote {written} records to {folder}")
    if written < len(seqs):
        _say(f"{len(seqs) - written} impacts have lost their waveform to the size limit")


def _say(text: str) -> None:
    print(text, file=sys.stderr)
