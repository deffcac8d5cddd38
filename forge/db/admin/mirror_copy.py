"""Copies a live database a mirror at a time, each from a snapshot of its own."""

from sqlalchemy import Connection, Select, Table, delete, insert, select, update

from forge.base.text import fold
from forge.db.admin.copy import TABLES, carry_last_ids
from forge.db.tables import aliases, mirrors

_BATCH_ROWS = 500


def _is_of_one_mirror(table: Table) -> bool:
    """Whether the table is copied with each mirror.

    `token_mirrors` is not, although it has a `mirror_id`: it must come from the same snapshot as
    the tokens that it refers to.
    """
    parents = {key.column.table for key in table.foreign_keys} - {table}
    return table is mirrors or ("mirror_id" in table.c and all(map(_is_of_one_mirror, parents)))


_OF_ONE_MIRROR = [table for table in TABLES if _is_of_one_mirror(table)]


def copy_mirror_rows(reader: Connection, writer: Connection, mirror_id: int) -> None:
    _free_names(reader, writer, mirror_id)
    for table in _OF_ONE_MIRROR:
        owner = table.c.id if table is mirrors else table.c.mirror_id
        _copy(reader, writer, table, select(table).where(owner == mirror_id), None)


def _free_names(reader: Connection, writer: Connection, mirror_id: int) -> None:
    """A mirror that was copied earlier may since have passed a name on to this one."""
    own = select(mirrors.c.name_key).where(mirrors.c.id == mirror_id)
    others = select(aliases.c.key).where(aliases.c.mirror_id == mirror_id)
    keys = set(reader.scalars(own.union_all(others)))
    for key in keys:
        writer.execute(delete(aliases).where(aliases.c.key == key))
        earlier = writer.scalar(select(mirrors.c.id).where(mirrors.c.name_key == key))
        if earlier is not None:
            name = reader.scalar(select(mirrors.c.name).where(mirrors.c.id == earlier))
            if not name or writer.scalar(select(1).where(mirrors.c.name_key == fold(name))):
                name = f"{key}~{earlier}"  # it was removed, or its new name is in the way too
            writer.execute(delete(aliases).where(aliases.c.key == fold(name)))
            renamed = update(mirrors).values(name=name, name_key=fold(name))
            writer.execute(renamed.where(mirrors.c.id == earlier))


def copy_site_rows(reader: Connection, writer: Connection) -> None:
    """Copies the tables of the site as a whole, less the rows of mirrors that were not copied."""
    copied = set(writer.scalars(select(mirrors.c.id)))
    for table in TABLES:
        if table not in _OF_ONE_MIRROR:
            _copy(reader, writer, table, select(table), copied if "mirror_id" in table.c else None)
    carry_last_ids(reader, writer)


def _copy(
    reader: Connection,
    writer: Connection,
    table: Table,
    query: Select[*tuple[object, ...]],
    mirror_ids: set[int] | None,
) -> None:
    with reader.execute(query.execution_options(yield_per=_BATCH_ROWS)) as result:
        for batch in result.partitions():
            rows = [r._asdict() for r in batch if mirror_ids is None or r.mirror_id in mirror_ids]
            if rows:
                writer.execute(insert(table), rows)
