"""The index behind the tags page."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Connection, Row, select

from forge.base.text import to_bytes
from forge.db.long_names import in_order, rows_named
from forge.db.rows import (
    commit_columns,
    commit_from,
    commit_values,
    delete_all,
    fetch_page,
    insert_all,
)
from forge.db.search import Search
from forge.db.tables import tags
from forge.records.pages import Page
from forge.records.refs import Drift, Tag

_BY_VERSION = (tags.c.version_key, tags.c.name)
_BY_DATE = (tags.c.updated_at, *_BY_VERSION)
SORTS = {
    "name_asc": (tags.c.name,),
    "updated_desc": tuple(column.desc() for column in _BY_DATE),
    "updated_asc": _BY_DATE,
    "version_desc": tuple(column.desc() for column in _BY_VERSION),
    "version_asc": _BY_VERSION,
}

_ROWS = select(
    tags.c.name,
    tags.c.object_id,
    *commit_columns(tags),
    tags.c.message,
    tags.c.updated_at,
    tags.c.moved_at,
    tags.c.drifted_to,
    tags.c.drifted_at,
)
_PRE_RELEASES = ("dev", "snapshot", "alpha", "beta", "pre", "preview", "rc")
# These marks sort in this order, so that 1.0-rc1 < 1.0 < 1.0a < 1.0.1.
_PRE_RELEASE, _END, _WORD, _NUMBER = b"\x01", b"\x02", b"\x03", b"\x04"

_LONGEST_VERSION = 100
# A series such as `curl-`, and then a version.
_FINAL = re.compile(
    r"(?P<series>.*?)v?[0-9]+(?P<minor>[._-][0-9]+)*[a-z]?(?:[._-]?(?:final|release|stable|ga))?"
)
# What would pass for the series of a pre-release, as in `1.0-rc1`, `1a2` or `nightly-2.1`.
_NOT_FINAL = re.compile(
    rf"[0-9]\.[0-9]|[0-9][a-z]$|(?<![a-z])(?:{'|'.join(_PRE_RELEASES)}|nightly)[^a-z]*$"
)


def version_key(name: str) -> bytes:
    """Bytes that sort as versions do: numbers by value, pre-releases before their release."""
    name = re.sub(r"^v(?=[0-9])", "", name.lower())
    name = re.sub(r"(?<=[0-9])(a|b)(?=[0-9])", lambda m: "alpha" if m[1] == "a" else "beta", name)
    key = b""
    for digits, word in re.findall(r"([0-9]+)|([^0-9./_+-]+)", name):
        if digits:
            digits = digits.lstrip("0")
            key += _NUMBER + bytes([min(len(digits), 255)]) + digits.encode()
        elif word in _PRE_RELEASES and key:
            key += _PRE_RELEASE + bytes([_PRE_RELEASES.index(word)])
        else:
            key += _WORD + to_bytes(word)
    return key + _END


def _tag(row: Row[*tuple[Any, ...]]) -> Tag:
    name, object_id, *commit, message, updated_at, moved_at, drifted_to, drifted_at = row
    drift = None if drifted_at is None else Drift(drifted_to, drifted_at)
    return Tag(name, object_id, commit_from(commit), message, updated_at, moved_at, drift)


def resolve(connection: Connection, mirror_id: int, search: Search) -> Search:
    return search.resolved(connection, tags.c.search_author, tags.c.mirror_id == mirror_id)


def page(
    connection: Connection, mirror_id: int, sort: str, search: Search, number: int
) -> Page[Tag]:
    search = resolve(connection, mirror_id, search)
    conditions = search.conditions(tags.c.search_name, tags.c.search_author)
    exact_first = [tags.c.search_name != search.exact] if search.exact else []
    query = _ROWS.where(tags.c.mirror_id == mirror_id, *conditions)
    ordered = query.order_by(*exact_first, *in_order(connection, SORTS[sort]))
    return fetch_page(connection, ordered, _tag, number)


def names(connection: Connection, mirror_id: int, sort: str, search: Search) -> list[str]:
    search = resolve(connection, mirror_id, search)
    conditions = search.conditions(tags.c.search_name, tags.c.search_author)
    query = select(tags.c.name).where(tags.c.mirror_id == mirror_id, *conditions)
    return list(connection.scalars(query.order_by(*in_order(connection, SORTS[sort]))))


def latest_version(connection: Connection, mirror_id: int) -> str | None:
    """A guess at the tag of the latest release: the highest version that is no pre-release.

    Projects rename their series, and tag side products too. So only versions that are spelled
    like the newest one compete, such as `curl-8_5_0` and `curl-8_4_0`.
    """
    query = select(tags.c.name).where(tags.c.mirror_id == mirror_id, tags.c.commit_id.is_not(None))
    newest_first = connection.scalars(query.order_by(*in_order(connection, SORTS["updated_desc"])))
    versions = [(name, series) for name in newest_first if (series := _series(name)) is not None]
    alike = (name for name, series in versions if series == versions[0][1])
    return max(alike, key=version_key, default=None)


def _series(name: str) -> str | None:
    """What comes before the version in a final release's name. None for any other name."""
    match = _FINAL.fullmatch(name.lower()) if len(name) <= _LONGEST_VERSION else None
    if not match or _NOT_FINAL.search(match["series"]):
        return None
    is_numbered_topic = match["series"] not in ("", "r") and not match["minor"]  # `issue-12`
    return None if is_numbered_topic else match["series"]


def by_name(
    connection: Connection, mirror_id: int, names: Collection[str] | None = None
) -> dict[str, Tag]:
    """Those of the named tags that exist, or all tags."""
    if names is None:
        rows = connection.execute(_ROWS.where(tags.c.mirror_id == mirror_id))
        return {row[0]: _tag(row) for row in rows}
    named = rows_named(connection, _ROWS, tags.c.name, mirror_id, names)
    return {row[0]: _tag(row) for row in named}


def replace(
    connection: Connection, mirror_id: int, outdated: Iterable[str], fresh: Iterable[Tag]
) -> None:
    delete_all(connection, tags, mirror_id, "name", outdated)
    insert_all(connection, tags, (_values(mirror_id, tag) for tag in fresh))


def _values(mirror_id: int, tag: Tag) -> dict[str, object]:
    return {
        **commit_values(tag.name, tag.commit),
        "mirror_id": mirror_id,
        "name": tag.name,
        "object_id": tag.object_id,
        "message": tag.message,
        "updated_at": tag.updated_at,
        "moved_at": tag.moved_at,
        "drifted_to": tag.drift.target if tag.drift else None,
        "drifted_at": tag.drift.at if tag.drift else None,
        "version_key": version_key(tag.name),
    }
