"""The tags that syncs have brought, and which earlier tags have been downloaded."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, exists, func, select

from forge.db import mirrors
from forge.db.long_names import in_order
from forge.db.rows import has_prefix
from forge.db.tables import checksums, ref_changes, syncs, tags
from forge.db.tables import mirrors as mirror_rows
from forge.db.tags import SORTS
from forge.records.mirrors import Mirror
from forge.records.refs import TAGS, Action

_IS_NEW_TAG = (ref_changes.c.action == Action.CREATED) & has_prefix(ref_changes.c.ref, TAGS)


def last_sync_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(syncs.c.id))) or 0


def bringing_tags(connection: Connection, ids: range, since: int) -> list[tuple[int, Mirror]]:
    """Of the syncs with those ids, each that brought a tag to a mirror, the latest first."""
    query = select(*syncs.c["id", "mirror_id"]).where(
        syncs.c.id.between(ids.start, ids.stop - 1),
        syncs.c.at >= since,
        ~syncs.c.first,
        exists().where(ref_changes.c.sync_id == syncs.c.id, _IS_NEW_TAG),
    )
    rows = connection.execute(query.order_by(syncs.c.id.desc())).all()
    found = ((sync_id, _mirror(connection, mirror_id)) for sync_id, mirror_id in rows)
    return [(sync_id, mirror) for sync_id, mirror in found if mirror]


def _mirror(connection: Connection, mirror_id: int) -> Mirror | None:
    name = connection.scalar(select(mirror_rows.c.name).where(mirror_rows.c.id == mirror_id))
    return mirrors.find(connection, name) if name else None


def brought_by(connection: Connection, mirror_id: int, sync_id: int, most: int) -> list[str]:
    """The newest of a sync's new tags that still exist and lead to a commit."""
    refs = select(ref_changes.c.ref).where(ref_changes.c.sync_id == sync_id, _IS_NEW_TAG)
    brought = {ref.removeprefix(TAGS) for ref in connection.scalars(refs)}
    query = select(tags.c.name).where(tags.c.mirror_id == mirror_id, tags.c.commit_id.is_not(None))
    newest_first = connection.scalars(query.order_by(*in_order(connection, SORTS["updated_desc"])))
    return [name for name in newest_first if name in brought][:most]


def downloads(connection: Connection, mirror_id: int, since: int, most: int) -> dict[str, str]:
    """By key, the commits of the exact archives of tagged commits, the latest recorded first."""
    query = select(*checksums.c["key", "commit_id"]).where(
        checksums.c.mirror_id == mirror_id,
        checksums.c.first_built_at >= since,
        ~checksums.c.provisional,
        _is_tagged(mirror_id),
    )
    ordered = query.order_by(checksums.c.first_built_at.desc(), checksums.c.key)
    return dict(connection.execute(ordered.limit(most)).all())


def _is_tagged(mirror_id: int) -> ColumnElement[bool]:
    return checksums.c.commit_id.in_(select(tags.c.commit_id).where(tags.c.mirror_id == mirror_id))


def at_commits(
    connection: Connection, mirror_id: int, commit_ids: Collection[str], most: int
) -> list[tuple[str, str, str]]:
    """The name, commit and own object of each tag at one of those commits, the oldest first."""
    query = select(*tags.c["name", "commit_id", "object_id"]).where(
        tags.c.mirror_id == mirror_id, tags.c.commit_id.in_(commit_ids)
    )
    ordered = query.order_by(*in_order(connection, SORTS["updated_asc"]))
    rows = connection.execute(ordered.limit(most))
    return [(name, commit_id, object_id) for name, commit_id, object_id in rows]
