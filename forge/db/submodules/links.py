"""Stores each parent's layouts and links."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, replace

from sqlalchemy import ColumnElement, Connection, select, update

from forge.db.rows import batches, delete_all, insert_all
from forge.db.submodules.tables import submodule_layouts, submodule_links
from forge.records.submodule_links import Layout, Link, reached
from forge.records.submodules import GapReason

_LINKS, _LAYOUTS = submodule_links.c, submodule_layouts.c
_LINK_ROWS = select(_LINKS.mirror_id, *_LINKS[*(field.name for field in fields(Link))])


def layouts(connection: Connection, parent_id: int) -> dict[str, Layout]:
    query = select(*_LAYOUTS[*(field.name for field in fields(Layout))])
    rows = connection.execute(query.where(_LAYOUTS.mirror_id == parent_id))
    return {row.key: Layout(*row) for row in rows}


def save_layouts(connection: Connection, parent_id: int, changed: Collection[Layout]) -> None:
    """A layout that has no commit left is deleted."""
    delete_all(connection, submodule_layouts, parent_id, "key", (each.key for each in changed))
    rows = ({"mirror_id": parent_id, **vars(each)} for each in changed if each.commit_ids)
    insert_all(connection, submodule_layouts, rows)


def where(connection: Connection, *conditions: ColumnElement[bool]) -> list[tuple[int, Link]]:
    """The links that meet the conditions, each with the id of its parent."""
    found = []
    for row in connection.execute(_LINK_ROWS.where(*conditions)):
        values = row._asdict()
        for name in ("objection", "reason"):
            values[name] = GapReason(values[name]) if values[name] else None
        found.append((values.pop("mirror_id"), Link(**values)))
    return found


def of(connection: Connection, parent_id: int) -> dict[str, Link]:
    return {link.key: link for _, link in where(connection, _LINKS.mirror_id == parent_id)}


def into(connection: Connection, holder_id: int) -> list[tuple[int, Link]]:
    return where(connection, _LINKS.holder_id == holder_id)


def add(connection: Connection, parent_id: int, links: Iterable[Link]) -> None:
    """Adds the links that the parent does not have yet."""
    new = {link.key: link for link in links}
    for keys in batches(list(new)):
        query = select(_LINKS.key).where(_LINKS.mirror_id == parent_id, _LINKS.key.in_(keys))
        for key in connection.scalars(query).all():
            del new[key]
    rows = ({"mirror_id": parent_id, **vars(link)} for link in new.values())
    insert_all(connection, submodule_links, rows)


def save(connection: Connection, parent_id: int, link: Link) -> None:
    row = _LINKS.mirror_id == parent_id, _LINKS.key == link.key
    connection.execute(update(submodule_links).where(*row).values(vars(link)))


def retry_now(connection: Connection, parent_id: int) -> None:
    waiting = _LINKS.mirror_id == parent_id, _LINKS.retry_at.is_not(None)
    connection.execute(update(submodule_links).where(*waiting).values(retry_at=0))


def sweep(connection: Connection, parent_id: int) -> None:
    """Deletes the links to which no layout leads, and notes which of the rest are current."""
    every, links = layouts(connection, parent_id).values(), of(connection, parent_id)
    delete_all(connection, submodule_links, parent_id, "key", links.keys() - reached(every, links))
    current = reached((each for each in every if each.is_current), links)
    flipped = [key for key, link in links.items() if link.is_current != (key in current)]
    for keys in batches(flipped):
        changed = update(submodule_links).where(_LINKS.mirror_id == parent_id, _LINKS.key.in_(keys))
        connection.execute(changed.values(is_current=~_LINKS.is_current))


def erase_unless(connection: Connection, parent_id: int, exists: Callable[[str], bool]) -> None:
    """Drops the parent's destroyed commits, and the links that only they led to."""
    shortened = [
        replace(layout, commit_ids=left)
        for layout in layouts(connection, parent_id).values()
        if (left := tuple(filter(exists, layout.commit_ids))) != layout.commit_ids
    ]
    if shortened:
        save_layouts(connection, parent_id, shortened)
        sweep(connection, parent_id)
