"""One sync of one mirror. It can be killed at any step; the next run finishes the work."""

import contextlib
import hashlib
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from forge.base.errors import Cause, ForgeError, SyncError
from forge.base.text import printable, to_bytes
from forge.db import mirrors
from forge.db.engine import StorageError
from forge.db.pulls import states as pull_states
from forge.git import maintenance, ref_files
from forge.git.process import Limits
from forge.git.remote import Listing, Remote
from forge.git.repository import open_repository
from forge.mirror import index, logins, schedule, selection
from forge.mirror.forget import expire_tips
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.mirror.pulls import heads as pull_heads
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, SyncSummary
from forge.store.folder import Store

LEAST_FREE_BYTES = 16 * 2**20


def upstream_limits(store: Store, report: Report) -> Limits:
    def relay(chunk: bytes) -> None:
        lines = chunk.decode("utf-8", "replace").splitlines()
        report(Progress(printable(lines[-1].strip()), on_upstream=True))

    return Limits(store.settings.sync_timeout, store.settings.stall_timeout, relay)


def sync_locked(
    store: Store, mirror: Mirror, report: Report, *, allow_deletions: bool = False
) -> SyncSummary:
    """Syncs a mirror whose lock the caller holds, and records the outcome."""
    try:
        return _Run(store, mirror, report, allow_deletions).run()
    except Exception as error:
        failure = as_sync_error(error)
        _record_failure(store, mirror, failure)
        raise failure from None


class _Run:
    def __init__(self, store: Store, mirror: Mirror, report: Report, allow_deletions: bool) -> None:
        self.store = store
        self.mirror = mirror
        self.report = report
        self.allow_deletions = allow_deletions
        self.path = store.repository(mirror.id)
        self.started = int(time.time())

    def run(self) -> SyncSummary:
        with self.store.db.writing() as connection:
            mirrors.record_attempt(connection, self.mirror.id, self.started)
        maintenance.clear_leftovers(self.path)
        ref_files.create_repository(self.path)
        typed = logins.typed_login(self.store, self.mirror.id)
        login = logins.login_for(self.store, self.mirror.options.credential, typed)
        remote = Remote(
            self.mirror.options.upstream, login, upstream_limits(self.store, self.report)
        )

        listing = self._list(remote)
        is_unchanged = self._digest(listing) == self.mirror.refs_digest
        if is_unchanged and not pull_heads.is_seeking(self.store, self.mirror):
            summary = SyncSummary(self.started)
            with self.store.db.writing() as connection:
                schedule.record_success(connection, self.store.settings, self.mirror, self.started)
        else:
            summary = self._follow(remote, listing)
        expire_tips(self.store, self.mirror, self.started)
        schedule.request_import_after_sync(self.store, self.mirror)
        return summary

    def _list(self, remote: Remote) -> Listing:
        self.report(Progress("Listing the upstream's refs", on_upstream=True))
        listing = remote.list_refs(with_pulls=self.mirror.options.pulls)
        wanted = selection.wanted_refs(listing, self.mirror.options)
        heads = selection.under(wanted, HEADS)
        default = selection.default_branch(listing, heads, self.mirror.default_branch)
        return Listing(wanted, default, listing.head_id, listing.pulls)

    def _digest(self, listing: Listing) -> str:
        """Covers the repository's own refs too, so that any damage to them is mended."""
        lines = [f"{target} {ref}" for ref, target in (listing.refs | listing.pulls).items()]
        lines += [listing.head_branch or "", ref_files.fingerprint(self.path)]
        lines += ["pulls"] if self.mirror.options.pulls else []
        return hashlib.sha256(to_bytes("\n".join(lines))).hexdigest()

    def _follow(self, remote: Remote, listing: Listing) -> SyncSummary:
        store, mirror = self.store, self.mirror
        served = index.read_served(store, mirror)
        _start_over_if_damaged(self.path)
        listing = self._fetch(remote, listing, served.refs)
        self.report(Progress("Indexing branches and tags", on_upstream=False))
        update = index.move_repository(
            store, mirror, served, listing.refs, listing.head_branch, self.started
        )
        with store.db.writing() as connection:
            index.write_rows(connection, mirror, served, update)
            schedule.record_success(connection, store.settings, mirror, self.started)
        pulls_error = self._follow_pulls(remote, listing) if mirror.options.pulls else None
        self.report(Progress("Tidying the repository", on_upstream=False))
        maintenance.merge_packs(self.path, Limits(store.settings.sync_timeout))
        with store.db.writing() as connection:
            if pulls_error:  # with no digest, the next sync tries again
                pull_states.record_heads_failure(connection, mirror.id, pulls_error)
            else:
                mirrors.set_refs_digest(connection, mirror.id, self._digest(listing))
        return update.summary

    def _follow_pulls(self, remote: Remote, listing: Listing) -> str | None:
        """Returns its failure, since that leaves the branches as fresh as they are."""
        self.report(Progress("Fetching pull requests", on_upstream=True))
        try:
            pull_heads.follow_heads(
                self.store, self.mirror, remote, listing.pulls, listing.head_branch, self.started
            )
        except Exception as error:
            maintenance.clear_leftovers(self.path)
            return printable(str(as_sync_error(error)))
        return None

    def _fetch(self, remote: Remote, listing: Listing, served: Mapping[str, str]) -> Listing:
        """Fetches by object id, so the refs written are exactly those that were checked."""
        try:
            self._fetch_listed(remote, listing, served)
        except SyncError as error:
            # A push between listing and fetching may have taken a tip away.
            if error.cause != Cause.OTHER or (relisted := self._list(remote)) == listing:
                raise
            self._fetch_listed(remote, relisted, served)
            return relisted
        return listing

    def _fetch_listed(self, remote: Remote, listing: Listing, served: Mapping[str, str]) -> None:
        if not self.allow_deletions:
            selection.refuse_mass_deletion(self.mirror.name, served, listing.refs)
        missing = set(listing.refs.values()) - set(ref_files.read_refs(self.path).values())
        if missing:
            _require_free_space(self.path)
            self.report(Progress("Fetching", on_upstream=True))
            is_filtered = self.mirror.options.branches or self.mirror.options.tags
            if not (is_filtered or maintenance.has_objects(self.path)):
                missing -= remote.seed(self.path)
        if missing:
            remote.fetch(self.path, sorted(missing))


def _start_over_if_damaged(path: Path) -> None:
    """With no refs, git takes no object for granted. The rows bring the refs back."""
    with open_repository(path) as repository:
        if not all(map(repository.has, set(ref_files.read_refs(path).values()))):
            maintenance.drop_commit_graph(path)
            ref_files.write_refs(path, {}, repository.peel)


def _require_free_space(path: Path) -> None:
    if shutil.disk_usage(path).free < LEAST_FREE_BYTES:
        raise SyncError(Cause.DISK_FULL, f"the disk is full: less than 16 MiB is free in {path}")


def _record_failure(store: Store, mirror: Mirror, failure: SyncError) -> None:
    # On a full disk either step may fail too, and the first failure is the one to tell.
    with contextlib.suppress(OSError, ForgeError):
        maintenance.clear_leftovers(store.repository(mirror.id))
    with contextlib.suppress(StorageError), store.db.writing() as connection:
        schedule.record_failure(connection, store.settings, mirror, failure)
