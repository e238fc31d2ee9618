"""The node's lasting memory of what it has answered. It holds hashes, and no UID or other tag."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import OutputError

MOST_KEYS = 1_000_000  # about 50 MB; the oldest are forgotten first

_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 100;
CREATE TABLE IF NOT EXISTS done (number INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE);
"""


class Ledger:
    """A set of hexadecimal keys that survives a power cut. Safe to share between threads."""

    def __init__(self, path: Path, most_keys: int = MOST_KEYS) -> None:
        self._path = path
        self._most_keys = most_keys
        self._lock = threading.Lock()
        with self._in_turn():
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.executescript(_SETUP)

    def __contains__(self, key: str) -> bool:
        with self._in_turn():
            rows = self._database.execute("SELECT 1 FROM done WHERE key = ?", [bytes.fromhex(key)])
            return bool(rows.fetchall())

    def add(self, key: str) -> None:
        with self._in_turn(), self._database:
            self._database.execute("INSERT OR IGNORE INTO done (key) VALUES (?)", [bytes.fromhex(key)])
            self._database.execute(
                "DELETE FROM done WHERE number <= (SELECT max(number) FROM done) - ?", [self._most_keys]
            )

    def close(self) -> None:
        with self._in_turn():
            self._database.close()

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise OutputError(f"{self._path}: cannot be used ({error})") from error
