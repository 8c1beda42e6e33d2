"""The state folder: the SQLite store, and the journal that stands in front of it."""
