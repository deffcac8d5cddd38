"""What the rest of forge asks of a database, whichever engine is behind it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager

from sqlalchemy import Connection

from forge.base.errors import BusyError, ForgeError

__all__ = ["Connection", "Database", "StorageError", "UnavailableError", "is_postgresql"]

WRITER_WAIT_SECONDS = 60


class StorageError(ForgeError):
    """The database cannot be read or written."""


class UnavailableError(StorageError, BusyError):
    """The database's server is out of reach for now. The next transaction tries again."""


class Database(ABC):
    name: str  # for messages, so it holds no password

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """One consistent view. Keep it short: it holds up checkpoints, or vacuuming."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """One transaction, which waits for other writers at its start rather than fail later."""

    @abstractmethod
    def change_stamp(self) -> Hashable:
        """A cheap value that is never the same again once any process has committed a change."""

    def find_damage(self, *, thorough: bool) -> str | None:
        """What is wrong with the database's files, and the cure. PostgreSQL checks its own."""
        return None

    @abstractmethod
    def use_write_ahead_log(self) -> None: ...

    @abstractmethod
    def empty_write_ahead_log(self) -> None:
        """Leaves nothing of deleted rows in the log, if the engine allows that."""

    @abstractmethod
    def close(self) -> None:
        """Closes the idle connections. A later transaction opens a new one."""


def is_postgresql(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"
