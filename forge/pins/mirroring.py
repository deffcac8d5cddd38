"""Brings what a pin is made from: its repository, its newest refs, or a commit on no branch."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

from forge.base.errors import ForgeError
from forge.db import mirrors
from forge.git.transport import Login
from forge.jobs.scheduler import Scheduler
from forge.mirror import logins, loose_commits, registry
from forge.mirror.adding import add_under_free_name
from forge.mirror.names import starts_with_a_host
from forge.mirror.progress import Progress, Report
from forge.mirror.registry import Choices
from forge.mirror.sync import upstream_limits
from forge.pins.locating import locate
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import parse_upstream
from forge.upstreams.gitlab.numbers import project_path
from forge.upstreams.links import Link, link_of
from forge.web.operator import LocalSite


def add_mirror_of(
    store: Store, site: LocalSite, link: Link, choices: Choices, report: Report
) -> Mirror | None:
    """None if the repository turns out to have a mirror, as when another run has just added it."""
    if link.number is None:
        return _add(store, site, link, choices, report)
    report(Progress(f"Asking {link.origin} for project {link.number}", on_upstream=True))
    token = logins.login_for(store, choices.api_credential or choices.credential or None, Login())
    path = project_path(store, link.origin, link.number, token.password)
    by_path = link_of(f"{link.origin}/{quote(path)}/-/{link.rest}")
    added = _add(store, site, by_path, choices, report)
    if place := locate(store, site, by_path):
        with store.db.writing() as connection:
            mirrors.set_upstream_id(connection, place.mirror.id, link.number)
    return added


def _add(
    store: Store, site: LocalSite, link: Link, choices: Choices, report: Report
) -> Mirror | None:
    upstream = parse_upstream(link.repository)
    return add_under_free_name(
        store,
        upstream,
        choices,
        report,
        lambda: bool(locate(store, site, link)),
        needs_host=starts_with_a_host(upstream.default_name),
    )


@dataclass
class _Sync:
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_done: bool = False


class Refresher:
    """Syncs a mirror at most once in a run, however many of its URLs need that."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._syncs: dict[int, _Sync] = {}

    def note_fresh(self, mirror: Mirror) -> None:
        self._syncs[mirror.id] = _Sync(is_done=True)

    def refresh(self, mirror: Mirror, link: Link, report: Report) -> None:
        """A failure is not raised, since the upstream may still give the file itself."""
        sync = self._syncs.setdefault(mirror.id, _Sync())
        report(Progress(f"Syncing {mirror.name}", on_upstream=False))
        with sync.lock, suppress(ForgeError):
            if not sync.is_done:
                sync.is_done = True
                [job] = self._scheduler.sync_jobs([mirror], only_due=False, allow_deletions=False)
                job.work(report)
        for commit_id in link.commit_ids:
            with suppress(ForgeError):
                _fetch_commit(self._scheduler.store, mirror, commit_id, report)


def _fetch_commit(store: Store, mirror: Mirror, commit_id: str, report: Report) -> None:
    """Such as a fork's, or one from before a rebase. GitHub and GitLab send these by id."""
    if not loose_commits.present(store, mirror, [commit_id]):
        with registry.holding(store, mirror.name) as mirror:
            report(Progress(f"Fetching {commit_id} of {mirror.name}", on_upstream=True))
            loose_commits.fetch_by_id(store, mirror, [commit_id], upstream_limits(store, report))
