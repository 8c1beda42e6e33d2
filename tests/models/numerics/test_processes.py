import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from impactd.models.errors import InputError
from impactd.models.numerics.processes import in_background, in_processes

pytestmark = pytest.mark.skipif(os.process_cpu_count() < 2, reason="one core forks no worker")


def mapped(work, count, per_task=3):
    with in_processes(work, range(count), per_task) as results:
        return list(results)


def test_results_and_log_come_in_order_from_other_processes(caplog):
    def work(number):
        logging.getLogger("impactd.test").warning("part %d", number)
        return number, os.getpid()

    numbers, pids = zip(*mapped(work, 100), strict=True)
    assert numbers == tuple(range(100))
    assert os.getpid() not in pids
    assert caplog.messages == [f"part {number}" for number in range(100)]


def test_small_jobs_and_those_of_a_thread_stay_in_the_process():
    assert set(mapped(lambda _: os.getpid(), 11)) == {os.getpid()}
    with ThreadPoolExecutor(1) as thread:
        assert set(thread.submit(mapped, lambda _: os.getpid(), 100).result()) == {os.getpid()}


def test_the_first_bad_part_is_the_one_reported():
    def work(number):
        if number >= 40:
            raise InputError(f"part {number}")

    with pytest.raises(InputError, match="part 40$"):
        mapped(work, 100)


def test_a_killed_worker_is_an_error_and_no_hang():
    with pytest.raises(ChildProcessError, match="worker"):
        mapped(lambda number: number == 40 and os.kill(os.getpid(), signal.SIGKILL), 100)


def test_a_failure_does_not_wait_for_the_background():
    with pytest.raises(InputError), in_background(signal.pause):
        raise InputError("in the foreground")


def test_workers_end_with_a_killed_parent():
    script = """
import os, signal
from impactd.models.numerics.processes import in_processes
with in_processes(lambda _: os.write(1, b"x") and signal.pause(), range(4), 1) as results:
    list(results)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"xx"
        parent.kill()
        parent.communicate(timeout=30)  # The pipe closes once no worker holds it.
