"""The only two ways in which served commits are destroyed: retention, and `forge forget`."""

from collections.abc import Collection
from itertools import filterfalse

import msgspec

from forge.base import disk
from forge.base.errors import ForgeError, InvalidInputError, NotFoundError
from forge.base.text import printable
from forge.db import checksums, generations, history, pins, served_patches
from forge.db import forgotten as forgotten_ids
from forge.db.demand import demands
from forge.db.engine import Connection
from forge.db.pulls import heads as pull_heads
from forge.db.pulls import states as pull_states
from forge.git import integrity, maintenance, ref_files
from forge.git.process import Limits
from forge.git.repository import Repository, open_repository
from forge.mirror import refset
from forge.mirror.belongings import BELONGINGS
from forge.mirror.joined_archives import erase_from_parents
from forge.mirror.lfs import index as lfs_index
from forge.mirror.loose_commits import keep_as_tips, needed_beyond
from forge.mirror.releases.forgetting import ForgottenReleases, choose_releases, erase_releases
from forge.mirror.releases.pinned import note_lifted
from forge.mirror.submodules import timetable as submodule_work
from forge.records.mirrors import Mirror
from forge.records.refs import TAGS
from forge.store import misses, sizes
from forge.store.folder import Store

_LONGEST_SLACK = 86400


class Forgotten(msgspec.Struct):
    object_id: str
    descendants: int
    staying: list[str]  # a commit's parents, or a tag's commit
    unpinned: list[str] = []  # the URLs whose pins have ended
    releases: ForgottenReleases = msgspec.field(default_factory=ForgottenReleases)


class _Plan(msgspec.Struct):
    """Saved before a destruction starts, so that one which is cut off can be finished."""

    tips: set[str]
    forgotten: Forgotten | None  # None if the tips have merely expired
    pinned_but_lost: set[str] = set()  # damage took these commits, and their pins must stay


def expire_tips(store: Store, mirror: Mirror, now: int) -> None:
    """Applies `keep_tips`. The caller holds the lock, and the rows are up to date."""
    retention = store.settings.keep_tips
    if retention is None:
        return
    # Dropping objects rewrites the whole repository, so tips expire in batches.
    slack = min(retention // 10, _LONGEST_SLACK)
    with store.db.reading() as connection:
        if not history.kept(connection, mirror.id, before=now - retention - slack):
            return
        expired = history.kept(connection, mirror.id, before=now - retention)
    served = refset.read_served(store, mirror.id)
    staying = set(served.all_refs.values()) | (served.kept - expired)
    _refuse_if_damaged(store, mirror, staying)
    if needed := needed_beyond(store, mirror, staying):
        keep_as_tips(store, mirror, needed)
    if expired - needed:
        _destroy(store, mirror, _Plan(expired - needed, None))


def forget(store: Store, mirror: Mirror, typed_id: str, now: int) -> Forgotten:
    """Destroys a kept tag object, or a commit and its descendants. The caller holds the lock."""
    path, typed_id = store.repository(mirror.id), typed_id.strip().lower()
    maintenance.clear_leftovers(path)
    earlier = finish_if_cut_off(store, mirror)
    if earlier and typed_id and earlier.object_id.startswith(typed_id):
        return earlier
    served = refset.read_served(store, mirror.id)
    # After a sync that died, the repository has tips that the rows lack. This makes them known.
    keep_as_tips(store, mirror, needed_beyond(store, mirror, served.tips))
    served = refset.read_served(store, mirror.id)
    with open_repository(path) as repository:
        commit_id = repository.find_commit(typed_id)
        if commit_id is None:
            raise NotFoundError("commit", typed_id)
        tips = {tip: repository.peel(tip) for tip in served.tips}
        commits = set(filter(repository.is_commit, tips.values()))
        with store.db.reading() as connection:
            pinned = pins.commit_ids(connection, mirror.id)
        pinned_but_lost = set(filterfalse(repository.has, pinned))

    # Each doomed object, with those behind it, which were served too and so stay. The typed id
    # names either a tag object, which goes alone, or a commit, which takes its descendants.
    doomed = {tip: [commit_id] for tip in tips if tip != commit_id and tip.startswith(typed_id)}
    target = next(iter(doomed), commit_id)
    if not doomed:
        doomed = maintenance.descendants(
            path, commit_id, commits, Limits(store.settings.sync_timeout)
        )
    released = {tip for tip, commit in tips.items() if tip in doomed or commit in doomed}
    _refuse_if_current([ref for ref, tip in served.refs.items() if tip in released], mirror)
    _refuse_if_followed(store, mirror, released)
    behind = {parent for parents in doomed.values() for parent in parents} - doomed.keys()
    broken = _refuse_if_damaged(store, mirror, served.tips - released, also_check=behind)
    with store.db.writing() as connection:
        history.keep(connection, mirror.id, behind - served.kept - broken, now)
        forgotten_ids.add(connection, mirror.id, doomed)
        misses.erase_commits(connection, doomed)
        demands.erase_of(connection, mirror.id)  # one may name such a commit
        releases = choose_releases(connection, mirror.id, doomed)
    forgotten = Forgotten(target, len(doomed) - 1, doomed[target], releases=releases)
    _destroy(store, mirror, _Plan(released, forgotten, pinned_but_lost))
    return forgotten


def is_cut_off(store: Store, mirror: Mirror) -> bool:
    return store.destruction_plan(mirror.id).exists()


def finish_if_cut_off(store: Store, mirror: Mirror) -> Forgotten | None:
    """Works from the saved plan, since a commit whose objects are gone cannot be named again."""
    if not is_cut_off(store, mirror):
        return None
    plan = msgspec.json.decode(store.destruction_plan(mirror.id).read_bytes(), type=_Plan)
    _destroy(store, mirror, plan)
    return plan.forgotten


def _refuse_if_damaged(
    store: Store, mirror: Mirror, staying: set[str], also_check: Collection[str] = ()
) -> set[str]:
    """Git cannot rewrite a repository around a missing object. Returns the other broken tips."""
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    with open_repository(path) as repository:  # a tip that is missing itself has no ref
        present = set(filter(repository.has, {*staying, *also_check}))
    broken = integrity.broken_tips(path, present, limits)
    if broken & staying:
        raise ForgeError(
            f"nothing was destroyed, because objects behind {min(broken & staying)} are missing; "
            f"run `forge doctor --repair {mirror.name}` first, and follow its advice"
        )
    return broken


def _refuse_if_followed(store: Store, mirror: Mirror, released: set[str]) -> None:
    with store.db.reading() as connection:
        heads = pull_heads.every(connection, mirror.id) if mirror.options.pulls else {}
    for head in heads.values():
        if head.commit_id in released and not head.is_dropped:
            raise InvalidInputError(
                f"it is still part of {head.ref}, which the next sync would fetch again; "
                f"have it removed upstream and sync, or run `forge edit {mirror.name} --no-pulls`"
            )


def _refuse_if_current(holders: list[str], mirror: Mirror) -> None:
    if not holders:
        return
    shown = printable(", ".join(sorted(holders)[:5])) + (" and more" if len(holders) > 5 else "")
    way_out = "remove it upstream or filter those refs out"
    if mirror.options.freeze_tags and any(ref.startswith(TAGS) for ref in holders):
        way_out = (
            f"tags are frozen, so filter them out with `forge edit {mirror.name} --tags '!TAG'`, "
            f"or remove it upstream and run `forge edit {mirror.name} --no-freeze-tags`"
        )
    raise InvalidInputError(
        f"it is still part of {shown}; {way_out}, run `forge sync {mirror.name}`, and try again"
    )


def _destroy(store: Store, mirror: Mirror, plan: _Plan) -> None:
    path, served = store.repository(mirror.id), refset.read_served(store, mirror.id)
    disk.replace_file(store.destruction_plan(mirror.id), msgspec.json.encode(plan))
    doomed_heads = plan.tips if plan.forgotten else set()
    pulls = {ref: tip for ref, tip in served.pull_refs.items() if tip not in doomed_heads}
    default_branch = ref_files.read_head(path)  # a sync may have changed it since `mirror` was read
    refset.publish(
        store, mirror.id, served, served.refs | pulls, default_branch, released=plan.tips
    )
    maintenance.drop_unreachable(path, Limits(store.settings.sync_timeout))
    if plan.forgotten:
        plan.forgotten.unpinned = _end_pins(store, mirror, plan.pinned_but_lost)
        with store.db.writing() as connection:
            erase_releases(connection, mirror.id, plan.forgotten.releases)
        erase_from_parents(store, mirror)
    erase_traces(store, mirror, plan.tips)
    sizes.record(store, mirror.id)
    store.destruction_plan(mirror.id).unlink()


def _end_pins(store: Store, mirror: Mirror, spared_commits: set[str]) -> list[str]:
    with open_repository(store.repository(mirror.id)) as repository, store.db.writing() as rows:
        ended = [
            pin
            for pin in pins.every(rows, mirror.id)
            if not all(map(repository.has, set(pin.commit_ids) - spared_commits))
        ]
        pins.lift(rows, mirror.id, ended)
        note_lifted(rows, mirror.id, ended)
    return [pin.url for pin in ended]


def erase_traces(store: Store, mirror: Mirror, released: set[str]) -> None:
    """Removes every row and file that was made from commits which the repository no longer has."""
    with open_repository(store.repository(mirror.id)) as repository:

        def gone(object_ids: set[str]) -> set[str]:
            return set(filterfalse(repository.has, object_ids))

        with store.db.writing() as connection:
            lost_tips = gone(history.kept(connection, mirror.id))
            history.release(connection, mirror.id, released | lost_tips)
            described = history.described_commits(connection, mirror.id)
            history.erase_commits(connection, mirror.id, gone(described))
            recorded = checksums.recorded_commits(connection, mirror.id)
            checksums.erase(connection, mirror.id, gone(recorded))
            served_patches.erase_unless(connection, mirror.id, repository.has)
            _erase_from_heads(connection, mirror, repository)
            lfs_index.erase_unless(connection, mirror.id, repository.has)
            submodule_work.note_destruction(connection, mirror, repository.has)
            generations.advance(connection, mirror.id)
        # After the rows: a build that ends later finds the new generation, and publishes nothing.
        for kind in BELONGINGS:
            kind.forget(store, mirror.id, repository.has)
    store.db.empty_write_ahead_log()


def _erase_from_heads(connection: Connection, mirror: Mirror, repository: Repository) -> None:
    heads, shortened = pull_heads.every(connection, mirror.id), {}
    for number, head in heads.items():
        left = [r for r in head.rewrites if repository.has(r.old_id) and repository.has(r.new_id)]
        if len(left) < len(head.rewrites):
            shortened[number] = left
    pull_heads.set_rewrites(connection, mirror.id, shortened)
    if lost := [number for number, head in heads.items() if not repository.has(head.commit_id)]:
        pull_heads.erase(connection, mirror.id, lost)
        pull_states.recount(connection, mirror.id)
