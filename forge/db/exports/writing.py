"""Writes an export's items into a mirror's rows, all in the caller's transaction."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, bindparam, delete, exists, func, select, true, update

from forge.db import kept_files, mirrors
from forge.db.exports.kinds import CHECKSUM, FILE, KINDS, NTH, PULL, SYNC
from forge.db.lfs.tables import lfs_fetches, lfs_jobs
from forge.db.pulls import states as pull_states
from forge.db.pulls.tables import pull_refusals, pulls
from forge.db.pulls.tables import pull_states as pull_state_rows
from forge.db.releases import imports as release_imports
from forge.db.releases import states as release_states
from forge.db.releases.tables import asset_fetches, assets, releases
from forge.db.releases.tables import release_states as release_state_rows
from forge.db.rows import insert_all, insert_numbered
from forge.db.submodules import states as submodule_states
from forge.db.tables import checksums, pins
from forge.db.tables import kept_files as file_rows
from forge.records.exports import Item, Row

_OF_FETCHING = (
    pull_state_rows,
    pull_refusals,
    release_state_rows,
    asset_fetches,
    lfs_fetches,
    lfs_jobs,
)


def put(connection: Connection, mirror_id: int, name: str, items: Sequence[Item]) -> None:
    """Each replaces the rows that have its key. A sync is only ever added."""
    kind, owner = KINDS[name], {"mirror_id": mirror_id}
    if name == SYNC:
        plain = ({k: v for k, v in item.row.items() if k != NTH} for item in items)
        links: list[object] = [insert_numbered(connection, kind.table, owner | r) for r in plain]
    else:
        drop(connection, mirror_id, name, [item.row for item in items])
        insert_all(connection, kind.table, (owner | _completed(item) for item in items))
        links = [item.row[kind.link] for item in items]
    for table in kind.parts:
        rows = (
            owner | {kind.link: link} | part
            for item, link in zip(items, links, strict=True)
            for part in item.parts.get(table.name, ())
        )
        insert_all(connection, table, rows)


def _completed(item: Item) -> Row:
    """With the columns that the format leaves out."""
    if item.kind == CHECKSUM:  # a change that the other site has seen is not this one's alarm
        return item.row | {"first_sha256": item.row["sha256"]}
    if item.kind == PULL:
        is_unread = any(each["conversation"] is None for each in item.parts.get("pull_texts", ()))
        return item.row | {"read_at": 0 if is_unread else None}
    if item.kind == FILE:
        return item.row | {"is_held": True}
    return item.row


def drop(connection: Connection, mirror_id: int, name: str, rows: Collection[Row]) -> None:
    if not rows:
        return
    kind = KINDS[name]
    keys = [{f"its_{column}": row[column] for column in kind.key} for row in rows]
    for table in (*kind.parts, kind.table):
        is_keyed = (table.c[column] == bindparam(f"its_{column}") for column in kind.key)
        connection.execute(delete(table).where(table.c.mirror_id == mirror_id, *is_keyed), keys)


def clear_for_takeover(connection: Connection, mirror_id: int) -> None:
    """Ends all fetching, before a mirror's first import from a site.

    Releases go too, since each site numbers its own assets.
    """
    held = select(assets.c.id).where(assets.c.mirror_id == mirror_id, assets.c.sha256.is_not(None))
    kept_files.release(connection, mirror_id, [f"asset:{n}" for n in connection.scalars(held)])
    for table in (*_OF_FETCHING, assets, releases):
        connection.execute(delete(table).where(table.c.mirror_id == mirror_id))
    # The export replaces those that its site has. No other head may stand in the way of a forget.
    connection.execute(update(pulls).where(pulls.c.mirror_id == mirror_id).values(is_dropped=True))
    submodule_states.stop_inheriting(connection, mirror_id, submodule_states.INHERITED)


def file_not_held(connection: Connection, mirror_id: int) -> str | None:
    """A file that a row would serve, but the mirror does not hold. It may be a private mirror's."""
    for table, condition in ((pins, true()), (assets, true()), (checksums, checksums.c.kept)):
        is_held = exists().where(
            file_rows.c.mirror_id == mirror_id,
            file_rows.c.sha256 == table.c.sha256,
            file_rows.c.is_held,
        )
        query = select(table.c.sha256).where(table.c.mirror_id == mirror_id)
        query = query.where(table.c.sha256.is_not(None), condition, ~is_held)
        if sha256 := connection.scalar(query.limit(1)):
            return str(sha256)
    return None


def recount(connection: Connection, mirror_id: int) -> None:
    pull_states.recount(connection, mirror_id)
    release_imports.recount(connection, mirror_id)
    has_pins = exists().where(pins.c.mirror_id == mirror_id)
    mirrors.set_columns(connection, mirror_id, has_pins=has_pins)
    # So that the ids stay unique if the mirror is ever given an upstream again.
    last = connection.scalar(select(func.max(assets.c.id)).where(assets.c.mirror_id == mirror_id))
    taken = release_states.take_asset_ids(connection, mirror_id, 0).stop - 1
    release_states.take_asset_ids(connection, mirror_id, max(0, (last or 0) - taken))
