"""Opens the SQLite store, and guards the state folder against a second writer."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...models.errors import InputError
from .journal import Entry

FILE = "impacts.sqlite"
VERSION = 1
APPLICATION_ID = int.from_bytes(b"IMPD")
WAL_PAGES = 512


class FolderInUse(InputError):
    """A daemon is running on this state folder."""


@contextmanager
def locked(state_dir: Path) -> Iterator[None]:
    """The system releases the lock however the process ends."""
    with (state_dir / "lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(f"{state_dir}: another impactd is using this state folder") from None
        yield


@contextmanager
def explained(state_dir: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise InputError(f"{state_dir / FILE}: {error}") from error


def open_for_reading(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / FILE
    if not path.exists():
        raise InputError(f"{path}: no store here; `impactd run` makes it")
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)
    _check_version(db, path)
    return db


def open_for_writing(state_dir: Path) -> sqlite3.Connection:
    """Hold the folder's lock. Every commit is flushed to disk."""
    path = state_dir / FILE
    if not path.exists():
        path.touch()  # SQLite would deny the group what the umask allows.
    db = sqlite3.connect(path, check_same_thread=False)
    if db.execute("SELECT count(*) FROM sqlite_schema").fetchone() == (0,):
        db.executescript(
            "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
            f"BEGIN; {Path(__file__).with_name('schema.sql').read_text()}"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT;"
        )
    _check_version(db, path)
    db.executescript(
        f"PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = {WAL_PAGES};"
        f"PRAGMA journal_size_limit = {WAL_PAGES * 16384}; PRAGMA secure_delete = FAST;"
    )
    return db


def _check_version(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
        raise InputError(f"{path}: not an impactd store")
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(
            f"{path}: a newer impactd wrote this store (version {version}; this one reads up to "
            f"{VERSION}). Upgrade impactd"
        )


def last_stored_seq(db: sqlite3.Connection) -> int:
    """Counts impacts that the size limit has since removed."""
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'impacts'").fetchone()
    return row[0] if row else 0


def used_bytes(db: sqlite3.Connection) -> int:
    return db.execute(
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()[0]


def insert_entry(db: sqlite3.Connection, entry: Entry) -> None:
    seq, impact, waveform, frame = entry
    db.execute("INSERT OR IGNORE INTO impacts (seq, message) VALUES (?, ?)", (seq, impact.decode()))
    if waveform:
        row = (seq, waveform.decode(), frame)
        db.execute("INSERT OR IGNORE INTO waveforms VALUES (?, ?, ?)", row)
