"""What each sync changed, and the old tips that are kept."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Connection, Row, case, exists, select, update

from forge.db.long_names import among, in_order
from forge.db.rows import (
    commit_columns,
    commit_from,
    commit_values,
    delete_all,
    fetch_page,
    insert_all,
    insert_numbered,
)
from forge.db.search import Search
from forge.db.tables import kept_tips, ref_changes, syncs, tags
from forge.records.pages import Page
from forge.records.refs import HEADS, Action, RefChange, SyncSummary

DELETED_SORTS = {
    "name_asc": (ref_changes.c.ref, ref_changes.c.at.desc()),
    "updated_desc": (ref_changes.c.at.desc(), ref_changes.c.ref.desc()),
    "updated_asc": (ref_changes.c.at, ref_changes.c.ref),
}

_IS_KEPT = exists().where(
    kept_tips.c.mirror_id == ref_changes.c.mirror_id, kept_tips.c.object_id == ref_changes.c.old_id
)
_IS_STILL_TAGGED = ref_changes.c.frozen & exists().where(
    tags.c.mirror_id == ref_changes.c.mirror_id, tags.c.object_id == ref_changes.c.old_id
)
_CHANGES = select(
    *ref_changes.c["ref", "action", "old_id", "new_id"],
    *commit_columns(ref_changes),
    ref_changes.c.at,
    ref_changes.c.old_id.is_(None) | _IS_KEPT | _IS_STILL_TAGGED,
    ref_changes.c.frozen,
)
_SYNCS = select(*syncs.c[*SyncSummary._fields])


def _change(row: Row[*tuple[Any, ...]]) -> RefChange:
    ref, action, old_id, new_id, *commit, at, kept, frozen = row
    return RefChange(ref, Action(action), old_id, new_id, commit_from(commit), at, kept, frozen)


def record(
    connection: Connection, mirror_id: int, summary: SyncSummary, changes: Iterable[RefChange]
) -> None:
    values = {name: value for name, value in summary._asdict().items() if name != "id"}
    sync_id = insert_numbered(connection, syncs, {"mirror_id": mirror_id, **values})
    rows = (
        commit_values(change.name, change.commit)
        | {"sync_id": sync_id, "mirror_id": mirror_id, "ref": change.ref, "at": change.at}
        | {"action": change.action, "old_id": change.old_id, "new_id": change.new_id}
        | {"frozen": change.frozen}
        for change in changes
    )
    insert_all(connection, ref_changes, rows)


def syncs_page(connection: Connection, mirror_id: int, number: int) -> Page[SyncSummary]:
    query = _SYNCS.where(syncs.c.mirror_id == mirror_id).order_by(syncs.c.id.desc())
    return fetch_page(connection, query, SyncSummary._make, number)


def has_changed_since_first_sync(connection: Connection, mirror_id: int) -> bool:
    later = select(syncs.c.id).where(syncs.c.mirror_id == mirror_id, ~syncs.c.first)
    return connection.scalar(later.limit(1)) is not None


def find_sync(connection: Connection, mirror_id: int, sync_id: int) -> SyncSummary | None:
    query = _SYNCS.where(syncs.c.mirror_id == mirror_id, syncs.c.id == sync_id)
    row = connection.execute(query).first()
    return SyncSummary._make(row) if row else None


def changes_page(connection: Connection, sync_id: int, number: int, size: int) -> Page[RefChange]:
    """One sync's changes, with losses before creations."""
    order = case((ref_changes.c.action == Action.CREATED, 1), else_=0), ref_changes.c.ref
    query = _CHANGES.where(ref_changes.c.sync_id == sync_id).order_by(*order)
    return fetch_page(connection, query, _change, number, size)


def earlier_tips(connection: Connection, mirror_id: int, ref: str, count: int) -> list[RefChange]:
    """Where a ref of the mirror pointed before it was moved or deleted, newest first."""
    is_of_ref = among(connection, ref_changes.c.ref, [ref])
    query = _CHANGES.where(ref_changes.c.mirror_id == mirror_id, is_of_ref, ~ref_changes.c.frozen)
    query = query.where(ref_changes.c.old_id.is_not(None)).order_by(ref_changes.c.sync_id.desc())
    return [_change(row) for row in connection.execute(query.limit(count))]


def deleted_branches(
    connection: Connection, mirror_id: int, sort: str, search: Search, number: int
) -> Page[RefChange]:
    query = _CHANGES.where(
        ref_changes.c.mirror_id == mirror_id,
        ref_changes.c.action == Action.DELETED,
        ref_changes.c.ref.between(HEADS, HEADS[:-1] + "0"),  # "0" is the byte after "/"
        *search.conditions(ref_changes.c.search_name, ref_changes.c.search_author),
    )
    # A branch can be deleted twice in one second.
    order = *in_order(connection, DELETED_SORTS[sort]), ref_changes.c.sync_id.desc()
    return fetch_page(connection, query.order_by(*order), _change, number)


def deleted_refs(connection: Connection, mirror_id: int, prefix: str) -> dict[str, str]:
    """The last tip of each ref under the prefix that was ever deleted."""
    query = select(ref_changes.c.ref, ref_changes.c.old_id).where(
        ref_changes.c.mirror_id == mirror_id,
        ref_changes.c.action == Action.DELETED,
        ref_changes.c.ref.between(prefix, prefix[:-1] + "0"),
        ~ref_changes.c.frozen,
    )
    return dict(connection.execute(query.order_by(ref_changes.c.sync_id)).all())


def described_commits(connection: Connection, mirror_id: int) -> set[str]:
    query = select(ref_changes.c.commit_id).where(ref_changes.c.mirror_id == mirror_id)
    return set(filter(None, connection.scalars(query)))


def erase_commits(connection: Connection, mirror_id: int, commit_ids: Iterable[str]) -> None:
    """Leaves the history's lines, but nothing of what those commits said."""
    blank = commit_values("", None)
    del blank["search_name"]
    for commit_id in commit_ids:
        conditions = ref_changes.c.mirror_id == mirror_id, ref_changes.c.commit_id == commit_id
        connection.execute(update(ref_changes).where(*conditions).values(**blank))


def kept(connection: Connection, mirror_id: int, before: int | None = None) -> set[str]:
    query = select(kept_tips.c.object_id).where(kept_tips.c.mirror_id == mirror_id)
    if before is not None:
        query = query.where(kept_tips.c.kept_at < before)
    return set(connection.scalars(query))


def is_kept(connection: Connection, mirror_id: int, object_id: str) -> bool:
    conditions = kept_tips.c.mirror_id == mirror_id, kept_tips.c.object_id == object_id
    return connection.scalar(select(kept_tips.c.object_id).where(*conditions)) is not None


def keep(connection: Connection, mirror_id: int, object_ids: Collection[str], now: int) -> None:
    """A tip that is lost a second time starts its retention anew."""
    release(connection, mirror_id, object_ids)
    rows = ({"mirror_id": mirror_id, "object_id": tip, "kept_at": now} for tip in object_ids)
    insert_all(connection, kept_tips, rows)


def release(connection: Connection, mirror_id: int, object_ids: Iterable[str]) -> None:
    delete_all(connection, kept_tips, mirror_id, "object_id", object_ids)
