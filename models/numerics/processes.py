"""Shares work among the cores by forking. It is for many small NumPy calls, which threads cannot
share, since each call holds the interpreter's lock."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

TASKS_AHEAD = 4  # Per worker. Results then wait for a slow reader in bounded memory.

_work: Callable[[int], Any]  # Of a worker.
_records: list[logging.LogRecord] = []


@contextmanager
def in_processes[Part, Result](
    work: Callable[[Part], Result], parts: Sequence[Part], per_task: int
) -> Iterator[Iterator[Result]]:
    """Like `map`. A worker inherits `work` and `parts`, and only results come back.

    `per_task` parts should take about 30 ms, which is what it takes to start the workers.
    """
    most = len(parts) // (2 * per_task)
    if most < 2 or (workers := min(_cores(), most)) < 2:
        yield map(work, parts)
        return
    with _forked(lambda index: work(parts[index]), len(parts), workers, per_task) as results:
        yield results


@contextmanager
def in_background[Result](work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Yields a function that waits for the result."""
    if _cores() < 2:
        yield work
        return
    with _forked(lambda _: work(), 1, 1, 1) as results:
        yield results.__next__


def _cores() -> int:
    import multiprocessing

    # A server's job would hand its sockets on, and a pool's worker may have no children.
    is_main = threading.current_thread() is threading.main_thread()
    may_fork = sys.platform == "linux" and is_main and not multiprocessing.parent_process()
    return (os.process_cpu_count() or 1) if may_fork else 1


@contextmanager
def _forked[Result](
    work: Callable[[int], Result], count: int, workers: int, per_task: int
) -> Iterator[Iterator[Result]]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work,)) as pool:
        try:
            outcomes = pool.map(
                _run, range(count), chunksize=per_task, buffersize=TASKS_AHEAD * workers
            )
            yield (_logged(*outcome) for outcome in outcomes)
        except BrokenExecutor as error:
            raise ChildProcessError("a worker process was killed; did memory run out?") from error
        except BaseException:
            pool.kill_workers()
            raise


def _start(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report.
    # The parent's handlers get the log, in the order of the parts.
    logging.Logger.handle = lambda self, record: _records.append(record)  # type: ignore[method-assign]
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(index: int) -> tuple[Any, list[logging.LogRecord]]:
    _records.clear()
    return _work(index), _records.copy()


def _logged[Result](result: Result, records: list[logging.LogRecord]) -> Result:
    for record in records:
        logging.getLogger(record.name).handle(record)
    return result
