"""Reads pull requests, for the pages and the API."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

from msgspec import json
from sqlalchemy import Connection, Row, bindparam, select

from forge.base.errors import Cause
from forge.db.pulls.search import BLOCK_SIZE, Matches, number_in, search, sort_key
from forge.db.pulls.search import PullQuery as PullQuery
from forge.db.pulls.tables import pull_states, pull_texts, pulls
from forge.db.rows import batches
from forge.records.pages import Page
from forge.records.pulls import Conversation, Details, Head, Label, Pull, PullsState, Rewrite, State
from forge.records.refs import Branch

Order = Literal["number", "updated_at"]

HEAD_COLUMNS = pulls.c["ref", "head_id", "is_dropped", "landed_by", "landed_after", "rewrites"]
_ROWS = select(*pulls.c[*Pull._fields[:-1]], *HEAD_COLUMNS)
_RECENT_ROWS = 400
_OF_MIRROR = pulls.c.mirror_id == bindparam("mirror")
_BY_NUMBER = _ROWS.where(_OF_MIRROR, pulls.c.number.in_(bindparam("numbers", expanding=True)))
_STATE = select(pull_states).where(pull_states.c.mirror_id == bindparam("mirror"))


class Tally(NamedTuple):
    total: int  # in one state
    matches: Sequence[Matches] = ()  # in every state, if there is a filter


def head_from(values: Sequence[Any]) -> Head:
    *plain, rewrites = values
    found = () if rewrites == "[]" else json.decode(rewrites, type=tuple[Rewrite, ...])
    return Head._make([*plain, found])


def _pull(row: Row[*tuple[Any, ...]]) -> Pull:
    number, state, *plain, labels = row[: -len(HEAD_COLUMNS)]
    head = head_from(row[-len(HEAD_COLUMNS) :]) if row.head_id else None
    labels = json.decode(labels, type=tuple[Label, ...])
    return Pull._make([number, State(state), *plain, labels, head])


def by_number(connection: Connection, mirror_id: int, numbers: Collection[int]) -> dict[int, Pull]:
    return {
        row[0]: _pull(row)
        for batch in batches(numbers)
        for row in connection.execute(_BY_NUMBER, {"mirror": mirror_id, "numbers": batch})
    }


def state_of(connection: Connection, mirror_id: int) -> PullsState:
    row = connection.execute(_STATE, {"mirror": mirror_id}).first()
    if row is None:
        return PullsState()
    return PullsState(
        counts=json.decode(row.counts, type=dict[State, int]),
        labels=json.decode(row.labels, type=tuple[Label, ...]),
        unread=row.unread,
        heads_error=row.heads_error,
        is_listing=row.is_listing,
        imported_at=row.imported_at,
        paused_until=row.paused_until,
        import_error=row.import_error,
        import_cause=row.import_cause and Cause(row.import_cause),
    )


def tallies(
    connection: Connection, mirror_id: int, query: PullQuery, known: PullsState
) -> dict[State, Tally]:
    if query == PullQuery():
        return {state: Tally(count) for state, count in known.counts.items()}
    matches = search(connection, mirror_id, query)
    totals = {state: sum(block.masks[state].bit_count() for block in matches) for state in State}
    return {state: Tally(total, matches) for state, total in totals.items() if total}


def page(
    connection: Connection,
    mirror_id: int,
    query: PullQuery,
    found: dict[State, Tally],
    order: tuple[Order, bool],
    number: int,
    size: int,
) -> Page[Pull]:
    """A page of the matches in the states of `found`. `order` is a column and "descending"."""
    total = sum(tally.total for tally in found.values())
    number = min(number, Page([], 1, size, total).last)
    start, (column, descending) = (number - 1) * size, order
    count = min(size, total - start)
    if not count:
        return Page([], number, size, total)
    start = total - start - count if descending else start
    if query == PullQuery():
        numbers = _unfiltered(connection, mirror_id, found, column, range(start, start + count))
    elif column == "updated_at":
        keys = _latest(connection, mirror_id, found, total - start)
        numbers = [number_in(key) for key in keys[:count]]
    else:
        numbers = [number_in(key) for key in _by_number(found, start, count)]
    rows = by_number(connection, mirror_id, numbers)
    return Page([rows[n] for n in numbers[:: -1 if descending else 1]], number, size, total)


def _unfiltered(
    connection: Connection, mirror_id: int, found: dict[State, Tally], column: Order, window: range
) -> list[int]:
    """In ascending order. Read from the nearer end, which halves the longest skip."""
    keys = pulls.c[*dict.fromkeys((column, "number"))]
    query = select(pulls.c.number).where(pulls.c.mirror_id == mirror_id).limit(len(window))
    if len(found) == 1:
        query = query.where(pulls.c.state == next(iter(found)))
    elif len(found) < len(state_of(connection, mirror_id).counts):
        query = query.where(pulls.c.state.in_(found))
    beyond = sum(tally.total for tally in found.values()) - window.stop
    if beyond < window.start:
        query = query.order_by(*(key.desc() for key in keys)).offset(beyond)
        return list(connection.scalars(query))[::-1]
    return list(connection.scalars(query.order_by(*keys).offset(window.start)))


def _latest(
    connection: Connection, mirror_id: int, found: dict[State, Tally], count: int
) -> list[int]:
    """The sort keys of the matches updated last, in ascending order."""
    matches = next(iter(found.values())).matches
    if count <= _RECENT_ROWS < sum(tally.total for tally in found.values()):
        # With many matches, a first page lies among the latest of all, and so in a few blocks.
        rows = select(*pulls.c["updated_at", "number"]).where(pulls.c.mirror_id == mirror_id)
        latest_first = rows.order_by(pulls.c.updated_at.desc(), pulls.c.number.desc())
        recent = connection.execute(latest_first.limit(_RECENT_ROWS)).all()
        numbers = {number for _, number in recent}
        blocks, least = {number // BLOCK_SIZE for number in numbers}, sort_key(*recent[-1])
        near = (each.keys_of(found) for each in matches if each.block in blocks)
        keys = sorted(filter(least.__le__, chain(*near)))
        if len(keys) >= count and all(number_in(key) in numbers for key in keys):
            return keys[-count:]
    return sorted(chain(*(each.keys_of(found) for each in matches)))[-count:]


def _by_number(found: dict[State, Tally], start: int, count: int) -> list[int]:
    """Sort keys, in ascending order."""
    matches = next(iter(found.values())).matches
    keys: list[int] = []
    for block in matches:
        total = block.mask_of(found).bit_count()
        if not keys and start >= total:
            start -= total
        elif len(keys) < start + count:
            keys += block.keys_of(found)
    return keys[start : start + count]


def details_of(
    connection: Connection, mirror_id: int, numbers: Collection[int]
) -> dict[int, Details]:
    query = select(*pull_texts.c["number", "details"]).where(
        pull_texts.c.mirror_id == mirror_id, pull_texts.c.number.in_(numbers)
    )
    return {number: json.decode(text, type=Details) for number, text in connection.execute(query)}


def conversation_of(connection: Connection, mirror_id: int, number: int) -> Conversation | None:
    query = select(pull_texts.c.conversation).where(
        pull_texts.c.mirror_id == mirror_id, pull_texts.c.number == number
    )
    text = connection.scalar(query)
    return json.decode(text, type=Conversation) if text else None


_OF_BRANCHES = select(*pulls.c["number", "state", "source_branch", "head_id", "is_imported"])
_BY_BRANCH = _OF_BRANCHES.where(
    _OF_MIRROR, ~pulls.c.is_from_fork, pulls.c.source_branch.in_(bindparam("names", expanding=True))
).union_all(_OF_BRANCHES.where(_OF_MIRROR, pulls.c.head_id.in_(bindparam("tips", expanding=True))))


def of_branches(
    connection: Connection, mirror_id: int, branches: Collection[Branch]
) -> dict[str, tuple[int, State]]:
    """Each branch's open pull request, or else the latest that ended at the branch's tip."""
    names, tips = [each.name for each in branches], [each.commit.id for each in branches]
    rows = connection.execute(_BY_BRANCH, {"mirror": mirror_id, "names": names, "tips": tips})
    found = {}
    for number, state, source, head, is_imported in sorted(
        rows, key=lambda row: (row.state == State.OPEN, row.number)
    ):
        for name, tip in zip(names, tips, strict=True):
            is_its = source == name if is_imported else head == tip
            if is_its and (head == tip or state == State.OPEN):
                found[name] = number, State(state)
    return found
