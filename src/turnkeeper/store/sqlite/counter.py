"""Counting more things than should be kept in memory."""

import apsw


class DiskCounter:
    def __init__(self) -> None:
        self._connection = apsw.Connection("")  # a file that SQLite removes itself
        self._connection.execute("CREATE TABLE counts (thing TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID; BEGIN")

    def add(self, thing: str) -> int:
        """Returns how often the thing has been added, this time included."""
        query = "INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
        return int(self._connection.execute(query, (thing,)).get)

    def close(self) -> None:
        self._connection.close()
