"""Reads pull requests, for the pages and the API."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

from msgspec import json
from sqlalchemy import Connection, Row, bindparam, select

from forge.base.errors import Cause
from forge.base.text import fold
from forge.db.pulls.filters import Filter
from forge.db.pulls.search import Found, search, sort_key
from forge.db.pulls.search import Order as Order
from forge.db.pulls.tables import pull_states, pull_texts, pulls
from forge.db.rows import batches
from forge.records.conversations import Conversation
from forge.records.pages import Page, last_page
from forge.records.pull_events import with_recognised_events
from forge.records.pulls import Details, Head, Label, Pull, PullsState, Rewrite, State
from forge.records.refs import Branch

HEAD_COLUMNS = pulls.c["ref", "head_id", "is_dropped", "landed_by", "landed_after", "rewrites"]
_ROWS = select(*pulls.c[*Pull._fields[:-1]], *HEAD_COLUMNS)
_OF_MIRROR = pulls.c.mirror_id == bindparam("mirror")
_BY_NUMBER = _ROWS.where(_OF_MIRROR, pulls.c.number.in_(bindparam("numbers", expanding=True)))
_STATE = select(pull_states).where(pull_states.c.mirror_id == bindparam("mirror"))


class Matches(NamedTuple):
    """The pull requests of a mirror that match a query, and the order in which to list them."""

    mirror_id: int
    order: Order
    counts: dict[State, int]  # only of the states that have a match
    found: Found | None  # None if there is no filter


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
        import_cause=Cause(row.import_cause) if row.import_cause else None,
    )


def matching(
    connection: Connection,
    mirror_id: int,
    filters: Sequence[Filter],
    order: Order,
    known: PullsState,
) -> Matches:
    """Searches in every state. An unfiltered list takes its counts from `known` instead."""
    found = search(connection, mirror_id, filters, order)
    if found is None:
        return Matches(mirror_id, order, dict(known.counts), None)
    counts = {state: len(numbers) for state, numbers in found.numbers.items() if numbers}
    return Matches(mirror_id, order, counts, found)


def page(
    connection: Connection,
    matches: Matches,
    states: Collection[State],
    *,
    descending: bool,
    number: int,
    size: int,
    first: Collection[int] = (),
) -> Page[Pull]:
    """A page of the matches that are in one of `states`. A page past the end is the last page.

    In the results of a search, the numbers in `first` come before all others.
    """
    states = [state for state in matches.counts if state in states]
    total = sum(matches.counts[state] for state in states)
    number = min(number, last_page(total, size))
    start = (number - 1) * size
    count = min(size, total - start)
    if not count:
        return Page([], number, size, total)
    if descending:  # the page is cut from the ascending list, and then reversed
        start = total - start - count
    if matches.found is None:
        numbers = _unfiltered(connection, matches, states, range(start, start + count))
    else:
        numbers = sorted(chain(*(matches.found.numbers[state] for state in states)))
        if matches.order != "number":  # the sort is stable, so ties stay in order of number
            numbers.sort(key=matches.found.sort_keys.__getitem__)
        for lifted in [each for each in first if each in numbers]:
            numbers.remove(lifted)
            numbers.insert(len(numbers) if descending else 0, lifted)
        numbers = numbers[start : start + count]
    if descending:
        numbers.reverse()
    rows = by_number(connection, matches.mirror_id, numbers)
    return Page([rows[each] for each in numbers], number, size, total)


def _unfiltered(
    connection: Connection, matches: Matches, states: Sequence[State], window: range
) -> list[int]:
    """The numbers at these positions of the list in ascending order."""
    keys = [sort_key(pulls, matches.order)]
    if matches.order != "number":
        keys.append(pulls.c.number)
    query = select(pulls.c.number).where(pulls.c.mirror_id == matches.mirror_id).limit(len(window))
    if len(states) == 1:
        query = query.where(pulls.c.state == states[0])
    elif len(states) < len(matches.counts):
        query = query.where(pulls.c.state.in_(states))
    # OFFSET reads the rows that it skips, so start from the nearer end of the list.
    beyond = sum(matches.counts[state] for state in states) - window.stop
    if beyond < window.start:
        query = query.order_by(*(key.desc() for key in keys)).offset(beyond)
        return list(connection.scalars(query))[::-1]
    return list(connection.scalars(query.order_by(*keys).offset(window.start)))


def details_of(
    connection: Connection, mirror_id: int, numbers: Collection[int]
) -> dict[int, Details]:
    query = select(*pull_texts.c["number", "details"]).where(
        pull_texts.c.mirror_id == mirror_id, pull_texts.c.number.in_(numbers)
    )
    return {number: json.decode(text, type=Details) for number, text in connection.execute(query)}


def head_of_fork(connection: Connection, mirror_id: int, owner: str, branch: str) -> Head | None:
    """The head of the latest pull request from that branch of that owner's fork."""
    query = select(pulls.c.number).where(
        pulls.c.mirror_id == mirror_id, pulls.c.is_from_fork, pulls.c.source_branch == branch
    )
    for numbers in batches(connection.scalars(query.order_by(pulls.c.number.desc())).all()):
        details = details_of(connection, mirror_id, numbers).values()
        if own := [each.number for each in details if fold(each.fork_owner) == fold(owner)]:
            return by_number(connection, mirror_id, [max(own)])[max(own)].head
    return None


def conversation_of(connection: Connection, mirror_id: int, number: int) -> Conversation | None:
    query = select(pull_texts.c.conversation).where(
        pull_texts.c.mirror_id == mirror_id, pull_texts.c.number == number
    )
    text = connection.scalar(query)
    return with_recognised_events(json.decode(text, type=Conversation)) if text else None


_OF_BRANCHES = select(*pulls.c["number", "state", "source_branch", "head_id", "is_imported"])
_BY_BRANCH = _OF_BRANCHES.where(
    _OF_MIRROR, ~pulls.c.is_from_fork, pulls.c.source_branch.in_(bindparam("names", expanding=True))
).union_all(_OF_BRANCHES.where(_OF_MIRROR, pulls.c.head_id.in_(bindparam("tips", expanding=True))))


def of_branches(
    connection: Connection, mirror_id: int, branches: Collection[Branch]
) -> dict[str, tuple[int, State]]:
    """For each branch, its open pull request, or else the latest one whose head is its tip."""
    names, tips = [each.name for each in branches], [each.commit.id for each in branches]
    rows = connection.execute(_BY_BRANCH, {"mirror": mirror_id, "names": names, "tips": tips})
    found = {}
    best_last = sorted(rows, key=lambda row: (row.state == State.OPEN, row.number))
    for number, state, source, head, is_imported in best_last:
        for name, tip in zip(names, tips, strict=True):
            is_its = source == name if is_imported else head == tip
            if is_its and (head == tip or state == State.OPEN):
                found[name] = number, State(state)
    return found
