"""What the console keeps: `console/` in the folder of the records, with one SQLite file. The server never reads it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from flawscope.errors import ConsoleError
from flawscope.io import disks
from flawscope.monitoring.records import explained

FORMAT = 1
_SPARE_BYTES = 2**30  # A full disk would cost the line its verdicts.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS people (name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, password TEXT);
CREATE TABLE IF NOT EXISTS tokens (digest TEXT PRIMARY KEY, kind TEXT NOT NULL, name TEXT, expires REAL NOT NULL);
CREATE TABLE IF NOT EXISTS guesses (time REAL NOT NULL, name TEXT NOT NULL COLLATE NOCASE, peer TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS audit (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, who TEXT NOT NULL, product TEXT, what TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, who TEXT NOT NULL, product TEXT NOT NULL,
    defective INTEGER NOT NULL, apart INTEGER NOT NULL, name TEXT NOT NULL, file TEXT NOT NULL, note TEXT NOT NULL,
    record INTEGER, record_time REAL, UNIQUE (record, record_time)
);
CREATE INDEX IF NOT EXISTS labels_by_product ON labels (product, apart, defective);
CREATE TABLE IF NOT EXISTS candidates (product TEXT PRIMARY KEY, base TEXT, summary TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS studies (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, who TEXT NOT NULL, product TEXT NOT NULL,
    revision TEXT NOT NULL, summary TEXT NOT NULL, signed_by TEXT, signed_time REAL
);
CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, who TEXT NOT NULL, product TEXT NOT NULL, kind TEXT NOT NULL,
    given TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'waiting', tries INTEGER NOT NULL DEFAULT 0,
    step TEXT NOT NULL DEFAULT '', done INTEGER NOT NULL DEFAULT 0, total INTEGER NOT NULL DEFAULT 0, answer TEXT
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """Any thread or process may use it."""

    def __init__(self, records: Path) -> None:
        self.folder = records / "console"
        self.folder.mkdir(0o700, exist_ok=True)
        with self._connected() as database:
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise ConsoleError(f"{self.folder} has format {found}, and this release reads {FORMAT}. Upgrade it.")
            database.executescript(_SCHEMA)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        path = self.folder / "console.sqlite"
        with explained(self.folder, "used"), closing(sqlite3.connect(path, 30, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            yield database

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, with no other writer from its start."""
        with self._connected() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        with self._connected() as database:
            return list(map(dict, database.execute(query, values)))

    def row(self, query: str, *values: object) -> dict[str, Any] | None:
        return next(iter(self.rows(query, *values)), None)

    def setting(self, name: str, value: str | None = None) -> str | None:
        if value is not None:
            self.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)
        return (self.row("SELECT value FROM settings WHERE name = ?", name) or {}).get("value")

    def require_room(self, size: int) -> None:
        if disks.space(self.folder)[0] - size < _SPARE_BYTES:
            raise ConsoleError("The disk of the records is nearly full. Free some of it, as with `flawscope archive`.")


def audit(database: sqlite3.Connection, who: str, product: str | None, what: str) -> None:
    """In the transaction of the change itself."""
    database.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)", (time.time(), who, product, what))
