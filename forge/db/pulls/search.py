"""Finds the pull requests that match a search.

Each filter is a query of its own, which for the common ones an index answers without reading the
table. Joined in one query, only one filter would use its index, and the others would read a row
for each candidate.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import json
from sqlalchemy import ColumnElement, Connection, Table, Text, cast, func, select

from forge.base.text import fold
from forge.db.pulls.filters import ANY_STATE, Condition, Filter, Has, Words, conditions_of
from forge.db.pulls.tables import pulls
from forge.records.pulls import State

Order = Literal["number", "updated_at", "ended_at", "comment_count"]


class Found(NamedTuple):
    numbers: dict[State, list[int]]  # in no order
    sort_keys: dict[int, int]  # by number; empty if the list is sorted by number


def search(
    connection: Connection, mirror_id: int, filters: Sequence[Filter], order: Order
) -> Found | None:
    """Returns None if there is no filter, so that every pull request matches."""
    if not filters:
        return None
    rest = sorted(filters, key=_turn)
    everything: list[Condition] = [(pulls, ANY_STATE)]
    first = everything if rest[0].is_negated else conditions_of(rest.pop(0), mirror_id)
    numbers, sort_keys = _matching_any(connection, mirror_id, first, order)
    for each in rest:
        if not any(numbers.values()):
            break
        other = _matching_any(connection, mirror_id, conditions_of(each, mirror_id), "number")
        combine = _difference if each.is_negated else _intersection
        numbers = {s: combine(found, other.numbers.get(s, [])) for s, found in numbers.items()}
    return Found(numbers, sort_keys)


def _difference(kept: list[int], left_out: list[int]) -> list[int]:
    return list(set(kept).difference(left_out))


def _intersection(one: list[int], other: list[int]) -> list[int]:
    shorter, longer = sorted((one, other), key=len)
    return list(set(shorter).intersection(longer))


def _turn(filter_: Filter) -> tuple[bool, bool, bool]:
    """Those that tend to match the fewest come first, which keeps the intersections small."""
    field = filter_.field if isinstance(filter_, Has) else ""
    is_narrow = field in ("author", "source", "source prefix")
    return filter_.is_negated, not is_narrow, not isinstance(filter_, Words)


def sort_key(table: Table, order: Order) -> ColumnElement[int]:
    if order == "ended_at":  # the two databases sort NULL differently
        return func.coalesce(table.c.ended_at, 0)
    return table.c[order]


def _matching_any(
    connection: Connection, mirror_id: int, conditions: list[Condition], order: Order
) -> Found:
    found = [_matching(connection, mirror_id, each, order) for each in conditions]
    found = [each for each in found if each.numbers]
    if len(found) == 1:
        return found[0]
    numbers = {s: list({n for each in found for n in each.numbers.get(s, ())}) for s in State}
    return Found(numbers, {n: key for each in found for n, key in each.sort_keys.items()})


def _matching(connection: Connection, mirror_id: int, condition: Condition, order: Order) -> Found:
    table, is_match = condition
    if order not in table.c:  # `pull_labels` has only some of the columns to sort by
        labelled = select(table.c.number).where(table.c.mirror_id == mirror_id, is_match)
        table, is_match = pulls, ANY_STATE & pulls.c.number.in_(labelled)
    columns = [table.c.number] if order == "number" else [table.c.number, sort_key(table, order)]
    # One row for each state, with its matches joined by commas. A row for each match would take
    # several times as long to fetch as the search takes to run.
    lists = (func.aggregate_strings(cast(column, Text), ",") for column in columns)
    query = select(table.c.state, *lists).where(table.c.mirror_id == mirror_id, is_match)
    found = Found({}, {})
    for state, numbers, *keys in connection.execute(query.group_by(table.c.state)):
        matches = _integers(numbers)
        found.numbers[State(state)] = matches
        if keys:
            found.sort_keys.update(zip(matches, _integers(keys[0]), strict=True))
    return found


def _integers(joined: str) -> list[int]:
    return json.decode(f"[{joined}]", type=list[int])


def is_author(connection: Connection, mirror_id: int, name: str) -> bool:
    query = select(pulls.c.number).filter_by(mirror_id=mirror_id, search_author=fold(name))
    return connection.scalar(query.limit(1)) is not None
