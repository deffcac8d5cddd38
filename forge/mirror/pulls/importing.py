"""One import of a mirror's pull requests. Each step is saved, so the next import can continue."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from msgspec import json

from forge.base.errors import SyncError
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.import_states import ImportOutcome
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.mirror import logins
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.mirror.pulls import rechecks
from forge.mirror.pulls.bookmark import Bookmark
from forge.mirror.pulls.listing import Lister
from forge.mirror.pulls.merges import follow_merges
from forge.mirror.pulls.reading import Reader
from forge.records.conversations import EDITION, Snapshot
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind, PullsState
from forge.store.folder import Store
from forge.upstreams.api import Api
from forge.upstreams.budget import Budget
from forge.upstreams.client import Client
from forge.upstreams.errors import HeldBackError, RateLimitedError, RefusedError
from forge.upstreams.github.reader import GitHub
from forge.upstreams.gitlab.reader import GitLab
from forge.upstreams.host import Host

RUN_SECONDS = 600  # then other mirrors get their turn
AUDITED_AT_ONCE = 50
MOST_PAGES_SWEPT = 50


class _OutOfTimeError(Exception):
    pass


def import_locked(store: Store, mirror: Mirror, report: Report) -> PullsState:
    """The caller holds the import's lock, not the mirror's: a sync may run meanwhile."""
    try:
        outcome = _run(store, mirror, report)
    except Exception as error:
        outcome = ImportOutcome(failure=as_sync_error(error))
        # The API may be gone for good. Its failure is the one to report, whatever git says.
        with suppress(Exception):
            follow_merges(store, mirror)
    with store.db.writing() as connection:
        if not mirrors.names(connection, mirror.id):  # removed meanwhile
            return PullsState()
        pull_states.record_import(connection, mirror.id, outcome)
        pull_states.count_unread(connection, mirror.id)
        state = pulls.state_of(connection, mirror.id)
    if outcome.failure:
        raise outcome.failure
    return state


def _run(store: Store, mirror: Mirror, report: Report) -> ImportOutcome:
    api = logins.api_with_token(store, mirror) if mirror.options.pulls else None
    if api is None:
        return ImportOutcome()
    other = replace(api, root=api.other_root) if api.other_root else None
    if other and _has_answered(store, mirror, other):
        return _run_at(store, mirror, other, report)
    try:
        return _run_at(store, mirror, api, report)
    except RefusedError:
        if other and not _has_answered(store, mirror, api):
            with suppress(RefusedError):  # the likelier root's refusal is the one to tell
                return _run_at(store, mirror, other, report)
        raise


def _bookmark(connection: Connection, mirror: Mirror) -> Bookmark:
    return json.decode(pull_states.bookmark(connection, mirror.id) or "{}", type=Bookmark)


def _has_answered(store: Store, mirror: Mirror, api: Api) -> bool:
    with store.db.reading() as connection:
        bookmark = _bookmark(connection, mirror)
    return bookmark.source == api.url and bool(bookmark.etag or bookmark.began_at)


def _run_at(store: Store, mirror: Mirror, api: Api, report: Report) -> ImportOutcome:
    with store.db.writing() as connection:
        bookmark = _bookmark(connection, mirror)
        if bookmark.source != api.url or (api.token and not bookmark.had_token):
            # Read everything again: another API may differ, and a token shows more.
            pull_imports.mark_unread(connection, mirror.id, None)
            bookmark = Bookmark(api.url, bool(api.token))
            pull_states.set_bookmark(connection, mirror.id, pull_states.as_json(bookmark), True)
    budget = Budget(store, api.root, api.token)
    with closing(Client(api, budget, mirror.options.upstream.url, bookmark.project_path)) as client:
        return _Import(store, mirror, client, bookmark, report).run()


class _Import:
    def __init__(
        self, store: Store, mirror: Mirror, client: Client, bookmark: Bookmark, report: Report
    ) -> None:
        self.store = store
        self.mirror = mirror
        self.client = client
        self.bookmark = bookmark
        self.report = report
        is_github = client.api.kind is HostKind.GITHUB
        self.host: Host = GitHub(client, bookmark.page_sizes) if is_github else GitLab(client)
        self.lister = Lister(store, mirror, client, self.host, bookmark)
        self.started = int(time.time())
        self.failure: SyncError | None = None
        self.reader = Reader(store, mirror, client, self.host, self.lister, self._step)

    def run(self) -> ImportOutcome:
        outcome = ImportOutcome()
        try:
            self._run_steps(outcome)
        except _OutOfTimeError:
            outcome.again_at = int(time.time())
        except HeldBackError as held:
            outcome.again_at = held.until
        except RateLimitedError as limit:
            outcome.paused_until = limit.until
        if failure := self.reader.failure() or self.failure:
            outcome.failure, outcome.completed_at = failure, None
        sent = self.client.budget.requests_sent
        outcome.has_asked = sent > 0
        if (outcome.paused_until or outcome.again_at) and sent <= 1:
            outcome.had_turn = False  # the first page alone is no turn
        return outcome

    def _run_steps(self, outcome: ImportOutcome) -> None:
        budget = self.client.budget
        self._step("Listing pull requests")
        self.lister.read_first_page()
        # Asked before this mirror's own reading, which would otherwise keep a busy mirror from
        # ever looking for edits.
        short_until = budget.short_until()
        while self.bookmark.gaps:
            self._step("Listing older pull requests")
            self.lister.read_older_page()
        self.reader.read_unread()
        with budget.routine():
            self.reader.retry_failed()
        if short_until:
            outcome.again_at, outcome.had_turn = short_until, False
        else:
            with budget.routine():
                self._look_for_quiet_changes()
            self.reader.read_unread()
        budget.note_progress()
        outcome.completed_at = self.started

    def _step(self, text: str) -> None:
        if time.time() > self.started + RUN_SECONDS:
            raise _OutOfTimeError
        self.report(Progress(text, on_upstream=False))

    def _look_for_quiet_changes(self) -> None:
        """Spends a few requests on changes that leave a pull request's time of update alone."""
        budget = self.client.budget
        spare = self.host.spare_requests - self.reader.retry_refused_parts()
        self._step("Looking for edits and deletions")
        self.bookmark.rechecks += 1
        turn = self.bookmark.rechecks
        with self._despite_a_refusal():
            self._read_feeds()
        # The sweep takes one of the spare requests. If there is only one, it takes it in turns.
        sweeps = self.lister.can_sweep and (spare > 1 or turn % 3 == 0)
        sent = budget.requests_sent
        requests = spare - 1 if sweeps else spare
        if requests > 0:
            with self.store.db.reading() as connection:
                candidates = pull_imports.next_audited(
                    connection,
                    self.mirror.id,
                    AUDITED_AT_ONCE,
                    ended_first=requests == 1 and turn % 2 == 0,
                )
            self._audit(candidates, requests)
        has_room = sweeps and budget.requests_sent - sent < max(spare, 1)
        with self._despite_a_refusal():
            self._sweep(has_room=has_room)
        with self.store.db.reading() as connection:
            due = pull_imports.due_audits(connection, self.mirror.id, self.started, AUDITED_AT_ONCE)
        for snapshot in due:
            self._audit([snapshot], self.host.spare_requests)

    @contextmanager
    def _despite_a_refusal(self) -> Iterator[None]:
        """Reports a refusal at the end of the import, so that the other steps still run."""
        try:
            yield
        except RefusedError as error:
            self.failure = error

    def _read_feeds(self) -> None:
        mirror_id, feeds = self.mirror.id, dict(self.bookmark.feeds)
        touches = list(self.host.touched(feeds, self.bookmark.began_at or 0))
        with self.store.db.writing() as connection:
            affected = rechecks.affected(connection, mirror_id, touches)
            pull_imports.mark_unread(connection, mirror_id, affected)
            self.bookmark.feeds = feeds
            self.lister.save(connection)

    def _audit(self, candidates: list[Snapshot], requests: int) -> None:
        if not candidates:
            return
        checked_at, unread = time.time(), []
        # If the whole audit is refused, the first may be the cause, so it loses its place.
        changed = {candidates[0].details.number: False}
        with self._despite_a_refusal():
            changed = self.host.audit(candidates, requests)
        self.lister.note_names(self.host.names)
        with self.store.db.writing() as connection:
            for snapshot in candidates:
                if (number := snapshot.details.number) in changed:
                    order = rechecks.audit_order(snapshot, checked_at, self.host.blind_seconds)
                    pull_imports.set_audit_turn(connection, self.mirror.id, number, order)
                    if changed[number] or snapshot.conversation.edition < EDITION:
                        unread.append(number)
            pull_imports.mark_unread(connection, self.mirror.id, unread)
            self.lister.save(connection)

    def _sweep(self, *, has_room: bool) -> None:
        for count in range(MOST_PAGES_SWEPT):
            if not (self.lister.is_sweep_urgent or (has_room and not count)):
                return
            self._step("Looking for changes to older pull requests")
            self.lister.sweep_page()
