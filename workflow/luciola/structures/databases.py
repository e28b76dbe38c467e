"""ASE's SQLite databases, opened so that nothing can be written to them."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ase.db.sqlite import SQLite3Database

from luciola.errors import LuciolaError


class ReadOnlyDatabase(SQLite3Database):
    """ASE's own adds its tables to any file that lacks them."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), use_lock_file=False)
        self._address = f"{path.resolve().as_uri()}?mode=ro"
        if not self.number("SELECT COUNT(*) FROM sqlite_master WHERE name = 'systems'"):
            raise LuciolaError(f"{path} is not an ASE database; export it as extended XYZ")

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._address, timeout=20, uri=True)

    def number(self, query: str) -> int:
        with closing(self._connect()) as connection:
            return connection.execute(query).fetchone()[0]
