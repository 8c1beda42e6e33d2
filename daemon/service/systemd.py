"""What systemd wants of a service: notifications, and logs that suit the journal."""

import logging
import os
import socket
import sys
from contextlib import suppress

SYSLOG_LEVELS = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
LINES_PER_PERIOD = 10
PERIOD_S = 60


def notify(*assignments: str) -> None:
    """Does nothing outside systemd, and never waits."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        text = "\n".join(assignment.replace("\n", " ") for assignment in assignments)
        address = "\0" + address[1:] if address.startswith("@") else address
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(text.encode(), socket.MSG_DONTWAIT, address)


class RateLimit(logging.Filter):
    """Lets each place in the code log a few lines a minute, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._periods: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = (record.pathname, record.lineno)
        began_s, count = self._periods.get(place, (record.created, 0))
        if abs(record.created - began_s) >= PERIOD_S:
            if count > LINES_PER_PERIOD:
                record.msg = f"{record.msg} ({count - LINES_PER_PERIOD} like this were not logged)"
            began_s, count = record.created, 0
        self._periods[place] = (began_s, count + 1)
        return count < LINES_PER_PERIOD


class JournalFormatter(logging.Formatter):
    """The journal adds the time itself, and reads the priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{SYSLOG_LEVELS[record.levelname]}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    stderr = os.fstat(sys.stderr.fileno())
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(JournalFormatter() if to_journal else plain)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
