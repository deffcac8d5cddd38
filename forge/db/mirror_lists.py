"""Searches, sorts and pages the list of mirrors, whole or of one group."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, case, func, literal_column, or_, select, union_all

from forge.base.text import fold
from forge.db.engine import is_postgresql
from forge.db.mirrors import SHOWN, from_row, visible_with
from forge.db.rows import PAGE_SIZE, fetch_page, has_prefix
from forge.db.search import like
from forge.db.tables import aliases, mirrors
from forge.db.types import Text
from forge.records.addresses import AddressKind, split_address
from forge.records.mirrors import Group, Mirror, Token
from forge.records.pages import Page

MOST_NARROWED = 500

_SPACE, _NOTHING = literal_column("' '", Text), literal_column("''", Text)
_IS_FAILING = mirrors.c.failure_count > 0
# The upstream's description is searched only where it is shown.
_UPSTREAM_TEXT = case(
    (mirrors.c.description == _NOTHING, mirrors.c.upstream_search_text), else_=_NOTHING
)
_TEXTS = (mirrors.c.name_key, mirrors.c.upstream_key, mirrors.c.search_text)
_ALL_TEXT = _TEXTS[0] + _SPACE + _TEXTS[1] + _SPACE + _TEXTS[2] + _SPACE + _UPSTREAM_TEXT


@dataclass(frozen=True)
class MirrorQuery:
    token: Token | None
    words: tuple[str, ...] = ()
    group: Group | None = None
    only_failing: bool = False
    order_by: str = "name_key"  # or `id`, or `last_success_at`
    descending: bool = False
    ids: tuple[int, ...] | None = None  # in place of `words`: see `narrowed`


def narrowed(connection: Connection, query: MirrorQuery) -> MirrorQuery:
    """A search reads every row. If it has few matches, `counts` and `page` need not repeat it."""
    if not query.words:
        return query
    matching = select(mirrors.c.id).where(*_conditions(query)).limit(MOST_NARROWED + 1)
    ids = tuple(connection.scalars(matching))
    return replace(query, words=(), ids=ids) if len(ids) <= MOST_NARROWED else query


def page(
    connection: Connection,
    query: MirrorQuery,
    number: int,
    size: int = PAGE_SIZE,
    total: int | None = None,
) -> Page[Mirror]:
    """Picks the page's ids first, which an index can do without the rows."""
    chosen = mirrors.c[query.order_by]
    keys: list[ColumnElement[Any]] = [chosen, mirrors.c.id] if chosen.nullable else [chosen]
    if chosen.nullable and is_postgresql(connection):  # to sort nulls first, as SQLite does
        keys.insert(0, chosen.is_not(None))
    order = [key.desc() if query.descending else key.asc() for key in keys]
    listed = select(mirrors.c.id).where(*_conditions(query))
    if query.only_failing:
        listed = listed.where(_IS_FAILING)
    ids = fetch_page(connection, listed.order_by(*order), lambda row: row.id, number, size, total)
    shown = SHOWN.where(mirrors.c.id.in_(ids.items), visible_with(query.token))
    found = [from_row(row) for row in connection.execute(shown.order_by(*order))]
    return Page(found, ids.number, size, ids.total)


def counts(connection: Connection, query: MirrorQuery) -> tuple[int, int]:
    """How many mirrors match, whatever their state, and how many of those are failing."""
    counting = select(func.count(), func.count(case((_IS_FAILING, 1)))).select_from(mirrors)
    total, failing = connection.execute(counting.where(*_conditions(query))).one()
    return total, failing


def first_name_in(connection: Connection, group: Group, token: Token | None) -> str | None:
    """None if the visitor may see no mirror of the group."""
    shown = select(mirrors.c.name).where(*_conditions(MirrorQuery(token)))
    # Every missing address asks this. With OR in place of UNION, SQLite would read every row.
    query = union_all(*(shown.where(each) for each in _ways_into(group)))
    name: str | None = connection.scalar(query.limit(1))
    return name


def _conditions(query: MirrorQuery) -> list[ColumnElement[bool]]:
    conditions = [~mirrors.c.pending, visible_with(query.token)]
    if query.group:
        conditions.append(or_(*_ways_into(query.group)))
    if query.ids is not None:
        conditions.append(mirrors.c.id.in_(query.ids))
    for word in query.words:
        conditions.append(or_(*(_has(spelling) for spelling in _spellings(word))))
    return conditions


def _ways_into(group: Group) -> list[ColumnElement[bool]]:
    """A mirror belongs to the group if it meets any of these."""
    key = fold(group.path)
    if group.is_of_aliases:
        return [_has_alias(_below(aliases.c.key, key))]
    kind, owner = mirrors.c.upstream_kind, key.partition("/")[2]
    is_web = kind.in_([AddressKind.HTTPS, AddressKind.HTTP])
    is_served = ~is_web | mirrors.c.upstream_host.in_(group.web_hosts)
    ways = [_below(mirrors.c.name_key, key)]
    ways += [_below(mirrors.c.upstream_key, place) & is_served for place in group.places]
    if group.has_folders:
        is_folder = kind == AddressKind.FOLDER
        ways.append(is_folder & _below(mirrors.c.name_key, owner) if owner else is_folder)
    return ways


def _below(column: ColumnElement[str], path: str) -> ColumnElement[bool]:
    return has_prefix(column, f"{path}/")


def _has_alias(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return mirrors.c.id.in_(select(aliases.c.mirror_id).where(condition))


def _spellings(word: str) -> Iterable[str]:
    """The word itself, and, if it is a pasted address, its forms in a name or `Address.place`."""
    before_colon, colon, _ = word.partition(":")
    if "://" in word or (colon and "@" in before_colon):  # a URL, or git@HOST:PATH
        address = split_address(word)
        # The path alone is the name in this site's own addresses.
        path = address.place.partition("/")[2]
        is_whole = path and word == word.strip("^$")
        return [word, address.place.removeprefix("www.") or word, f"^{path}$" if is_whole else word]
    plain = fold(unquote(word)).replace(".git/", ".git").replace(".git$", "$").removesuffix(".git")
    return dict.fromkeys([word, plain if plain.strip("/") else word])


def _has(word: str) -> ColumnElement[bool]:
    # One pattern for all the texts where it can be: SQLite takes only 999 parameters.
    is_anchored = word.startswith("^") or word.endswith("$")
    columns = _TEXTS if is_anchored else (_ALL_TEXT,)
    in_texts = (like(column, word) for column in columns)
    return or_(*in_texts, _has_alias(like(aliases.c.key, word)))
