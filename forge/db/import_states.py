"""What the imports of pull requests and of releases record alike, each in a table of its own."""

from dataclasses import dataclass

from sqlalchemy import Connection, Table, func, insert, select, update

from forge.base.errors import SyncError
from forge.base.text import printable
from forge.db.attempts import no_sooner_than


@dataclass
class ImportOutcome:
    completed_at: int | None = None
    again_at: int | None = None  # when to continue unfinished work; a sync may start it sooner
    paused_until: int | None = None  # by a rate limit
    failure: SyncError | None = None
    has_asked: bool = True  # if it sent no request, an earlier failure still stands
    had_turn: bool = True  # if not, it stays ahead of the other mirrors' imports


@dataclass(frozen=True)
class ImportStates:
    """A table with at most one row for a mirror, which is made when it is first written."""

    table: Table

    def text(self, connection: Connection, mirror_id: int, column: str) -> str | None:
        query = select(self.table.c[column]).where(self.table.c.mirror_id == mirror_id)
        value: str | None = connection.scalar(query)
        return value

    def set(self, connection: Connection, mirror_id: int, **values: object) -> None:
        statement = update(self.table).where(self.table.c.mirror_id == mirror_id).values(**values)
        if not connection.execute(statement).rowcount:
            # A value may be an expression over the row's own columns, which only UPDATE can take.
            connection.execute(insert(self.table).values(mirror_id=mirror_id))
            connection.execute(statement)

    def request(self, connection: Connection, mirror_id: int, now: int) -> None:
        """Makes an import due at once, or when a rate limit and a hold have ended."""
        unpaused = no_sooner_than(self.table.c.paused_until, now)
        due_at = no_sooner_than(self.table.c.held_until, unpaused)
        self.set(connection, mirror_id, next_import_at=due_at)

    def reset(self, connection: Connection, mirror_id: int) -> None:
        """Forgets the last pause and failure, which a change of API or token may have cured."""
        self.set(
            connection,
            mirror_id,
            next_import_at=None,
            paused_until=None,
            held_until=None,
            import_error=None,
            import_cause=None,
        )

    def record(
        self, connection: Connection, mirror_id: int, outcome: ImportOutcome, **values: object
    ) -> None:
        """A request that came during this import stands, unless there is a pause."""
        again_at = func.coalesce(self.table.c.next_import_at, outcome.again_at)
        values["next_import_at"] = outcome.paused_until or again_at
        values["imported_at"] = outcome.completed_at or self.table.c.imported_at
        values["paused_until"] = outcome.paused_until
        if outcome.has_asked:
            failure = outcome.failure
            values["import_cause"] = failure.cause if failure else None
            values["import_error"] = printable(str(failure)) if failure else None
        self.set(connection, mirror_id, **values)
