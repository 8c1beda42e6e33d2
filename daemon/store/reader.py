"""Reads the store, whether the daemon runs or not."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..messages import Impact
from ..waveform import Waveform
from . import database
from .journal import read_journal
from .selection import Selection

log = logging.getLogger(__name__)

PAGE = 500
# The message as it was published, with what was learnt later. A null adds no key.
MESSAGE = """CASE WHEN frequency_hz IS NULL AND void IS NULL THEN message
    ELSE json_patch(message, json_object('frequency_hz', frequency_hz, 'void', void)) END"""


class Reader:
    def __init__(self, state_dir: Path) -> None:
        self.db = database.open_for_reading(state_dir)

    def page(
        self, selection: Selection, limit: int, newest_first: bool = False
    ) -> list[tuple[int, str]]:
        """Each impact's seq and JSON."""
        where, values = selection.where()
        order = "DESC" if newest_first else "ASC"
        query = f"SELECT seq, {MESSAGE} FROM impacts WHERE {where} ORDER BY seq {order} LIMIT :n"
        return self.db.execute(query, values | {"n": limit}).fetchall()

    def seqs(self, selection: Selection) -> list[int]:
        where, values = selection.where()
        rows = self.db.execute(f"SELECT seq FROM impacts WHERE {where}", values)
        return sorted(seq for (seq,) in rows)

    def texts(self, seqs: list[int]) -> Iterator[str]:
        """In pages, since one long read would keep the daemon from trimming its log."""
        query = f"SELECT {MESSAGE} FROM impacts WHERE seq IN (SELECT value FROM json_each(?))"
        for start in range(0, len(seqs), PAGE):
            page = json.dumps(seqs[start : start + PAGE])
            for (text,) in self.db.execute(f"{query} ORDER BY seq", (page,)).fetchall():
                yield text

    def impacts(self, seqs: list[int]) -> Iterator[Impact]:
        return map(json.loads, self.texts(seqs))

    def waveform(self, seq: int) -> Waveform | None:
        query = "SELECT message, frame FROM waveforms WHERE seq = ?"
        row = self.db.execute(query, (seq,)).fetchone()
        return Waveform.unpack(*row) if row else None

    def specimens(self) -> list[tuple[str | None, str]]:
        """Each campaign and specimen ID that has impacts."""
        query = "SELECT DISTINCT campaign, specimen FROM impacts WHERE specimen IS NOT NULL"
        return self.db.execute(f"{query} ORDER BY 1, 2").fetchall()

    def model_file(self, model_hash: str) -> bytes | None:
        return self._one("SELECT onnx FROM models WHERE hash = ?", model_hash)

    def model_summary(self, model_hash: str) -> dict[str, Any]:
        return json.loads(
            self._one("SELECT summary FROM models WHERE hash = ?", model_hash) or "{}"
        )

    def rig_file(self, seq: int) -> str:
        """The text of the rig file that the daemon ran on when it found this impact."""
        return self._one("SELECT rig_file FROM runs WHERE after_seq < ? ORDER BY id DESC", seq)

    def checks(self, since: str, until: str) -> list[dict[str, Any]]:
        query = "SELECT * FROM checks WHERE time BETWEEN ? AND ? ORDER BY time"
        rows = self.db.execute(query, (since, until))
        rows.row_factory = sqlite3.Row
        return [dict(row) for row in rows]

    def gaps(self, since: str, until: str) -> tuple[int, int]:
        """How many there were, and their samples."""
        query = "SELECT count(*), coalesce(sum(last_sample - first_sample + 1), 0) FROM gaps"
        return self.db.execute(f"{query} WHERE time BETWEEN ? AND ?", (since, until)).fetchone()

    def pins(self) -> list[str]:
        return [campaign for (campaign,) in self.db.execute("SELECT campaign FROM pins")]

    def state(self, key: str) -> Any:
        return json.loads(self._one("SELECT value FROM state WHERE key = ?", key) or "null")

    def close(self) -> None:
        self.db.close()

    def _one(self, query: str, *values: object) -> Any:
        row = self.db.execute(f"{query} LIMIT 1", values).fetchone()
        return row[0] if row else None


@contextmanager
def reading(state_dir: Path) -> Iterator[Reader]:
    with database.explained(state_dir), closing(Reader(state_dir)) as reader:
        yield reader


def recover(state_dir: Path) -> None:
    """Stores what a killed daemon left in its journal. A running daemon does that itself."""
    with reading(state_dir) as reader:
        left_over = read_journal(state_dir, database.last_stored_seq(reader.db))
        if not left_over:
            return
        try:
            with (
                database.locked(state_dir),
                closing(database.open_for_writing(state_dir)) as db,
                db,
            ):
                for entry in read_journal(state_dir, database.last_stored_seq(db)):
                    database.insert_entry(db, entry)
        except database.FolderInUse:
            pass
        except (sqlite3.OperationalError, OSError) as error:
            log.warning("the last %d impacts are still in the journal: %s", len(left_over), error)
