"""Connections and transactions on SQLite, the default."""

import sqlite3
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError, OperationalError

from forge.base import disk
from forge.db.engine import WRITER_WAIT_SECONDS, Database, StorageError

OLDEST_VERSION = (3, 26)  # that of RHEL 8

_GARBLED = "it holds text that is not UTF-8"
_PRAGMAS = (
    "foreign_keys = ON",
    "synchronous = NORMAL",  # under WAL, a power cut can undo the last commits but not corrupt
    "cache_size = -8192",  # kB: the index of 100,000 branches
    "journal_size_limit = 16777216",
    "secure_delete = ON",  # so that `forge forget` leaves no subject behind in a free page
)


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        _refuse_old_library()
        self.path = path
        self.name = str(path)
        # The driver would delay BEGIN until the first write, so transactions are begun here.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": WRITER_WAIT_SECONDS, "isolation_level": None},
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,
        )
        event.listen(self._engine, "connect", _configure)
        self._watcher = _Watcher(path)

    @contextmanager
    def _connect(self, first_statement: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql(first_statement)
                yield connection
        except DatabaseError as error:
            if not isinstance(error.orig, sqlite3.Error):  # the other database's, during a copy
                raise
            raise StorageError(self._explained(error.orig)) from error

    def _explained(self, error: sqlite3.Error) -> str:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the low byte is the primary code
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._damaged(str(error))
        if str(error).startswith("Could not decode"):  # the rest of the message quotes the row
            return self._damaged(_GARBLED)
        # With no room for its side files, SQLite reports only that it cannot open or write them.
        may_be_full = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
        if code == sqlite3.SQLITE_FULL or (may_be_full and disk.is_nearly_full(self.path.parent)):
            return f"cannot use the database {self.name}: the disk is full ({error})"
        return f"cannot use the database {self.name}: {error}"

    def _damaged(self, detail: str) -> str:
        return f"the database {self.name} is damaged ({detail}); restore it from a backup"

    def find_damage(self, *, thorough: bool) -> str | None:
        check = "integrity_check" if thorough else "quick_check"  # the latter skips the indexes
        try:
            with self.reading() as connection:
                said = connection.exec_driver_sql(f"PRAGMA {check}(1)").scalar_one()
                if thorough and said == "ok":
                    _read_every_row(connection)
        except StorageError as error:
            return str(error)
        return None if said == "ok" else self._damaged(" ".join(said.split()[-20:]))

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connect("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._connect("BEGIN IMMEDIATE") as connection:
            yield connection
            connection.commit()

    def change_stamp(self) -> Hashable:
        try:
            return self._watcher.stamp()
        except sqlite3.Error as error:
            raise StorageError(self._explained(error)) from error

    def lock_others_out(self, wait_seconds: int) -> bool:
        """Keeps other processes out until `close`. Returns False if one has the file open.

        The lock belongs to one connection, so the caller must run one transaction at a time.
        """
        self.close()
        with self._connect("PRAGMA locking_mode = EXCLUSIVE") as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {wait_seconds * 1000}")
            try:
                connection.exec_driver_sql("BEGIN EXCLUSIVE")
            except OperationalError as error:
                if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                    raise
                return False
        return True

    def use_write_ahead_log(self) -> None:
        with self._connect("PRAGMA journal_mode = WAL"):
            pass

    def empty_write_ahead_log(self) -> None:
        with self._connect("PRAGMA wal_checkpoint(TRUNCATE)"):
            pass

    def close(self) -> None:
        self._watcher.close()
        self._engine.dispose()


class _Watcher:
    """Notices commits. `data_version` counts only other connections', so this one never writes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._openings = 0  # each connection counts changes from the start

    def stamp(self) -> tuple[int, int]:
        with self._lock:
            if self._connection is None:
                self._openings += 1
                self._connection = sqlite3.connect(
                    self._path, timeout=WRITER_WAIT_SECONDS, check_same_thread=False
                )
            [(version,)] = self._connection.execute("PRAGMA data_version")
            return self._openings, version

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None


def _read_every_row(connection: Connection) -> None:
    """SQLite checks only its structure. Text that has been overwritten is seldom valid UTF-8."""
    # `sql` is selected only so that it is decoded too.
    tables = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
    for name, _sql in tables.all():
        quoted = connection.dialect.identifier_preparer.quote(name)
        for _row in connection.exec_driver_sql(f"SELECT * FROM {quoted}"):
            pass


def _refuse_old_library() -> None:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise StorageError(
            f"SQLite {oldest} or newer is needed, but this Python uses SQLite "
            f"{sqlite3.sqlite_version}; run forge with a Python that has a newer one"
        )


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except UnicodeDecodeError:  # of SQLite's own message, which quotes a damaged schema
        raise sqlite3.DatabaseError("Could not decode the schema") from None
