"""Marks work as running, so that an attempt whose process died can be found and counted."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, case, select, true, update

from forge.base.text import fold
from forge.db.pulls.tables import pull_states
from forge.db.tables import mirrors

_NAMED = mirrors.alias("named")


class Standing(NamedTuple):
    is_running: bool = False
    cut_offs: int = 0


@dataclass(frozen=True)
class Ledger:
    """Reads and writes a table's `attempt_columns`, by the name of the work.

    Here the table has one row for a mirror, `key` is the mirror's id, and the work has the mirror's
    name. Subclasses name their work in other ways.
    """

    key: Column[Any]

    def _is_named(self, name: str) -> ColumnElement[bool]:
        named = select(_NAMED.c.id).where(_NAMED.c.name_key == fold(name))
        return self.key == named.scalar_subquery()

    def running(self, connection: Connection) -> list[str]:
        table = self.key.table
        query = select(_NAMED.c.name).join(table, self.key == _NAMED.c.id)
        return list(connection.scalars(query.where(table.c.is_running == true())))

    def standing(self, connection: Connection, name: str) -> Standing:
        columns = self.key.table.c
        query = select(columns.is_running, columns.cut_offs).where(self._is_named(name))
        row = connection.execute(query).first()
        return Standing(*row) if row else Standing()

    def note(self, connection: Connection, name: str, **values: object) -> None:
        connection.execute(update(self.key.table).where(self._is_named(name)).values(values))


SYNCS = Ledger(mirrors.c.id)
IMPORTS = Ledger(pull_states.c.mirror_id)


def no_sooner_than(limit: ColumnElement[int], at: int | ColumnElement[int]) -> ColumnElement[int]:
    """The later of two times. If `limit` is NULL, that is `at`."""
    return case((limit > at, limit), else_=at)
