"""`impactd locate`"""

import gc
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...models.errors import InputError
from ...models.model_file import load_model
from ..finding import Finding
from ..locating import FileLocator
from ..messages import encode, offline_impact
from ..progress import progress_bar
from ..wording import impact_line, printable

FILES_PER_TASK = 16
_locator: FileLocator  # Workers inherit it by forking.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("files", nargs="+", metavar="FILE", help="records or tables")
    parser.add_argument("--json", action="store_true", help="one impact message a line")


def run(args: Namespace) -> int:
    """A bad file is reported and the others are still read."""
    global _locator
    _locator, seq, status = FileLocator(load_model(args.model)), 0, 0
    gc.freeze()  # Collections would copy the model into each worker, and slow the exit.
    with progress_bar() as progress:
        by_file = _results_by_file(args.files, lambda share: progress("Locating", share))
        for file, results in zip(args.files, by_file, strict=True):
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


def _results_by_file(
    files: list[str], progress: Callable[[float], None]
) -> Iterator[Iterable[Finding | str]]:
    """Many files are shared among the cores. Few are read here, and print as they go."""
    workers = min(os.cpu_count() or 1, len(files) // (2 * FILES_PER_TASK))
    if workers < 2:
        for done, file in enumerate(files):
            yield _results(file, lambda share, done=done: progress((done + share) / len(files)))  # type: ignore[misc]
        return
    import multiprocessing

    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    with multiprocessing.get_context("fork").Pool(workers, signal.signal, ignore_ctrl_c) as pool:
        for done, results in enumerate(pool.imap(_all_results, files, FILES_PER_TASK)):
            progress(done / len(files))
            yield results


def _results(file: str, progress: Callable[[float], None]) -> Iterator[Finding | str]:
    """A file's findings, and then what was wrong with it, if anything."""
    try:
        yield from _locator.findings(Path(file), progress)
    except InputError as error:
        yield str(error)
    except OSError as error:
        yield f"{file}: {error.strerror}"


def _all_results(file: str) -> list[Finding | str]:
    return list(_results(file, lambda share: None))
