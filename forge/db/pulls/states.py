"""For each mirror: the totals of its pull requests, and the state of their import."""

from msgspec import json
from sqlalchemy import Connection, Row, func, select

from forge.base.text import fold
from forge.db import mirrors
from forge.db.import_states import ImportOutcome, ImportStates
from forge.db.pulls.refusals import now_in_ms
from forge.db.pulls.tables import pull_labels, pull_states, pulls
from forge.db.tables import mirrors as mirrors_table
from forge.records.pulls import Label, State

MOST_LABELS_LISTED = 100

_IMPORTS = ImportStates(pull_states)


def recount(connection: Connection, mirror_id: int) -> None:
    """Stores the totals, so that pages need not count."""
    by_state = select(pulls.c.state, func.count()).where(pulls.c.mirror_id == mirror_id)
    counts = dict(connection.execute(by_state.group_by(pulls.c.state)).all())
    labels = _most_used_labels(connection, mirror_id)
    _IMPORTS.set(connection, mirror_id, counts=as_json(counts), labels=as_json(labels))
    count_unread(connection, mirror_id)
    mirrors.set_pull_counts(connection, mirror_id, sum(counts.values()), counts.get(State.OPEN, 0))


def as_json(value: object) -> str:
    return json.encode(value).decode()


def count_unread(connection: Connection, mirror_id: int) -> None:
    unread = select(func.count()).where(pulls.c.mirror_id == mirror_id, pulls.c.read_at >= 0)
    _IMPORTS.set(connection, mirror_id, unread=unread.scalar_subquery())


def _most_used_labels(connection: Connection, mirror_id: int) -> list[Label]:
    used = select(pull_labels.c.key, func.max(pull_labels.c.number).label("latest"))
    used = used.where(pull_labels.c.mirror_id == mirror_id).group_by(pull_labels.c.key)
    ranked = used.order_by(func.count().desc(), "latest", pull_labels.c.key)
    top = ranked.limit(MOST_LABELS_LISTED).subquery()
    query = select(top.c.key, pulls.c.labels).join(pulls, pulls.c.number == top.c.latest)

    def label(row: Row[str, str]) -> Label:
        labels = json.decode(row.labels, type=list[Label])
        return next(each for each in labels if fold(each.name) == row.key)

    rows = connection.execute(query.where(pulls.c.mirror_id == mirror_id))
    return sorted(map(label, rows), key=lambda each: fold(each.name))


def compared_with(connection: Connection, mirror_id: int) -> str | None:
    return _IMPORTS.text(connection, mirror_id, "compared_with")


def record_heads(connection: Connection, mirror_id: int, default_tip: str | None) -> None:
    _IMPORTS.set(connection, mirror_id, compared_with=default_tip, heads_error=None)


def record_heads_failure(connection: Connection, mirror_id: int, message: str) -> None:
    _IMPORTS.set(connection, mirror_id, heads_error=message)


def request_import(connection: Connection, mirror_id: int, now: int) -> None:
    _IMPORTS.request(connection, mirror_id, now)


def reset_import(connection: Connection, mirror_id: int) -> None:
    _IMPORTS.reset(connection, mirror_id)


def due_imports(connection: Connection, now: int) -> list[str]:
    """The mirror that has waited longest comes first, so that mirrors share a rate limit fairly."""
    query = select(mirrors_table.c.name).join(pull_states).where(~mirrors_table.c.pending)
    query = query.where(pull_states.c.next_import_at <= now)
    order = pull_states.c.last_turn_at, pull_states.c.next_import_at, mirrors_table.c.name
    return list(connection.scalars(query.order_by(*order)))


def next_import_at(connection: Connection, mirror_id: int) -> int | None:
    query = select(pull_states.c.next_import_at).where(pull_states.c.mirror_id == mirror_id)
    at: int | None = connection.scalar(query)
    return at


def bookmark(connection: Connection, mirror_id: int) -> str | None:
    return _IMPORTS.text(connection, mirror_id, "bookmark")


def set_bookmark(connection: Connection, mirror_id: int, text: str, is_listing: bool) -> None:
    _IMPORTS.set(connection, mirror_id, bookmark=text, is_listing=is_listing)


def record_import(connection: Connection, mirror_id: int, outcome: ImportOutcome) -> None:
    turn = {"last_turn_at": now_in_ms()} if outcome.had_turn else {}
    _IMPORTS.record(connection, mirror_id, outcome, **turn)
