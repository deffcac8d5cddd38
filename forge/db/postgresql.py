"""Connections and transactions on PostgreSQL. Importing this needs the `postgresql` extra."""

import re
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from forge.base.errors import InvalidInputError
from forge.db.engine import WRITER_WAIT_SECONDS, Database, StorageError, UnavailableError

READERS_AT_ONCE = 6
WRITERS_LOCK = int.from_bytes(b"forge")

_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Read committed, because a snapshot would date from before the wait for the lock.
_WRITE = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITERS_LOCK})"
# The URL may override these. With them, a server that vanished is noticed within half a minute.
_DEFAULTS = {
    "application_name": "forge",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# The server must notice a vanished machine too, which may hold the writers' lock. Compiling a
# query takes longer than any of ours takes to run.
_SESSION = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;"
    f"SET tcp_user_timeout = 30000; SET lock_timeout = '{WRITER_WAIT_SECONDS}s'; SET jit = off"
)
# SQLSTATEs of a lost connection, a shutdown, too many clients, a long-held lock and a standby.
_TEMPORARY = ("08", "57P", "53300", "55P03", "25006")


def connection_options(url: str) -> dict[str, Any]:
    """For psycopg. A URL's faults are told in our own words, as libpq's would quote it."""
    try:
        given = conninfo_to_dict("postgresql://" + url.partition("://")[2])
    except (psycopg.Error, UnicodeError):
        given = None
    if given is None or _is_misread(url, given):
        raise InvalidInputError(
            "database_url is malformed; expected postgresql://USER:PASSWORD@HOST:PORT/NAME with "
            "options that libpq knows, and any @ / % or space in the password percent-encoded"
        )
    # Unprepared: a plan made for one mirror's size can be very wrong for another's.
    return _DEFAULTS | given | {"client_encoding": "UTF8", "prepare_threshold": None}


def _is_misread(url: str, given: dict[str, Any]) -> bool:
    """With a bare @ or / in the password, libpq takes part of it for what messages do show."""
    host, port, name = (str(given.get(key, "")) for key in ("host", "port", "dbname"))
    if host.startswith("@") and "@@" in url:  # otherwise, a leading @ names an abstract socket
        return True
    return "@" in host[1:] or "@" in name[1:] or not re.fullmatch("[0-9,]*", port)


class _Outage(NamedTuple):
    message: str
    seconds: float  # how long the last attempt took to fail
    retry_at: float


class PostgresqlDatabase(Database):
    def __init__(self, url: str) -> None:
        self.options = connection_options(url)
        name, host, port = (self.options.get(key) for key in ("dbname", "host", "port"))
        place = ":".join(filter(None, (host or "the local socket", port)))
        self.name = f"'{name}' on {place}" if name else f"on {place}"
        self._engine = create_engine(
            "postgresql+psycopg://",
            connect_args={**self.options, "autocommit": True},  # so BEGIN is ours to word
            use_native_hstore=False,
            pool_size=READERS_AT_ONCE + 1,
            max_overflow=-1,  # `_slot` sets the bound
            pool_use_lifo=True,
        )
        event.listen(self._engine, "connect", self._configure, insert=True)
        self._readers = threading.Semaphore(READERS_AT_ONCE)
        self._writer = threading.Semaphore()
        self._thread = threading.local()
        self._outage: _Outage | None = None

    def _configure(self, connection: psycopg.Connection[Any], _record: object) -> None:
        try:
            if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
                raise StorageError(
                    f"the database {self.name} has the encoding {encoding}, and forge needs UTF8; "
                    "make one with `createdb --encoding UTF8 --template template0`"
                )
            connection.execute(_SESSION)
        except BaseException:
            connection.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        # A nested transaction takes no second slot. Threads that each held one would deadlock.
        is_nested = getattr(self._thread, "depth", 0) > 0
        slot = nullcontext() if is_nested else self._slot(self._readers)
        with slot, self._begun(_READ) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # Writers queue here, so that they do not use up the connections meanwhile.
        with self._slot(self._writer), self._begun(_WRITE) as connection:
            yield connection
            connection.commit()

    def change_stamp(self) -> Hashable:
        """A snapshot says which transactions have ended, in any database of the server."""
        with self.reading() as connection:
            return str(connection.exec_driver_sql("SELECT pg_current_snapshot()::text").scalar())

    @contextmanager
    def _slot(self, slots: threading.Semaphore) -> Iterator[None]:
        if not slots.acquire(timeout=WRITER_WAIT_SECONDS):
            raise UnavailableError(f"the database {self.name} is too busy")
        self._thread.depth = getattr(self._thread, "depth", 0) + 1
        try:
            yield
        finally:
            self._thread.depth -= 1
            slots.release()

    @contextmanager
    def _begun(self, begin: str) -> Iterator[Connection]:
        try:
            try:
                transaction = self._begin(begin)
            except DBAPIError as error:
                # BEGIN doubles as the test of a pooled connection. Its failure empties the pool.
                if not error.connection_invalidated:
                    raise
                transaction = self._begin(begin)
            with transaction as connection:
                yield connection
        except DBAPIError as error:
            if not isinstance(error.orig, psycopg.Error):  # the other database's, during a copy
                raise
            raise self._explained(error.orig) from error

    def _begin(self, begin: str) -> AbstractContextManager[Connection]:
        connection = self._connect()
        try:
            connection.exec_driver_sql(begin)
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect(self) -> Connection:
        """Behind a server that answers nothing, one caller waits and the others fail at once."""
        started = time.monotonic()
        if outage := self._outage:
            if started < outage.retry_at:
                raise UnavailableError(outage.message)
            self._outage = outage._replace(retry_at=started + outage.seconds)
        try:
            connection = self._engine.connect()
        except DBAPIError as error:
            if isinstance(error.orig, psycopg.errors.ConnectionTimeout):
                now = time.monotonic()
                message = str(self._explained(error.orig))
                seconds = now - started
                self._outage = _Outage(message, seconds, retry_at=now + seconds)
            raise
        self._outage = None
        return connection

    def _explained(self, error: psycopg.Error) -> StorageError:
        reason = str(error).strip().partition("\n")[0]  # later lines quote rows
        is_lost = isinstance(error, psycopg.OperationalError) and not error.sqlstate
        if is_lost or (error.sqlstate or "").startswith(_TEMPORARY):
            return UnavailableError(f"the database {self.name} is unavailable: {reason}")
        return StorageError(f"cannot use the database {self.name}: {reason}")

    def use_write_ahead_log(self) -> None:
        """PostgreSQL always does."""

    def empty_write_ahead_log(self) -> None:
        """PostgreSQL recycles its log, and vacuums deleted rows, in its own time."""

    def close(self) -> None:
        self._engine.dispose()
