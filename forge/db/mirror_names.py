"""A mirror's name, the name of its archives, and its upstream's true name."""

from sqlalchemy import ColumnElement, Connection, case, select

from forge.base.text import fold
from forge.db.mirrors import set_columns
from forge.db.rows import has_prefix
from forge.db.tables import mirrors


def nests_with(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    """Whether a folded name equals this one, or nests with it as `a` and `a/b/c` do with `a/b`."""
    key = fold(name)
    segments = key.split("/")
    starts = ["/".join(segments[:length]) for length in range(1, len(segments) + 1)]
    return column.in_(starts) | has_prefix(column, f"{key}/")


def names_above_or_below(connection: Connection, name: str) -> list[str]:
    query = select(mirrors.c.name).where(nests_with(mirrors.c.name_key, name))
    return list(connection.scalars(query))


def set_name(connection: Connection, mirror_id: int, name: str) -> None:
    """The archives keep their name, unless none can have been served yet."""
    is_new = mirrors.c.last_success_at.is_(None)
    set_columns(
        connection,
        mirror_id,
        name=name,
        name_key=fold(name),
        archive_name=case((is_new, name), else_=mirrors.c.archive_name),
        awaits_true_name=False,
    )


def settle_archive_name(connection: Connection, mirror_id: int, name: str) -> None:
    set_columns(connection, mirror_id, archive_name=name, awaits_true_name=False)


def set_true_name(connection: Connection, mirror_id: int, name: str | None) -> None:
    set_columns(connection, mirror_id, true_name=name)


def set_name_check(connection: Connection, mirror_id: int, at: int) -> None:
    set_columns(connection, mirror_id, next_name_check_at=at)
