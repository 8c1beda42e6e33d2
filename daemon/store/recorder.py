"""The store's one writer. It works in a thread, so that no flush delays a subscriber."""

import logging
import sqlite3
import sys
import threading
from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ..messages import StoreHealth, encode
from . import database
from .journal import Entry, Journal, read_journal
from .pruning import Pruner
from .reader import Reader

log = logging.getLogger(__name__)

GATHER_S = 0.01
RETRY_S = 1.0
MOST_WAITING_BYTES = 16 << 20
MOST_BARE_BYTES = 12 << 20  # Beyond the above, for impacts without their waveforms.
MOST_WAITING_WRITES = 100_000
PATIENCE_S = 5.0
# More impacts than can be published between two flushes.
UNFLUSHED_SEQS = 1000


class Statement(NamedTuple):
    sql: str
    values: tuple[object, ...]


class Recorder:
    """Writes in the order given. What fails, as on a full disk, waits and is tried again."""

    def __init__(self, state_dir: Path, limit_bytes: float | None) -> None:
        """Hold the folder's lock."""
        self._db = database.open_for_writing(state_dir)
        self._journal = Journal(state_dir)
        self._pruner = Pruner(limit_bytes) if limit_bytes else None
        self._stored_seq = database.last_stored_seq(self._db)
        left_over = read_journal(state_dir, self._stored_seq)
        self._waiting: deque[Entry | Statement] = deque(left_over)
        # Each of these two is written by one thread only.
        self._taken_bytes = sum(entry.size for entry in left_over)
        self._stored_bytes = 0
        self._wake, self._closing = threading.Event(), threading.Event()
        self._written = threading.Condition()
        self._error: str | None = None
        self._unstored = 0
        self._used_bytes = database.used_bytes(self._db)
        with closing(Reader(state_dir)) as reader:
            self._id: str = reader.state("id")
            self.seq = self._highest_seq_ever(reader)
            """The last seq that was given out."""
        self.remember("seq_at_start", self.seq)
        self.remember("running_on_boot", _boot_id())
        self._thread = threading.Thread(target=self._write_forever, name="store", daemon=True)
        self._thread.start()

    def _highest_seq_ever(self, reader: Reader) -> int:
        seq = max(self._stored_seq, self._journal.used_seq, reader.state("seq_at_start") or 0)
        if reader.state("running_on_boot") not in (None, _boot_id()):
            log.warning("the computer went down under the daemon; seq jumps, so that none repeats")
            seq += UNFLUSHED_SEQS
        return seq

    def add(self, entry: Entry) -> None:
        """On return the entry survives a kill. Publish it, then call `wake`."""
        if not (self._has_room() or self._wait_for_room()):
            entry = entry.without_waveform()
        if self._has_room(MOST_WAITING_BYTES + MOST_BARE_BYTES):
            # On a full disk, the journal's little room is better spent on impacts alone.
            self._journal.append(
                entry.without_waveform() if self._error else entry, self._stored_seq
            )
            self._taken_bytes += entry.size
            self._waiting.append(entry)
        else:
            self._journal.mark_used(entry.seq)
            self._unstored += 1
        self.seq = entry.seq

    def wake(self) -> None:
        self._wake.set()

    def execute(self, sql: str, *values: object) -> None:
        if len(self._waiting) < MOST_WAITING_WRITES:
            self._waiting.append(Statement(sql, values))
            self.wake()

    def remember(self, key: str, value: object) -> None:
        self.execute("REPLACE INTO state VALUES (?, ?)", key, encode(value).decode())

    def pin(self, campaign: str, pinned: bool) -> None:
        add, remove = "REPLACE INTO pins VALUES (?)", "DELETE FROM pins WHERE campaign = ?"
        self.execute(add if pinned else remove, campaign)

    def flush(self, timeout_s: float = PATIENCE_S) -> bool:
        """Whether all that was given so far has reached the disk."""
        last = self._waiting.copy()
        with self._written:
            self._written.wait_for(lambda: self._error or not self._holds(last), timeout_s)
        return not self._holds(last)

    def _holds(self, writes: deque[Entry | Statement]) -> bool:
        return bool(writes) and any(write is writes[-1] for write in self._waiting.copy())

    def waiting_entries(self) -> list[Entry]:
        return [write for write in self._waiting.copy() if isinstance(write, Entry)]

    def health(self) -> StoreHealth:
        return {
            "id": self._id,
            "bytes": self._used_bytes,
            "waiting": len(self._waiting),
            "unstored": self._unstored,
        }

    def problems(self) -> list[str]:
        if self._error:
            return [f"the store cannot be written (is the disk full?): {self._error}"]
        if self._pruner and self._pruner.all_pinned:
            return ["the store is over max_store_mb, and all that is left is pinned or in use"]
        return []

    def close(self, timeout_s: float) -> None:
        """What is not stored by the timeout stays in the journal for the next start."""
        self.remember("running_on_boot", None)
        self._closing.set()
        self.wake()
        self._thread.join(timeout_s)
        self._journal.close()
        if unstored := len(self.waiting_entries()):
            log.error("%d impacts are not in the store; those in the journal will follow", unstored)

    def _has_room(self, most_bytes: int = MOST_WAITING_BYTES) -> bool:
        return self._taken_bytes - self._stored_bytes < most_bytes

    def _wait_for_room(self) -> bool:
        with self._written:
            if not self._written.wait_for(lambda: self._error or self._has_room(), PATIENCE_S):
                self._error = "the disk does not answer"
        return self._has_room()

    def _write_forever(self) -> None:
        while not self._closing.is_set():
            self._wake.wait()
            self._closing.wait(RETRY_S if self._error else GATHER_S)
            self._wake.clear()
            self._write_waiting()
        self._write_waiting()
        with suppress(sqlite3.Error):  # The log stays, and is as good.
            self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
        self._db.close()

    def _write_waiting(self) -> None:
        try:
            self._commit(self._waiting.copy())
            if self._pruner and self._pruner.prune(self._db):
                self.wake()
            self._used_bytes = database.used_bytes(self._db)
            self._error = None
        except sqlite3.Error as error:
            self._error = str(error)
            if self._pruner:
                self._pruner.restart()
            self.wake()
        with self._written:
            self._written.notify_all()

    def _commit(self, writes: deque[Entry | Statement]) -> None:
        with self._db:
            for write in writes:
                if isinstance(write, Entry):
                    database.insert_entry(self._db, write)
                else:
                    self._db.execute(*write)
        for write in writes:
            self._waiting.popleft()
            if isinstance(write, Entry):
                self._stored_seq = write.seq
                self._stored_bytes += write.size


def _boot_id() -> str:
    linux = sys.platform == "linux"
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() if linux else ""
