"""Finds the pull requests that match a search.

Each filter is a query of its own, which an index answers without reading the table. Joined in one
query, only one filter would use its index, and the others would read a row for each candidate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import json
from sqlalchemy import ColumnElement, Connection, Table, Text, and_, bindparam, cast, func, select

from forge.base.text import fold
from forge.db.pulls.tables import pull_labels, pulls
from forge.db.types import Integer
from forge.records.pulls import State

Order = Literal["number", "updated_at"]
Period = tuple[int | None, int | None]  # the first and last second; None is no limit


@dataclass(frozen=True)
class PullQuery:
    words: tuple[str, ...] = ()  # each must be part of the title or of `#NUMBER`
    labels: tuple[str, ...] = ()
    author: str = ""
    source_branch: str = ""
    target_branch: str = ""
    created: Period = (None, None)
    updated: Period = (None, None)
    numbers: tuple[int, ...] = ()


class Found(NamedTuple):
    numbers: dict[State, list[int]]  # in no order
    updated_at: dict[int, int]  # by number; empty unless the list is sorted by it


_Filter = tuple[Table, ColumnElement[bool]]


def search(connection: Connection, mirror_id: int, query: PullQuery, order: Order) -> Found | None:
    """Returns None if the query filters nothing, so that every pull request matches."""
    filters = _filters(query)
    if not (first := next(filters, None)):
        return None
    numbers, updated_at = _matching(connection, mirror_id, first, order)
    for each in filters:
        if not any(numbers.values()):
            break
        also = _matching(connection, mirror_id, each, "number").numbers
        numbers = {
            state: list(set(numbers[state]).intersection(also[state]))
            for state in numbers.keys() & also.keys()
        }
    return Found(numbers, updated_at)


def _filters(query: PullQuery) -> Iterator[_Filter]:
    """Those that tend to match the fewest come first, which keeps the intersections small."""
    # True of every row, but without it SQLite cannot seek in an index that starts with the state.
    any_state = pulls.c.state.in_(State)
    if query.numbers:
        # Written into the SQL, since SQLite before 3.32 takes at most 999 parameters.
        numbers = bindparam("numbers", query.numbers, Integer, literal_execute=True)
        yield pulls, any_state & pulls.c.number.in_(numbers)
    if query.source_branch:
        yield pulls, pulls.c.source_branch == query.source_branch
    if query.author:
        yield pulls, pulls.c.search_author == fold(query.author)
    if words := dict.fromkeys(fold(" ".join(query.words)).split()):
        yield pulls, and_(*(pulls.c.search_text.contains(word, autoescape=True) for word in words))
    for label in query.labels:
        yield pull_labels, pull_labels.c.key == fold(label)
    if query.target_branch:
        yield pulls, pulls.c.target_branch == query.target_branch
    for column, period in (pulls.c.created_at, query.created), (pulls.c.updated_at, query.updated):
        if period != (None, None):
            yield pulls, any_state & _within(column, period)


def _within(column: ColumnElement[int], period: Period) -> ColumnElement[bool]:
    first, last = period
    return column.between(-(2**63) if first is None else first, 2**63 - 1 if last is None else last)


def _matching(connection: Connection, mirror_id: int, filter_: _Filter, order: Order) -> Found:
    table, condition = filter_
    columns = table.c[*dict.fromkeys(("number", order))]
    # One row for each state, with its matches joined by commas. A row for each match would take
    # several times as long to fetch as the search takes to run.
    lists = (func.aggregate_strings(cast(column, Text), ",") for column in columns)
    query = select(table.c.state, *lists).where(table.c.mirror_id == mirror_id, condition)
    found = Found({}, {})
    for state, numbers, *times in connection.execute(query.group_by(table.c.state)):
        found.numbers[State(state)] = matches = _integers(numbers)
        if times:
            found.updated_at.update(zip(matches, _integers(times[0]), strict=True))
    return found


def _integers(joined: str) -> list[int]:
    return json.decode(f"[{joined}]", type=list[int])
