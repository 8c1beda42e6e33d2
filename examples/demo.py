"""Runs the built-in simulated rig with its dashboard, and prints impacts until Ctrl-C."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

IMPACTD = Path(sys.executable).with_name("impactd")


def main() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print("A simulated plate is struck once a second. Ctrl-C stops the demo.", flush=True)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        parts = []
        for arguments in (["run"], ["view", "--port", "0"], ["watch"]):
            parts.append(stack.enter_context(subprocess.Popen([IMPACTD, *arguments])))
            stack.callback(parts[-1].terminate)
        while all(part.poll() is None for part in parts):
            time.sleep(0.2)
        return 1  # The part that ended has said why.
    return 0


if __name__ == "__main__":
    sys.exit(main())
