"""Writes what an upstream's API says of pull requests."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from msgspec import json
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    delete,
    func,
    select,
    update,
)

from forge.base.text import fold
from forge.db.pulls import facts
from forge.db.pulls.heads import described_by, summary_values
from forge.db.pulls.states import as_json
from forge.db.pulls.tables import pull_facts, pull_labels, pull_refusals, pull_texts, pulls
from forge.db.rows import batches, insert_all, update_or_insert
from forge.records.conversations import Conversation, Snapshot
from forge.records.pulls import Details, Head, State
from forge.records.refs import Commit

ENDED_TURNS = 2**60  # added to `audit_at` to sort merged and closed pull requests after open ones


def _row(table: Table, mirror_id: int, number: int) -> tuple[ColumnElement[bool], ...]:
    return table.c.mirror_id == mirror_id, table.c.number == number


def _put(
    connection: Connection, table: Table, mirror_id: int, number: int, /, **values: object
) -> None:
    update_or_insert(connection, table, {"mirror_id": mirror_id, "number": number}, values)


def _store_details(
    connection: Connection, mirror_id: int, details: Details, **more: object
) -> bool:
    """Tells whether the mirror's totals may have changed."""
    number, labels = details.number, as_json(details.labels)
    old = select(*pulls.c["state", "labels", "updated_at", "head_id"])
    before = connection.execute(old.where(*_row(pulls, mirror_id, number))).first()
    _put(
        connection,
        pulls,
        mirror_id,
        number,
        **summary_values(number, details.title, details.author.login),
        state=details.state,
        created_at=details.created_at,
        updated_at=details.updated_at,
        ended_at=details.ended_at,
        is_imported=True,
        is_withdrawn=False,
        is_draft=details.is_draft,
        labels=labels,
        source_branch=details.source_branch,
        target_branch=details.target_branch,
        is_from_fork=details.is_from_fork,
        sought_id=None if before and before.head_id else details.head_id or None,
        **more,
    )
    facts.store_details(connection, mirror_id, details)
    changes_totals = not before or (before.state, before.labels) != (details.state, labels)
    if changes_totals or (before and before.updated_at != details.updated_at):
        connection.execute(delete(pull_labels).where(*_row(pull_labels, mirror_id, number)))
        insert_all(connection, pull_labels, label_rows(mirror_id, details))
    return changes_totals


def label_rows(mirror_id: int, details: Details) -> list[dict[str, object]]:
    shared = {
        "mirror_id": mirror_id,
        "number": details.number,
        "state": details.state,
        "updated_at": details.updated_at,
    }
    return [{**shared, "key": key} for key in {fold(label.name) for label in details.labels}]


def changed_in_list(
    connection: Connection, mirror_id: int, listed: Iterable[Details]
) -> list[Details]:
    """Those whose entry in the upstream's list is not the one that was last stored."""
    entries = {details.number: details for details in listed}
    known = select(*pull_texts.c["number", "listed"]).where(pull_texts.c.mirror_id == mirror_id)
    digests: dict[int, str] = {}
    for batch in batches(entries):
        digests.update(connection.execute(known.where(pull_texts.c.number.in_(batch))).all())
    return [each for each in entries.values() if digests.get(each.number) != _digest(each)]


def _digest(listed: Details) -> str:
    return hashlib.sha256(json.encode(listed)).hexdigest()[:32]


def store_listed(connection: Connection, mirror_id: int, listed: Iterable[Details]) -> None:
    """Stores entries of the upstream's list, and has the import read their conversations."""
    for details in listed:
        counted = {} if details.note_count is None else {"comment_count": details.note_count}
        _store_details(connection, mirror_id, details, read_at=0, **counted)
        values = {"details": as_json(details), "listed": _digest(details)}
        _put(connection, pull_texts, mirror_id, details.number, **values)


def store_amended(
    connection: Connection,
    mirror_id: int,
    details: Details,
    listed: Details | None,
    conversation: Conversation | None = None,
) -> None:
    """Changes what is stored without a new reading. `listed` is the entry that called for it."""
    _store_details(connection, mirror_id, details)
    values = {"details": as_json(details), "listed": _digest(listed) if listed else None}
    if conversation:
        values["conversation"] = as_json(conversation)
    _put(connection, pull_texts, mirror_id, details.number, **values)


def count_updated_after(connection: Connection, mirror_id: int, at: int) -> int:
    later = pulls.c.mirror_id == mirror_id, pulls.c.is_imported, pulls.c.updated_at > at
    return connection.execute(select(func.count()).where(*later)).scalar_one()


def open_with_heads(connection: Connection, mirror_id: int) -> list[int]:
    query = select(pulls.c.number).where(pulls.c.mirror_id == mirror_id)
    query = query.where(pulls.c.state == State.OPEN, pulls.c.head_id.is_not(None))
    return list(connection.scalars(query))


def store_read(
    connection: Connection, mirror_id: int, read: Snapshot, responses: bytes | None, audit_at: int
) -> bool:
    """Tells whether the mirror's totals may have changed."""
    details, conversation, mark = read
    _put(
        connection,
        pull_texts,
        mirror_id,
        details.number,
        details=as_json(details),
        conversation=as_json(conversation),
        mark=mark,
        responses=responses,
    )
    facts.store_conversation(connection, mirror_id, details.number, conversation)
    count = conversation.comment_count
    if conversation.needs_token and details.note_count is not None:
        count = details.note_count
    progress = {"comment_count": count, "read_at": None, "audit_at": audit_at}
    return _store_details(connection, mirror_id, details, **progress)


def withdraw(
    connection: Connection, mirror_id: int, number: int, from_git: tuple[Head, Commit] | None
) -> None:
    """Erases the text of a pull request that was deleted. What git has of it stays."""
    for table in (pull_texts, pull_labels, pull_facts, pull_refusals):
        connection.execute(delete(table).where(*_row(table, mirror_id, number)))
    if from_git is None:
        connection.execute(delete(pulls).where(*_row(pulls, mirror_id, number)))
        return
    values = {
        **described_by(number, *from_git),
        **dict.fromkeys(("source_branch", "target_branch", "ended_at", "read_at", "audit_at")),
        **dict.fromkeys(("is_imported", "is_draft", "is_from_fork"), False),
        "is_withdrawn": True,
        "labels": "[]",
        "comment_count": 0,
    }
    connection.execute(update(pulls).where(*_row(pulls, mirror_id, number)).values(values))


def has_unread(connection: Connection, mirror_id: int) -> bool:
    """Leaves out those whose last reading failed."""
    query = select(pulls.c.number).where(pulls.c.mirror_id == mirror_id, pulls.c.read_at == 0)
    return connection.scalar(query.limit(1)) is not None


def next_unread(connection: Connection, mirror_id: int) -> int | None:
    """The most recently updated first. Leaves out those whose last reading failed."""
    query = select(pulls.c.number).where(pulls.c.mirror_id == mirror_id, pulls.c.read_at == 0)
    query = query.order_by(pulls.c.updated_at.desc(), pulls.c.number.desc())
    number: int | None = connection.scalar(query.limit(1))
    return number


def failed(connection: Connection, mirror_id: int) -> list[int]:
    """Those whose last reading failed, starting with the one that has waited longest."""
    query = select(pulls.c.number).where(pulls.c.mirror_id == mirror_id, pulls.c.read_at > 0)
    return list(connection.scalars(query.order_by(pulls.c.read_at, pulls.c.number.desc())))


def responses_of(connection: Connection, mirror_id: int, number: int) -> bytes | None:
    query = select(pull_texts.c.responses).where(*_row(pull_texts, mirror_id, number))
    responses: bytes | None = connection.scalar(query)
    return responses


def mark_unread(
    connection: Connection, mirror_id: int, numbers: Collection[int] | None, at: int = 0
) -> None:
    """With `numbers` None, marks all of the mirror's. `at` is when a reading failed, in ms."""
    statement = update(pulls).where(pulls.c.mirror_id == mirror_id).values(read_at=at)
    if numbers is None:
        connection.execute(statement)
    else:
        for batch in batches(numbers):
            connection.execute(statement.where(pulls.c.number.in_(batch)))


def next_audited(
    connection: Connection, mirror_id: int, count: int, *, ended_first: bool = False
) -> list[Snapshot]:
    """The next to recheck. Open and ended ones alternate, so that both kinds get their turn."""
    turn = _audited(mirror_id).limit(count)
    lanes = [pulls.c.audit_at < ENDED_TURNS, pulls.c.audit_at >= ENDED_TURNS]
    queues = [connection.scalars(turn.where(lane)).all() for lane in lanes]
    if ended_first:
        queues.reverse()
    alternating = [number for pair in zip_longest(*queues) for number in pair if number]
    return _snapshots(connection, mirror_id, alternating[:count])


def due_audits(connection: Connection, mirror_id: int, now: int, count: int) -> list[Snapshot]:
    """Those whose recheck was set for a time that has come.

    Such an `audit_at` is in seconds, and so far below those that are only sort keys.
    """
    due = _audited(mirror_id).where(pulls.c.audit_at <= now).limit(count)
    return _snapshots(connection, mirror_id, connection.scalars(due).all())


def _audited(mirror_id: int) -> Select[int]:
    """Leaves out those that wait to be read anyway."""
    query = select(pulls.c.number).where(pulls.c.mirror_id == mirror_id)
    # Not `IS NULL`, which would draw SQLite away from the index of `audit_at`.
    return query.where(func.coalesce(pulls.c.read_at, -1) < 0).order_by(pulls.c.audit_at)


def _snapshots(connection: Connection, mirror_id: int, numbers: Sequence[int]) -> list[Snapshot]:
    texts = select(*pull_texts.c["number", "details", "conversation", "mark"]).where(
        pull_texts.c.mirror_id == mirror_id, pull_texts.c.number.in_(numbers)
    )
    found = {
        number: Snapshot(
            json.decode(details, type=Details), json.decode(said, type=Conversation), mark
        )
        for number, details, said, mark in connection.execute(texts)
    }
    return [found[number] for number in numbers]


def set_audit_turn(connection: Connection, mirror_id: int, number: int, at: int) -> None:
    connection.execute(update(pulls).where(*_row(pulls, mirror_id, number)).values(audit_at=at))
