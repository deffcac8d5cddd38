"""The parts of pull requests that an API refused, which later imports ask for again."""

import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from forge.db.pulls.tables import pull_refusals
from forge.db.rows import insert_all
from forge.records.conversations import Part, Refusal

_ROWS = select(pull_refusals.c.number, *pull_refusals.c[*Refusal._fields])


def now_in_ms() -> int:
    return int(1000 * time.time())


def _refusal(row: Row[*tuple[Any, ...]]) -> Refusal:
    return Refusal(Part(row.part), row.path, row.status, row.message, row.is_failure)


def replace(
    connection: Connection, mirror_id: int, number: int, refusals: Iterable[Refusal]
) -> None:
    key = {"mirror_id": mirror_id, "number": number}
    connection.execute(delete(pull_refusals).filter_by(**key))
    rows = ({**key, **each._asdict(), "turn": -now_in_ms()} for each in refusals)
    insert_all(connection, pull_refusals, rows)


def next_retried(connection: Connection, mirror_id: int, before: int) -> tuple[int, Refusal] | None:
    """The next part to ask for again: new refusals first, and then the others in turn.

    Leaves out those that were refused or retried since `before`, which is in milliseconds.
    """
    query = _ROWS.where(pull_refusals.c.mirror_id == mirror_id)
    query = query.where(pull_refusals.c.turn.between(1 - before, before - 1))
    row = connection.execute(query.order_by(pull_refusals.c.turn).limit(1)).first()
    return (row.number, _refusal(row)) if row else None


def send_to_the_back(connection: Connection, mirror_id: int, number: int, part: Part) -> bool:
    """Tells whether the part is still on record as refused."""
    row = update(pull_refusals).filter_by(mirror_id=mirror_id, number=number, part=part)
    return bool(connection.execute(row.values(turn=now_in_ms())).rowcount)


def any_failure(connection: Connection, mirror_id: int) -> Refusal | None:
    query = _ROWS.where(pull_refusals.c.mirror_id == mirror_id, pull_refusals.c.is_failure)
    row = connection.execute(query.limit(1)).first()
    return _refusal(row) if row else None
