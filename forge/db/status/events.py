"""What is running, and what upstreams have changed after publishing it."""

from sqlalchemy import Connection, exists, false, literal, null, select, true, union_all

from forge.db.demand.tables import demands
from forge.db.lfs.tables import lfs_jobs
from forge.db.owners.tables import owners
from forge.db.pulls.tables import pull_states
from forge.db.releases.tables import asset_fetches, assets, release_states
from forge.db.status.lists import AnyRow, Listing, Window, is_shown, of_mirror
from forge.db.submodules.tables import submodule_states
from forge.db.tables import IS_LOST_TAG, bitmap_states, mirrors, ref_changes
from forge.records.demands import without_hash
from forge.records.pages import Page
from forge.records.refs import TAGS, Action
from forge.records.status import AssetChange, TagChange, Work

_WORK = {
    "pulls": pull_states,
    "releases": release_states,
    "asset": asset_fetches,
    "submodules": submodule_states,
    "lfs": lfs_jobs,
    "bitmaps": bitmap_states,
}
_RUNNING = union_all(
    select(mirrors.c.name, literal("sync"), ~mirrors.c.pending, mirrors.c.last_attempt_at).where(
        mirrors.c.is_running == true()
    ),
    select(owners.c.url, literal("owner"), false(), null()).where(owners.c.is_running == true()),
    select(demands.c.key, literal("demand"), false(), demands.c.wished_at).where(
        demands.c.is_running == true()
    ),
    *(
        select(of_mirror(table.c.mirror_id), literal(kind), is_shown(table.c.mirror_id), null())
        .select_from(table)
        .where(table.c.is_running == true())
        for kind, table in _WORK.items()
    ),
)

_CHANGE = ref_changes.c
_TAGS = (
    select(of_mirror(_CHANGE.mirror_id), of_mirror(_CHANGE.mirror_id, "freeze_tags"))
    .add_columns(*_CHANGE["ref", "at", "action", "frozen", "commit_id", "new_commit_id"])
    .where(~_CHANGE.excluded, is_shown(_CHANGE.mirror_id))
    .order_by(_CHANGE.sync_id.desc(), _CHANGE.ref)
)

_ASSET, _LATER = assets.c, assets.alias("later").c
_IS_REPLACED = exists().where(
    *(_LATER[name] == _ASSET[name] for name in ("mirror_id", "tag", "name")),
    _LATER.gone_at.is_(None),
)
_ASSETS = (
    select(of_mirror(_ASSET.mirror_id), *_ASSET["tag", "name", "gone_at"])
    .add_columns(_ASSET.sha256.is_not(None), _IS_REPLACED)
    .where(_ASSET.gone_at.is_not(None), is_shown(_ASSET.mirror_id))
    .order_by(*(column.desc() for column in _ASSET["gone_at", "mirror_id", "id"]))
)


def running(connection: Connection, window: Window) -> Page[Work]:
    """There are never more rows than jobs can run at once, so all are read."""
    found = map(Work._make, connection.execute(_RUNNING))
    named = (w._replace(name=without_hash(w.name)) if w.kind == "demand" else w for w in found)
    return Page.of(sorted(named, key=lambda work: (work.name, work.kind)), *window)


def _tag_change(row: AnyRow) -> TagChange:
    name, is_frozen_now, ref, at, action, was_frozen, old, new = row
    return TagChange(
        name,
        ref.removeprefix(TAGS),
        at,
        is_deleted=action == Action.DELETED,
        is_reannotated=bool(old) and old == new,
        was_frozen=was_frozen,
        is_frozen_now=is_frozen_now,
        old_commit_id=old,
        new_commit_id=new,
    )


def changed_tags(connection: Connection, window: Window) -> Page[TagChange]:
    query = _TAGS.where(IS_LOST_TAG[connection.dialect.name])
    return Listing(query, _tag_change).page(connection, window)


CHANGED_ASSETS = Listing(_ASSETS, AssetChange._make)
