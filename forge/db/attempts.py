"""Marks work as running, so that an attempt whose process died can be found and counted."""

from dataclasses import dataclass
from typing import NamedTuple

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
    """The `attempt_columns` of a table that has one row for a mirror."""

    mirror_id: Column[int]

    def _is_named(self, name: str) -> ColumnElement[bool]:
        named = select(_NAMED.c.id).where(_NAMED.c.name_key == fold(name))
        return self.mirror_id == named.scalar_subquery()

    def running(self, connection: Connection) -> list[str]:
        table = self.mirror_id.table
        query = select(_NAMED.c.name).join(table, self.mirror_id == _NAMED.c.id)
        return list(connection.scalars(query.where(table.c.is_running == true())))

    def standing(self, connection: Connection, name: str) -> Standing:
        columns = self.mirror_id.table.c
        query = select(columns.is_running, columns.cut_offs).where(self._is_named(name))
        row = connection.execute(query).first()
        return Standing(*row) if row else Standing()

    def note(self, connection: Connection, name: str, **values: object) -> None:
        connection.execute(update(self.mirror_id.table).where(self._is_named(name)).values(values))


SYNCS = Ledger(mirrors.c.id)
IMPORTS = Ledger(pull_states.c.mirror_id)


def no_sooner_than(limit: ColumnElement[int], at: int | ColumnElement[int]) -> ColumnElement[int]:
    """The later of two times. A null limit is none."""
    return case((limit > at, limit), else_=at)
