"""One sync of one mirror. It can be killed at any step; the next run finishes the work."""

import contextlib
import hashlib
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from forge.base.errors import Cause, ForgeError, SyncError
from forge.base.text import printable, to_bytes
from forge.db import mirrors
from forge.db.engine import StorageError
from forge.db.pulls import states as pull_states
from forge.git import integrity, maintenance, ref_files, shallow
from forge.git.process import Limits
from forge.git.remote import Listing, Remote
from forge.mirror import (
    bitmaps,
    fetching,
    forget,
    imported,
    index,
    logins,
    refset,
    repair,
    schedule,
    selection,
)
from forge.mirror.demand.invitations import invite_submodules
from forge.mirror.demand.room import size_check
from forge.mirror.disk_room import LEAST_FREE_BYTES, with_room
from forge.mirror.freezing import FrozenTags
from forge.mirror.lfs import index as lfs_index
from forge.mirror.lfs.timetable import request_fetch
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.mirror.pulls import heads as pull_heads
from forge.mirror.refset import Served
from forge.mirror.submodules import timetable as submodule_work
from forge.mirror.true_name import Inquiry
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, SyncSummary
from forge.store import sizes
from forge.store.folder import Store
from forge.upstreams.api import find_api

_NO_REPAIR = (
    "an imported mirror has no upstream to repair it from; "
    "restore a backup, or remove it and import a full export"
)


def upstream_limits(store: Store, report: Report, mirror: Mirror | None = None) -> Limits:
    """With a mirror, they include any limit on its size."""

    def relay(chunk: bytes) -> None:
        lines = chunk.decode("utf-8", "replace").splitlines()
        report(Progress(printable(lines[-1].strip()), on_upstream=True))

    check = size_check(store, mirror) if mirror else None
    return Limits(store.settings.sync_timeout, store.settings.stall_timeout, relay, check=check)


def sync_locked(
    store: Store,
    mirror: Mirror,
    report: Report,
    *,
    allow_deletions: bool = False,
    with_repair: bool = False,
) -> SyncSummary:
    """Syncs a mirror whose lock the caller holds, and records the outcome."""
    run = partial(_sync, store, mirror, report, allow_deletions, with_repair)
    try:
        return with_room(store, run)
    except Exception as error:
        failure = as_sync_error(error)
        _record_failure(store, mirror, failure)
        raise failure from None


def _sync(
    store: Store, mirror: Mirror, report: Report, allow_deletions: bool, with_repair: bool
) -> SyncSummary:
    started, path = int(time.time()), store.repository(mirror.id)
    if mirror.is_imported:
        if with_repair:
            raise SyncError(Cause.OTHER, _NO_REPAIR)
        imported.settle(store, mirror)
        return SyncSummary(started)
    with store.db.writing() as connection:
        mirrors.record_attempt(connection, mirror.id, started)
    maintenance.clear_leftovers(path)
    ref_files.create_repository(path)
    lfs_index.catch_up(store, mirror)
    login = logins.upstream_login(store, mirror)
    remote = Remote(mirror.options.upstream, login, upstream_limits(store, report, mirror))
    summary = _Run(store, mirror, remote, report, started, allow_deletions, with_repair).run()
    forget.finish_if_cut_off(store, mirror)
    forget.expire_tips(store, mirror, started)
    schedule.request_import_after_sync(store, mirror)
    bitmaps.request_if_wanted(store, mirror)
    if mirror.options.lfs:
        with store.db.writing() as connection:
            request_fetch(connection, mirror.id)
    return summary


@dataclass(frozen=True)
class _Run:
    store: Store
    mirror: Mirror
    remote: Remote
    report: Report
    started: int
    allow_deletions: bool
    with_repair: bool

    @property
    def path(self) -> Path:
        return self.store.repository(self.mirror.id)

    @property
    def _limits(self) -> Limits:
        return Limits(self.store.settings.sync_timeout)

    def run(self) -> SyncSummary:
        listing = self._list()
        inquiry = Inquiry(self.store, self.mirror, listing.redirected_to)
        if self._has_work(listing):
            return self._follow(listing, inquiry)
        inquiry.record()
        if self.mirror.repository_bytes is None:  # in a data folder of an older format
            sizes.record(self.store, self.mirror.id)
        with self.store.db.writing() as connection:
            schedule.record_success(connection, self.store.settings, self.mirror, self.started)
        return SyncSummary(self.started)

    def _has_work(self, listing: Listing) -> bool:
        return bool(
            self.with_repair
            or self._digest(listing) != self.mirror.refs_digest
            or shallow.boundary(self.path)
            or integrity.changed_packs(self.path)
            or pull_heads.is_seeking(self.store, self.mirror)
        )

    def _list(self) -> Listing:
        self.report(Progress("Listing the upstream's refs", on_upstream=True))
        listing = self.remote.list_refs(with_pulls=self.mirror.options.pulls)
        wanted = selection.wanted_refs(listing, self.mirror.options)
        heads = selection.under(wanted, HEADS)
        default = selection.default_branch(listing, heads, self.mirror.default_branch)
        return replace(listing, refs=wanted, head_branch=default)

    def _digest(self, listing: Listing) -> str:
        """Covers the repository's own refs too, so that any damage to them is mended."""
        lines = [f"{target} {ref}" for ref, target in (listing.refs | listing.pulls).items()]
        lines += [listing.head_branch or "", ref_files.fingerprint(self.path)]
        options = self.mirror.options
        if options.pulls:  # without an API, the sync has to follow merges itself
            lines += ["pulls" if find_api(options, self.mirror.name) else "heads"]
        if options.freeze_tags:
            lines += ["frozen", *options.tags]
        if options.submodules:
            lines += ["submodules"]
        return hashlib.sha256(to_bytes("\n".join(lines))).hexdigest()

    def _follow(self, listing: Listing, inquiry: Inquiry) -> SyncSummary:
        store, mirror = self.store, self.mirror
        was_shallow = bool(shallow.boundary(self.path))
        served = refset.read_served(store, mirror.id)
        frozen = FrozenTags.among(served, mirror.options)
        if self.with_repair:  # the operator asked for it, whatever the upstream has deleted
            self._repair(listing, frozen)
        self._refuse_mass_deletion(served, listing, frozen)
        if not self.with_repair and repair.looks_damaged(self.path):
            self._repair(listing, frozen)
        listing, refused = self._fetch(listing, served, frozen)
        last_seen = frozen.as_last_seen(served.refs)
        usable = selection.without(listing, refused, last_seen, mirror.default_branch)
        fetched = frozen.to_fetch(usable.refs)
        fetching.complete_history(self.remote, self.path, fetched, self._limits, was_shallow)
        inquiry.record()
        if mirror.is_on_demand:
            invite_submodules(store, mirror, set(fetched.values()) - set(served.refs.values()))

        update = self._move_repository(served, usable, frozen, recount=was_shallow)
        gaps = fetching.describe_gaps(self.path, listing.refs, refused)
        warning = "; ".join(filter(None, (gaps, frozen.warning(usable.refs)))) or None
        with store.db.writing() as connection:
            index.write_rows(connection, mirror, served, update)
            mirrors.set_warning(connection, mirror.id, warning)
            submodule_work.note_new_tips(connection, mirror)
            schedule.record_success(connection, store.settings, mirror, self.started)

        pulls_error = self._follow_pulls(usable) if mirror.options.pulls else None
        self.report(Progress("Tidying the repository", on_upstream=False))
        maintenance.merge_packs(self.path, self._limits)
        size = sizes.measure(store, mirror.id)
        with store.db.writing() as connection:
            mirrors.set_repository_bytes(connection, mirror.id, size)
            if pulls_error:
                pull_states.record_heads_failure(connection, mirror.id, pulls_error)
            elif not gaps:  # with no digest, the next sync tries again
                mirrors.set_refs_digest(connection, mirror.id, self._digest(listing))
        return update.summary

    def _move_repository(
        self, served: Served, listing: Listing, frozen: FrozenTags, *, recount: bool
    ) -> index.Update:
        store, mirror, now = self.store, self.mirror, self.started
        self.report(Progress("Indexing branches and tags", on_upstream=False))
        if recount:  # with no digest every branch is counted again, since its history has grown
            mirror = replace(mirror, refs_digest=None)
        served = frozen.keep_new_targets(store, mirror.id, served, listing.refs, now)
        refs = frozen.to_serve(listing.refs)
        update = index.move_repository(store, mirror, served, refs, listing.head_branch, now)
        return frozen.noted_in(store, mirror.id, update, listing.refs)

    def _repair(self, listing: Listing, frozen: FrozenTags) -> None:
        self.report(Progress("Repairing the repository", on_upstream=True))
        fetch = partial(fetching.fetch_tips, self.remote)
        repair.repair(self.store, self.mirror, set(frozen.to_fetch(listing.refs).values()), fetch)

    def _follow_pulls(self, listing: Listing) -> str | None:
        """Returns a failure instead of raising it, since the branches are up to date by now."""
        self.report(Progress("Fetching pull requests", on_upstream=True))
        try:
            pull_heads.follow_heads(
                self.store,
                self.mirror,
                self.remote,
                listing.pulls,
                listing.head_branch,
                self.started,
            )
            shallow.uncover_history(self.path, self._limits)
        except Exception as error:
            maintenance.clear_leftovers(self.path)
            return printable(str(as_sync_error(error)))
        return None

    def _refuse_mass_deletion(self, served: Served, listing: Listing, frozen: FrozenTags) -> None:
        if not self.allow_deletions:
            at_risk = frozen.deletable(served.refs, listing.refs)
            selection.refuse_mass_deletion(self.mirror.name, at_risk, listing.refs)

    def _fetch(
        self, listing: Listing, served: Served, frozen: FrozenTags
    ) -> tuple[Listing, set[str]]:
        """Returns the listing that was fetched, and those of its tips that the upstream refused.

        A push between listing and fetching may take a tip away, so it lists again after trouble.
        """
        try:
            refused = self._fetch_listed(frozen.to_fetch(listing.refs))
            if not refused or (relisted := self._list()) == listing:
                return listing, refused
        except SyncError as error:
            if error.cause != Cause.OTHER or (relisted := self._list()) == listing:
                raise
        self._refuse_mass_deletion(served, relisted, frozen)
        return relisted, self._fetch_listed(frozen.to_fetch(relisted.refs))

    def _fetch_listed(self, refs: Mapping[str, str]) -> set[str]:
        """Fetches by object id, so the refs written are exactly those that were checked."""
        missing = set(refs.values()) - set(ref_files.read_refs(self.path).values())
        if not missing:
            return set()
        if shutil.disk_usage(self.path).free < LEAST_FREE_BYTES:
            message = f"the disk is full: less than 16 MiB is free in {self.path}"
            raise SyncError(Cause.DISK_FULL, message)
        self.report(Progress("Fetching", on_upstream=True))
        is_filtered = self.mirror.options.branches or self.mirror.options.tags
        if not (is_filtered or maintenance.has_objects(self.path)):
            missing -= self.remote.seed(self.path)
        return fetching.fetch_tips(self.remote, self.path, missing)


def _record_failure(store: Store, mirror: Mirror, failure: SyncError) -> None:
    # On a full disk either step may fail too, and the first failure is the one to tell.
    with contextlib.suppress(OSError, ForgeError):
        maintenance.clear_leftovers(store.repository(mirror.id))
    with contextlib.suppress(StorageError), store.db.writing() as connection:
        schedule.record_failure(connection, store.settings, mirror, failure)
