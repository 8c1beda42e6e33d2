"""`impactd locate`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...models.errors import InputError
from ...models.model_file import load_model
from ..locating import FileLocator
from ..messages import encode, offline_impact
from ..progress import progress_bar
from ..wording import impact_line, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("files", nargs="+", metavar="FILE", help="records or tables")
    parser.add_argument("--json", action="store_true", help="one impact message a line")


def run(args: Namespace) -> int:
    """A bad file is reported and the others are still read."""
    locator, seq, status = FileLocator(load_model(args.model)), 0, 0
    with progress_bar() as progress:
        for number, file in enumerate(args.files):
            before = seq

            def show(share: float, done: int = number) -> None:
                progress("Locating", (done + share) / len(args.files))

            try:
                for seq, finding in enumerate(locator.findings(Path(file), show), start=before + 1):
                    impact = offline_impact(finding, seq, file)
                    print(
                        encode(impact).decode()
                        if args.json
                        else f"{printable(file)}: {impact_line(impact)}"
                    )
            except (InputError, FileNotFoundError, IsADirectoryError, PermissionError) as error:
                cause = error if isinstance(error, InputError) else f"{file}: {error.strerror}"
                print(f"impactd: {cause}", file=sys.stderr)
                status = 1
            else:
                if seq == before:
                    print(f"{printable(file)}: no impact found", file=sys.stderr)
    return status
