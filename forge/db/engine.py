"""Connections and transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError

from forge.errors import ForgeError

__all__ = ["Connection", "Database", "StorageError"]

_PRAGMAS = (
    "foreign_keys = ON",
    "synchronous = NORMAL",  # under WAL, a power cut can undo the last commits but not corrupt
    "cache_size = -8192",  # kB: the index of 100,000 branches
    "journal_size_limit = 16777216",
    "secure_delete = ON",  # so that `forge forget` leaves no subject behind in a free page
)


class StorageError(ForgeError):
    """The database cannot be read or written."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The driver would delay BEGIN until the first write, so transactions are begun here.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": 60, "isolation_level": None},
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,
        )
        event.listen(self._engine, "connect", _configure)

    @contextmanager
    def _connect(self, first_statement: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql(first_statement)
                yield connection
        except DatabaseError as error:
            raise StorageError(f"cannot use the database {self.path}: {error.orig}") from error

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view. Keep it short: an open reader stops checkpoints."""
        with self._connect("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which waits for other writers at its start rather than fail later."""
        with self._connect("BEGIN IMMEDIATE") as connection:
            yield connection
            connection.commit()

    def use_write_ahead_log(self) -> None:
        with self._connect("PRAGMA journal_mode = WAL"):
            pass

    def empty_write_ahead_log(self) -> None:
        with self._connect("PRAGMA wal_checkpoint(TRUNCATE)"):
            pass

    def close(self) -> None:
        self._engine.dispose()


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
