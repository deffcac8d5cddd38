"""Reads pull requests, for the pages and the API."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from msgspec import json
from sqlalchemy import ColumnElement, Connection, Row, Select, Table, bindparam, func, select

from forge.db.pull_tables import pull_labels, pull_states, pull_texts, pulls
from forge.db.search import contains
from forge.errors import Cause
from forge.pulls import Conversation, Details, Head, Label, Pull, PullsState, Rewrite, State
from forge.records import Branch, Page
from forge.text import fold

Order = Literal["number", "updated_at"]

HEAD_COLUMNS = pulls.c["ref", "head_id", "is_dropped", "landed_by", "landed_after", "rewrites"]
_ROWS = select(*pulls.c[*Pull._fields[:-1]], *HEAD_COLUMNS)
_OF_MIRROR = pulls.c.mirror_id == bindparam("mirror")
_BY_NUMBER = _ROWS.where(_OF_MIRROR, pulls.c.number.in_(bindparam("numbers", expanding=True)))
_STATE = select(pull_states).where(pull_states.c.mirror_id == bindparam("mirror"))


@dataclass(frozen=True)
class PullQuery:
    words: tuple[str, ...] = ()  # in the title, or the number
    labels: tuple[str, ...] = ()
    author: str = ""
    source_branch: str = ""
    target_branch: str = ""
    created: tuple[int | None, int | None] = (None, None)
    updated: tuple[int | None, int | None] = (None, None)
    numbers: tuple[int, ...] = ()


class Tally(NamedTuple):
    """The matches in one state, and the numbers between which they lie."""

    total: int
    lowest: int = 0
    highest: int | None = None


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
    rows = connection.execute(_BY_NUMBER, {"mirror": mirror_id, "numbers": list(numbers)})
    return {row[0]: _pull(row) for row in rows}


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


def _matching(mirror_id: int, query: PullQuery) -> tuple[Table, list[ColumnElement[bool]]]:
    """One label alone is answered from its own table."""
    if len(query.labels) == 1 and query == PullQuery(labels=query.labels):
        return pull_labels, _labelled(mirror_id, query.labels[0])
    conditions = [pulls.c.mirror_id == mirror_id]
    conditions += [contains(pulls.c.search_text, word) for word in query.words]
    for label in query.labels:
        labelled = select(pull_labels.c.number).where(*_labelled(mirror_id, label))
        conditions.append(pulls.c.number.in_(labelled))
    for column, wanted in (
        (pulls.c.search_author, fold(query.author)),
        (pulls.c.source_branch, query.source_branch),
        (pulls.c.target_branch, query.target_branch),
    ):
        conditions += [column == wanted] if wanted else []
    for column, (after, before) in (
        (pulls.c.created_at, query.created),
        (pulls.c.updated_at, query.updated),
    ):
        conditions += [] if after is None else [column >= after]
        conditions += [] if before is None else [column <= before]
    return pulls, conditions + ([pulls.c.number.in_(query.numbers)] if query.numbers else [])


def _labelled(mirror_id: int, label: str) -> list[ColumnElement[bool]]:
    return [pull_labels.c.mirror_id == mirror_id, pull_labels.c.key == fold(label)]


def tallies(
    connection: Connection, mirror_id: int, query: PullQuery, known: PullsState
) -> dict[State, Tally]:
    if query == PullQuery():
        return {state: Tally(count) for state, count in known.counts.items()}
    table, conditions = _matching(mirror_id, query)
    number, state = table.c.number, table.c.state
    counting = select(state, func.count(), func.min(number), func.max(number)).where(*conditions)
    return {State(row[0]): Tally(*row[1:]) for row in connection.execute(counting.group_by(state))}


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
    # The later pages are read from the other end, which halves the longest skip.
    from_end = start > total // 2
    keys = _keys(mirror_id, query, found, column)
    ordered = keys.order_by(
        *(key.desc() if descending != from_end else key for key in keys.selected_columns)
    )
    window = ordered.limit(count).offset(total - start - count if from_end else start)
    numbers = [row[-1] for row in connection.execute(window)]
    rows = by_number(connection, mirror_id, numbers)
    return Page([rows[n] for n in numbers[:: -1 if from_end else 1]], number, size, total)


def _keys(
    mirror_id: int, query: PullQuery, found: dict[State, Tally], column: Order
) -> Select[*tuple[Any, ...]]:
    table, conditions = _matching(mirror_id, query)
    if column == "updated_at" and table is pull_labels:
        labelled = select(pull_labels.c.number).where(*conditions)
        table, conditions = pulls, [pulls.c.mirror_id == mirror_id, pulls.c.number.in_(labelled)]
    if len(found) == 1:
        # Joined to nothing, the state no longer draws the planner away from the dates' index.
        state = table.c.state if column == "number" else table.c.state + ""
        conditions.append(state == next(iter(found)))
    if highest := max(tally.highest or 0 for tally in found.values()):
        lowest = min(tally.lowest for tally in found.values())
        conditions.append(table.c.number.between(lowest, highest))
    return select(*table.c[*dict.fromkeys((column, "number"))]).where(*conditions)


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
