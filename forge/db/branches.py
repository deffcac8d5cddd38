"""The index behind the branches page."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    bindparam,
    case,
    func,
    select,
    union_all,
)

from forge.base.text import fold, to_bytes
from forge.db.long_names import equals_parameter, in_order, rows_named
from forge.db.rows import (
    PAGE_SIZE,
    commit_columns,
    commit_values,
    delete_all,
    fetch_page,
    insert_all,
)
from forge.db.search import Search
from forge.db.tables import branches
from forge.records.mirrors import Mirror
from forge.records.pages import Page, last_page
from forge.records.refs import Branch, Commit

SORTS: dict[str, tuple[ColumnElement[Any], ...]] = {
    "name_asc": (branches.c.name,),
    "updated_desc": (branches.c.committed_at.desc(), branches.c.name.desc()),
    "updated_asc": (branches.c.committed_at, branches.c.name),
}

_ROWS = select(
    branches.c.name, *commit_columns(branches), *branches.c["shared", "ahead", "has_earlier_tips"]
)
# Built once, because building a statement takes longer than running this one.
_OF_MIRROR = _ROWS.where(branches.c.mirror_id == bindparam("mirror_id"))
_IS_STALE = branches.c.committed_at < bindparam("stale_before")
_OTHERS = _OF_MIRROR.where(branches.c.name != bindparam("default")).limit(bindparam("count"))
_OVERVIEW = union_all(
    _OF_MIRROR.where(equals_parameter(branches.c.name, "default")),
    _OTHERS.where(~_IS_STALE).order_by(*SORTS["updated_desc"]).subquery().select(),
    _OTHERS.where(_IS_STALE).order_by(*SORTS["updated_asc"]).subquery().select(),
)
_PAGES_OF_ALL: dict[tuple[str, str], Select[*tuple[Any, ...]]] = {}  # by sort and engine


@dataclass(frozen=True)
class BranchQuery:
    sort: str
    search: Search = field(default_factory=Search)
    since: int | None = None
    before: int | None = None


def _branch(row: Row[*tuple[Any, ...]]) -> Branch:
    name, *commit, shared, ahead, has_earlier_tips = row
    return Branch(name, Commit(*commit), shared, ahead, has_earlier_tips)


def resolve(connection: Connection, mirror_id: int, search: Search) -> Search:
    if not search.authors:  # the usual case, which then need not build a condition
        return search
    return search.resolved(connection, branches.c.search_author, branches.c.mirror_id == mirror_id)


def _select(connection: Connection, mirror_id: int, query: BranchQuery) -> Select[*tuple[Any, ...]]:
    search = resolve(connection, mirror_id, query.search)
    conditions = [branches.c.mirror_id == mirror_id]
    conditions += search.conditions(branches.c.search_name, branches.c.search_author)
    # With `+ 0` the planner reads in the order of names. By the date's index it would have to sort.
    date = branches.c.committed_at + 0 if query.sort == "name_asc" else branches.c.committed_at
    if query.since is not None:
        conditions.append(date >= query.since)
    if query.before is not None:
        conditions.append(date < query.before)
    return _ROWS.where(*conditions)


def page(
    connection: Connection, mirror: Mirror, query: BranchQuery, number: int, size: int = PAGE_SIZE
) -> Page[Branch]:
    if not query.search and query.since is None and query.before is None:
        return _page_of_all(connection, mirror, query.sort, number, size)
    matching, order = _select(connection, mirror.id, query), SORTS[query.sort]
    ordered = matching.order_by(*in_order(connection, order))
    # A filter reads the whole index. If one page holds all that it finds, one reading is enough.
    start = [_branch(row) for row in connection.execute(ordered.limit(size + 1))]
    exact = query.search.exact
    if len(start) <= size:
        return Page.of(sorted(start, key=lambda each: fold(each.name) != exact), 1, size)
    is_exact = branches.c.search_name == (exact or "")
    counts = matching.with_only_columns(func.count(), func.count(case((is_exact, 1))))
    total, exact_count = connection.execute(counts).one()
    if exact_count:  # no index gives the exact match first, so sort only if there is one
        ordered = matching.order_by(*in_order(connection, [~is_exact, *order]))
    elif number == 1:
        return Page(start[:size], 1, size, total)
    return fetch_page(connection, ordered, _branch, number, size, total)


def _page_of_all(
    connection: Connection, mirror: Mirror, sort: str, number: int, size: int
) -> Page[Branch]:
    number = min(number, last_page(mirror.branch_count, size))
    key = sort, connection.dialect.name
    if key not in _PAGES_OF_ALL:
        ordered = _OF_MIRROR.order_by(*in_order(connection, SORTS[sort]))
        _PAGES_OF_ALL[key] = ordered.limit(bindparam("count")).offset(bindparam("skipped"))
    values = {"mirror_id": mirror.id, "count": size, "skipped": (number - 1) * size}
    rows = connection.execute(_PAGES_OF_ALL[key], values).all()
    return Page([_branch(row) for row in rows], number, size, mirror.branch_count)


def overview(
    connection: Connection, mirror: Mirror, stale_before: int, count: int
) -> dict[str, list[Branch]]:
    """The default branch, and of the others the newest active ones and the oldest stale ones."""
    default = mirror.default_branch or ""
    values = {"mirror_id": mirror.id, "default": default, "stale_before": stale_before}
    found = [_branch(row) for row in connection.execute(_OVERVIEW, values | {"count": count})]
    found.sort(key=lambda each: (each.commit.committed_at, to_bytes(each.name)))
    others = [each for each in found if each.name != default]
    return {
        "default": [each for each in found if each.name == default],
        "active": [each for each in others[::-1] if each.commit.committed_at >= stale_before],
        "stale": [each for each in others if each.commit.committed_at < stale_before],
    }


def first(connection: Connection, mirror_id: int, query: BranchQuery, count: int) -> list[Branch]:
    order = in_order(connection, SORTS[query.sort])
    ordered = _select(connection, mirror_id, query).order_by(*order)
    return [_branch(row) for row in connection.execute(ordered.limit(count))]


def names(connection: Connection, mirror_id: int, query: BranchQuery) -> list[str]:
    order = in_order(connection, SORTS[query.sort])
    ordered = _select(connection, mirror_id, query).order_by(*order)
    return list(connection.scalars(ordered.with_only_columns(branches.c.name)))


def by_name(
    connection: Connection, mirror_id: int, names: Collection[str] | None = None
) -> dict[str, Branch]:
    """Those of the named branches that exist, or all branches."""
    if names is None:
        rows = connection.execute(_ROWS.where(branches.c.mirror_id == mirror_id))
        return {row[0]: _branch(row) for row in rows}
    named = rows_named(connection, _ROWS, branches.c.name, mirror_id, names)
    return {row[0]: _branch(row) for row in named}


def replace(
    connection: Connection, mirror_id: int, outdated: Iterable[str], fresh: Iterable[Branch]
) -> None:
    delete_all(connection, branches, mirror_id, "name", outdated)
    rows = (
        commit_values(name, commit)
        | {
            "mirror_id": mirror_id,
            "name": name,
            "shared": shared,
            "ahead": ahead,
            "has_earlier_tips": has_earlier_tips,
        }
        for name, commit, shared, ahead, has_earlier_tips in fresh
    )
    insert_all(connection, branches, rows)
