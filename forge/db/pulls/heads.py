"""Writes what git says of pull requests."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, delete, select, update

from forge.base.text import fold
from forge.db.pulls.queries import HEAD_COLUMNS, head_from
from forge.db.pulls.states import as_json
from forge.db.pulls.tables import pulls
from forge.db.rows import insert_all
from forge.records.pulls import Head, Rewrite, State
from forge.records.refs import Commit

_MOST_SEARCHED_CHARS = 600  # every search reads every title
_THIS = pulls.c.mirror_id == bindparam("mirror"), pulls.c.number == bindparam("this")


def summary_values(number: int, title: str, author: str) -> dict[str, object]:
    return {
        "title": title,
        "author": author,
        "search_text": fold(f"#{number} {title}")[:_MOST_SEARCHED_CHARS],
        "search_author": fold(author)[:_MOST_SEARCHED_CHARS],
    }


def described_by(number: int, head: Head, commit: Commit) -> dict[str, object]:
    """The row of a pull request that no API has described."""
    return {
        **summary_values(number, commit.subject, commit.author),
        "state": State.MERGED if head.is_merged else State.UNKNOWN,
        "created_at": commit.authored_at,
        "updated_at": commit.committed_at,
    }


def every(connection: Connection, mirror_id: int) -> dict[int, Head]:
    query = select(pulls.c.number, *HEAD_COLUMNS)
    query = query.where(pulls.c.mirror_id == mirror_id, pulls.c.head_id.is_not(None))
    return {row[0]: head_from(row[1:]) for row in connection.execute(query)}


def refs(connection: Connection, mirror_id: int) -> dict[str, str]:
    query = select(pulls.c.ref, pulls.c.head_id)
    query = query.where(pulls.c.mirror_id == mirror_id, pulls.c.head_id.is_not(None))
    return dict(connection.execute(query).all())


def sought(connection: Connection, mirror_id: int, most: int) -> dict[int, str]:
    """By number, the heads to fetch by id: the API names them, but no ref does."""
    query = select(pulls.c.number, pulls.c.sought_id)
    query = query.where(pulls.c.mirror_id == mirror_id, pulls.c.sought_id > "")
    query = query.where(pulls.c.ref.is_(None))  # with a ref, its head was removed by `forge forget`
    return dict(connection.execute(query.limit(most)).all())


def _update_each(
    connection: Connection, mirror_id: int, values: Mapping[int, Mapping[str, object]]
) -> None:
    if rows := [{"mirror": mirror_id, "this": number, **row} for number, row in values.items()]:
        connection.execute(update(pulls).where(*_THIS), rows)


def stop_seeking(connection: Connection, mirror_id: int, numbers: Collection[int]) -> None:
    _update_each(connection, mirror_id, {number: {"sought_id": None} for number in numbers})


def _head_values(head: Head) -> dict[str, object]:
    values = (*head[:-1], as_json(head.rewrites))
    return {"sought_id": None, **dict(zip(HEAD_COLUMNS.keys(), values, strict=True))}


def write(
    connection: Connection, mirror_id: int, changed: Mapping[int, tuple[Head, Commit]]
) -> None:
    query = select(pulls.c.number, pulls.c.is_imported).where(pulls.c.mirror_id == mirror_id)
    is_imported = dict(connection.execute(query).all()) if changed else {}
    imported, from_git, new_rows = {}, {}, []
    for number, (head, commit) in changed.items():
        if is_imported.get(number):
            imported[number] = _head_values(head)
            continue
        row = _head_values(head) | described_by(number, head, commit)
        if number in is_imported:
            from_git[number] = row
        else:  # `read_at` 0 has the import read it, even if the API's list skipped it
            new_rows.append({"mirror_id": mirror_id, "number": number, "read_at": 0, **row})
    _update_each(connection, mirror_id, imported)
    _update_each(connection, mirror_id, from_git)
    insert_all(connection, pulls, new_rows)


def set_rewrites(
    connection: Connection, mirror_id: int, rewrites: Mapping[int, list[Rewrite]]
) -> None:
    values = {number: {"rewrites": as_json(each)} for number, each in rewrites.items()}
    _update_each(connection, mirror_id, values)


def erase(connection: Connection, mirror_id: int, numbers: Collection[int]) -> None:
    """Erases all that came from these heads' commits. What an API said of them stays."""
    blank = dict.fromkeys(("head_id", "landed_by", "landed_after")) | {"rewrites": "[]"}
    _update_each(connection, mirror_id, dict.fromkeys(numbers, blank))
    headless = pulls.c.mirror_id == mirror_id, pulls.c.head_id.is_(None), ~pulls.c.is_imported
    connection.execute(delete(pulls).where(*headless))
