"""Keeps the store under the user's size limit."""

import sqlite3

from .database import used_bytes

BATCH = 8
MOST_BATCHES = 32
UNPINNED = "(campaign IS NULL OR campaign NOT IN (SELECT campaign FROM pins))"


class Pruner:
    """Removes the oldest waveforms first, and impacts only when nothing else is left to remove."""

    def __init__(self, limit_bytes: float) -> None:
        self.limit_bytes = limit_bytes
        self.all_pinned = False
        """Whether the store is over its limit with nothing that may go."""
        self._pins: list[tuple[str]] = []
        self.restart()

    def restart(self) -> None:
        """Forgets how far each table has been searched, which spares reading pinned rows again."""
        self._searched = {"waveforms": 0, "impacts": 0}

    def prune(self, db: sqlite3.Connection) -> bool:
        """Does a bounded share of the work, and returns whether there is more."""
        self.all_pinned = False
        if used_bytes(db) <= self.limit_bytes:
            return False
        pins = db.execute("SELECT campaign FROM pins").fetchall()
        if pins != self._pins:
            self._pins = pins
            self.restart()
        with db:
            for _ in range(MOST_BATCHES):
                self.all_pinned = not (self._remove(db, "waveforms") or self._remove_others(db))
                finished = self.all_pinned or used_bytes(db) <= self.limit_bytes
                if finished:
                    break
        db.executescript("PRAGMA incremental_vacuum")
        return not finished

    def _remove_others(self, db: sqlite3.Connection) -> bool:
        unused_models = db.execute(
            "DELETE FROM models WHERE NOT EXISTS (SELECT 1 FROM impacts WHERE model = hash)"
            " AND hash IS NOT (SELECT json_extract(value, '$') FROM state WHERE key = 'model')"
        )
        removed = unused_models.rowcount
        for log in ("gaps", "link_changes"):
            oldest = f"SELECT rowid FROM {log} ORDER BY rowid LIMIT 256"
            removed += db.execute(f"DELETE FROM {log} WHERE rowid IN ({oldest})").rowcount
        return removed > 0 or self._remove(db, "impacts")

    def _remove(self, db: sqlite3.Connection, table: str) -> bool:
        joined = "waveforms CROSS JOIN impacts USING (seq)" if table == "waveforms" else table
        query = f"SELECT seq FROM {joined} WHERE seq > ? AND {UNPINNED} ORDER BY seq LIMIT ?"
        rows = db.execute(query, (self._searched[table], BATCH)).fetchall()
        db.executemany(f"DELETE FROM {table} WHERE seq = ?", rows)
        last = rows[-1] if rows else db.execute(f"SELECT max(seq) FROM {table}").fetchone()
        self._searched[table] = last[0] or 0
        return bool(rows)
