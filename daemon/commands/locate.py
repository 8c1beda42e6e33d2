"""`impactd locate`"""

import gc
import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

from ...models.errors import InputError
from ...models.force.impactor import Impactor
from ...models.numerics.processes import in_processes
from ...models.storage.model_file import load_model
from ..offline.locating import FILES_PER_TASK, FileLocator
from ..presentation.progress import progress_bar
from ..presentation.wording import impact_line, printable
from ..protocol.finding import Finding
from ..protocol.messages import encode, offline_impact

if TYPE_CHECKING:
    from ..offline.tup_files import TupReader

MANY_FILES = 4 * FILES_PER_TASK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL.onnx", help="or a rig file, to read its load cell alone"
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="records or tables")
    parser.add_argument(
        "--rig",
        type=Path,
        metavar="RIG.toml",
        help="gives the files' columns, scales and rate, where they differ from those at training",
    )
    drop = parser.add_argument_group("the impactor", "The speed is that of each file's first blow.")
    drop.add_argument("--mass", type=_positive, metavar="KG")
    speed = drop.add_mutually_exclusive_group()
    speed.add_argument("--speed", type=_positive, metavar="M_S")
    speed.add_argument("--drop-height", type=_positive, metavar="MM")
    parser.add_argument("--json", action="store_true", help="one impact message a line")


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number above zero")


def _locator_of(args: Namespace) -> FileLocator | TupReader:
    impactor = Impactor.stated(args.mass, args.speed, args.drop_height)
    is_rig_file = args.model.suffix.lower() == ".toml"
    if not (args.rig or is_rig_file):
        return FileLocator(load_model(args.model), None, impactor)
    from ..config import load_rig_file  # Its drivers take time to load.
    from ..offline.tup_files import TupReader

    if is_rig_file:
        return TupReader(load_rig_file(args.model), impactor)
    return FileLocator(load_model(args.model), load_rig_file(args.rig), impactor)


def run(args: Namespace) -> int:
    """A bad file is reported and the others are still read."""
    locator, files, seq, status = _locator_of(args), args.files, 0, 0
    gc.freeze()  # Collections would copy the model into each worker, and slow the exit.
    with (
        progress_bar() as progress,
        _results_by_file(locator, files, partial(progress, "Locating")) as by_file,
    ):
        for done, (file, results) in enumerate(zip(files, by_file, strict=True)):
            progress("Locating", done / len(files))
            result = None
            for result in results:
                if isinstance(result, str):
                    print(f"impactd: {result}", file=sys.stderr)
                    status = 1
                    continue
                impact = offline_impact(result, seq := seq + 1, file)
                print(
                    encode(impact).decode()
                    if args.json
                    else f"{printable(file)}: {impact_line(impact)}"
                )
            if result is None:
                print(f"{printable(file)}: no impact found", file=sys.stderr)
    return status


@contextmanager
def _results_by_file(
    locator: FileLocator | TupReader, files: list[str], progress: Callable[[float], None]
) -> Iterator[Iterator[Iterable[Finding | str]]]:
    """Many files are shared among the cores. Few are read here, and print as they go."""

    def as_they_come(done: int, file: str) -> Iterator[Finding | str]:
        return _results(locator, file, lambda share: progress((done + share) / len(files)))

    def whole(file: str) -> list[Finding | str]:
        return list(_results(locator, file, lambda share: None))

    if len(files) < MANY_FILES:
        yield starmap(as_they_come, enumerate(files))
        return
    with in_processes(whole, files, FILES_PER_TASK) as by_file:
        yield by_file


def _results(
    locator: FileLocator | TupReader, file: str, progress: Callable[[float], None]
) -> Iterator[Finding | str]:
    """A file's findings, and then what was wrong with it, if anything."""
    try:
        yield from locator.findings(Path(file), progress)
    except InputError as error:
        yield str(error)
    except OSError as error:
        yield f"{file}: {error.strerror}"
