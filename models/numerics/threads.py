"""Shares work on large arrays among the cores. NumPy lets go of the interpreter's lock for it."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

MOST_THREADS = 4  # More would wait for that lock, and each holds arrays of its own.


def map_in_threads[Part, Result](
    work: Callable[[Part], Result], parts: Iterable[Part]
) -> list[Result]:
    """In order, so that a result does not depend on the number of cores."""
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, MOST_THREADS)) as pool:
        # The context holds NumPy's error state.
        futures = [pool.submit(copy_context().run, work, part) for part in parts]
        return [future.result() for future in futures]


@contextmanager
def beside[Result](work: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Does the work in a thread, and waits for it at the end of the block."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(copy_context().run, work)
