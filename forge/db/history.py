"""What each sync changed, and the old tips that are kept."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, bindparam, case, exists, func, select, update

from forge.db.long_names import among, in_order
from forge.db.rows import (
    batches,
    commit_columns,
    commit_from,
    commit_values,
    delete_all,
    fetch_page,
    has_prefix,
    insert_all,
    insert_numbered,
)
from forge.db.search import Search
from forge.db.tables import branches, kept_tips, ref_changes, syncs, tags
from forge.records.pages import Page
from forge.records.refs import HEADS, LOSSES, TAGS, Action, RefChange, SyncSummary

DELETED_SORTS = {
    "name_asc": (ref_changes.c.ref, ref_changes.c.at.desc()),
    "updated_desc": (ref_changes.c.at.desc(), ref_changes.c.ref.desc()),
    "updated_asc": (ref_changes.c.at, ref_changes.c.ref),
}

_IS_LOSS = ref_changes.c.action.in_(LOSSES)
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
    ~_IS_LOSS | _IS_KEPT | _IS_STILL_TAGGED,  # `RefChange.kept`
    *ref_changes.c["frozen", "excluded", "new_commit_id"],
)
_SYNCS = select(*syncs.c[*SyncSummary._fields])
_DELETED_BRANCHES = _CHANGES.where(
    ref_changes.c.action == Action.DELETED, has_prefix(ref_changes.c.ref, HEADS)
)
_ANY_DELETED = (
    _DELETED_BRANCHES.with_only_columns(ref_changes.c.ref)
    .where(ref_changes.c.mirror_id == bindparam("mirror_id"))
    .limit(1)
)


@dataclass(frozen=True)
class ChangeQuery:
    """An empty field lets everything through."""

    refs: tuple[str, ...] = ()  # full names
    actions: tuple[Action, ...] = ()
    search: Search = field(default_factory=Search)


class Harmless(NamedTuple):
    """Those of a sync's deletions and rewrites in which the upstream took no commit away."""

    excluded: int = 0
    reannotated: int = 0


def _change(row: Row[*tuple[Any, ...]]) -> RefChange:
    ref, action, old_id, new_id, *commit, at, kept, frozen, excluded, new_commit_id = row
    facts = at, kept, frozen, excluded, new_commit_id
    return RefChange(ref, Action(action), old_id, new_id, commit_from(commit), *facts)


def _matching(search: Search) -> list[ColumnElement[bool]]:
    return search.conditions(ref_changes.c.search_name, ref_changes.c.search_author)


def resolve(connection: Connection, mirror_id: int, search: Search) -> Search:
    """Resolves the search's authors, which `find_changes` and `deleted_branches` expect."""
    scope = ref_changes.c.mirror_id == mirror_id
    return search.resolved(connection, ref_changes.c.search_author, scope)


def _with_returns(connection: Connection, mirror_id: int, page: Page[RefChange]) -> Page[RefChange]:
    """Marks the deleted refs that exist again."""
    deleted = [each for each in page.items if each.action is Action.DELETED and not each.frozen]
    present: set[str] = set()
    for prefix, table in ((HEADS, branches), (TAGS, tags)):
        if names := {each.name for each in deleted if each.ref.startswith(prefix)}:
            is_named = table.c.mirror_id == mirror_id, among(connection, table.c.name, names)
            found = connection.scalars(select(table.c.name).where(*is_named))
            present.update(prefix + name for name in found)
    marked = [each._replace(is_back=each in deleted and each.ref in present) for each in page.items]
    return replace(page, items=marked)


def record(
    connection: Connection, mirror_id: int, summary: SyncSummary, changes: Iterable[RefChange]
) -> None:
    values = {name: value for name, value in summary._asdict().items() if name != "id"}
    sync_id = insert_numbered(connection, syncs, {"mirror_id": mirror_id, **values})
    rows = (
        commit_values(change.name, change.commit)
        | {
            "sync_id": sync_id,
            "mirror_id": mirror_id,
            "ref": change.ref,
            "at": change.at,
            "action": change.action,
            "old_id": change.old_id,
            "new_id": change.new_id,
            "frozen": change.frozen,
            "excluded": change.excluded,
            "new_commit_id": change.new_commit_id,
        }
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


def harmless(connection: Connection, sync_ids: Collection[int]) -> dict[int, Harmless]:
    is_same_commit = ref_changes.c.commit_id == ref_changes.c.new_commit_id
    excluded = func.count(case((ref_changes.c.excluded, 1)))
    reannotated = func.count(case((is_same_commit, 1)))
    query = select(ref_changes.c.sync_id, excluded, reannotated).group_by(ref_changes.c.sync_id)
    rows = connection.execute(query.where(ref_changes.c.sync_id.in_(sync_ids), _IS_LOSS))
    return dict.fromkeys(sync_ids, Harmless()) | {each: Harmless(*rest) for each, *rest in rows}


def changes_page(
    connection: Connection, mirror_id: int, sync_id: int, number: int, size: int
) -> Page[RefChange]:
    """One sync's changes: losses, then creations, then branches that advanced."""
    rank = case((_IS_LOSS, 0), (ref_changes.c.action == Action.CREATED, 1), else_=2)
    query = _CHANGES.where(ref_changes.c.sync_id == sync_id).order_by(rank, ref_changes.c.ref)
    page = fetch_page(connection, query, _change, number, size)
    return _with_returns(connection, mirror_id, page)


def find_changes(
    connection: Connection, mirror_id: int, wanted: ChangeQuery, number: int
) -> Page[RefChange]:
    """Across all syncs, newest first."""
    query = _CHANGES.where(ref_changes.c.mirror_id == mirror_id, *_matching(wanted.search))
    if wanted.refs:
        query = query.where(among(connection, ref_changes.c.ref, wanted.refs))
    if wanted.actions:
        query = query.where(ref_changes.c.action.in_(wanted.actions))
    ordered = query.order_by(ref_changes.c.sync_id.desc(), ref_changes.c.ref)
    return _with_returns(connection, mirror_id, fetch_page(connection, ordered, _change, number))


def earlier_tips(connection: Connection, mirror_id: int, ref: str, count: int) -> list[RefChange]:
    """Where a ref of the mirror pointed before it was rewritten or deleted, newest first."""
    is_of_ref = among(connection, ref_changes.c.ref, [ref])
    query = _CHANGES.where(ref_changes.c.mirror_id == mirror_id, is_of_ref, ~ref_changes.c.frozen)
    query = query.where(_IS_LOSS).order_by(ref_changes.c.sync_id.desc())
    return [_change(row) for row in connection.execute(query.limit(count))]


def ever_deleted(connection: Connection, mirror_id: int, refs: Collection[str]) -> set[str]:
    query = select(ref_changes.c.ref).where(
        ref_changes.c.mirror_id == mirror_id,
        among(connection, ref_changes.c.ref, refs),
        ref_changes.c.action == Action.DELETED,
        ~ref_changes.c.frozen,
    )
    return set(connection.scalars(query))


def deleted_branches(
    connection: Connection, mirror_id: int, sort: str, search: Search, number: int
) -> Page[RefChange]:
    query = _DELETED_BRANCHES.where(ref_changes.c.mirror_id == mirror_id, *_matching(search))
    # A branch can be deleted twice in one second.
    order = *in_order(connection, DELETED_SORTS[sort]), ref_changes.c.sync_id.desc()
    page = fetch_page(connection, query.order_by(*order), _change, number)
    return _with_returns(connection, mirror_id, page)


def has_deleted_branches(connection: Connection, mirror_id: int, search: Search) -> bool:
    """The search need not be resolved: that is put off until there is a branch to search."""
    if connection.scalar(_ANY_DELETED, {"mirror_id": mirror_id}) is None:
        return False
    query = _ANY_DELETED.where(*_matching(resolve(connection, mirror_id, search)))
    return connection.scalar(query, {"mirror_id": mirror_id}) is not None


def deleted_refs(connection: Connection, mirror_id: int, prefix: str) -> dict[str, str]:
    """The last tip of each ref under the prefix that was ever deleted."""
    query = select(ref_changes.c.ref, ref_changes.c.old_id).where(
        ref_changes.c.mirror_id == mirror_id,
        ref_changes.c.action == Action.DELETED,
        has_prefix(ref_changes.c.ref, prefix),
        ~ref_changes.c.frozen,
    )
    return dict(connection.execute(query.order_by(ref_changes.c.sync_id)).all())


def described_commits(connection: Connection, mirror_id: int) -> set[str]:
    query = select(*ref_changes.c["commit_id", "new_commit_id"])
    rows = connection.execute(query.where(ref_changes.c.mirror_id == mirror_id))
    return {commit_id for row in rows for commit_id in row if commit_id}


def erase_commits(connection: Connection, mirror_id: int, commit_ids: Iterable[str]) -> None:
    """Leaves the history's lines, but nothing of what those commits said."""
    blank = commit_values("", None)
    del blank["search_name"]
    erase = update(ref_changes).where(ref_changes.c.mirror_id == mirror_id)
    for batch in batches(commit_ids):
        connection.execute(erase.where(ref_changes.c.commit_id.in_(batch)).values(**blank))
        is_target = ref_changes.c.new_commit_id.in_(batch)
        connection.execute(erase.where(is_target).values(new_commit_id=None))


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
