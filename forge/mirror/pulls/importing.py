"""One import of a mirror's pull requests. Each step is saved, so the next import can continue."""

import time
from contextlib import closing, suppress
from dataclasses import replace

from msgspec import json

from forge.base.errors import SyncError
from forge.base.text import fold
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.db.pulls.states import ImportOutcome
from forge.git.repository import open_repository
from forge.mirror import logins
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.mirror.pulls import rechecks
from forge.mirror.pulls.bookmark import Bookmark
from forge.mirror.pulls.listing import Lister
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind, PullsState, Snapshot, State
from forge.store.folder import Store
from forge.upstreams.api import Api
from forge.upstreams.budget import Budget
from forge.upstreams.client import Client
from forge.upstreams.errors import HeldBackError, RateLimitedError, RefusedError
from forge.upstreams.github.reader import GitHub
from forge.upstreams.gitlab.reader import GitLab
from forge.upstreams.host import GoneError, Host
from forge.upstreams.revalidator import Revalidator

RUN_SECONDS = 600  # then other mirrors get their turn
AUDITED_AT_ONCE = 50
MOST_FAILURES_IN_A_ROW = 3


class _OutOfTimeError(Exception):
    pass


def import_locked(store: Store, mirror: Mirror, report: Report) -> PullsState:
    """The caller holds the import's lock, not the mirror's: a sync may run meanwhile."""
    try:
        outcome = _run(store, mirror, report)
    except Exception as error:
        outcome = ImportOutcome(failure=as_sync_error(error))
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
        self.put_off: set[int] = set()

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
        if self.failure:
            outcome.failure, outcome.completed_at = self.failure, None
        sent = self.client.budget.requests_sent
        outcome.has_asked = sent > 0
        if outcome.paused_until or outcome.again_at:
            outcome.had_turn &= sent > 1  # the first page alone is no turn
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
        self._read_unread()
        if short_until:
            outcome.again_at, outcome.had_turn = short_until, False
        else:
            with budget.routine():
                self._look_for_quiet_changes()
            self._read_unread()
        budget.note_progress()
        outcome.completed_at = self.started

    def _step(self, text: str) -> None:
        if time.time() > self.started + RUN_SECONDS:
            raise _OutOfTimeError
        self.report(Progress(text, on_upstream=False))

    def _read_unread(self) -> None:
        """A pull request that the API cannot give is put off, so that the others go on."""
        failures = 0
        while failures < MOST_FAILURES_IN_A_ROW:
            with self.store.db.reading() as connection:
                number = pull_imports.next_unread(connection, self.mirror.id, self.started)
            if number is None or number in self.put_off:
                return
            self._step(f"Reading pull request {number}")
            try:
                self._read_or_withdraw(number)
                failures = 0
            except RefusedError as error:
                self.failure, failures = error, failures + 1
                self.put_off.add(number)
                with self.store.db.writing() as connection:
                    pull_imports.mark_unread(connection, self.mirror.id, [number], self.started)

    def _read_or_withdraw(self, number: int) -> None:
        try:
            self._read(number)
        except GoneError as gone:
            if number in self.lister.just_listed:
                raise gone.refusal from None
            self._withdraw(number)

    def _read(self, number: int) -> None:
        mirror_id = self.mirror.id
        with self.store.db.reading() as connection:
            saved = pull_imports.responses_of(connection, mirror_id, number)
            listed = pulls.details_of(connection, mirror_id, [number]).get(number)
        source = Revalidator.resume(self.client, saved)
        snapshot = self.host.read(number, source, listed)
        self.client.budget.note_progress()
        responses = source.save() if snapshot.details.state is State.OPEN else None
        with self.store.db.writing() as connection:
            snapshot = _with_earlier(connection, mirror_id, snapshot)
            order = rechecks.audit_order(snapshot)
            if pull_imports.store_read(connection, mirror_id, snapshot, responses, order):
                pull_states.recount(connection, mirror_id)
            else:
                pull_states.count_unread(connection, mirror_id)

    def _withdraw(self, number: int) -> None:
        # A repository that has just vanished or turned private answers 404 for everything. Then
        # this raises, and nothing is erased.
        self.lister.ask_for_first_page()
        with self.store.db.writing() as connection:
            pull = pulls.by_number(connection, self.mirror.id, [number]).get(number)
            from_git = None
            if pull and pull.head:
                with open_repository(self.store.repository(self.mirror.id)) as repository:
                    from_git = pull.head, repository.commit(pull.head.commit_id)
            pull_imports.withdraw(connection, self.mirror.id, number, from_git)
            pull_states.recount(connection, self.mirror.id)

    def _look_for_quiet_changes(self) -> None:
        """An edit, a deletion, a resolved thread or a finished check may not move the list."""
        self._step("Looking for edits and deletions")
        mirror_id, feeds = self.mirror.id, dict(self.bookmark.feeds)
        touches = list(self.host.touched(feeds, self.bookmark.began_at or 0))
        with self.store.db.writing() as connection:
            pull_imports.mark_unread(
                connection, mirror_id, rechecks.affected(connection, mirror_id, touches)
            )
            self.bookmark.feeds = feeds
            self.lister.save(connection)
            candidates = pull_imports.next_audited(connection, mirror_id, AUDITED_AT_ONCE)
        changed = self.host.audit(candidates) if candidates else {}
        with self.store.db.writing() as connection:
            pull_imports.mark_unread(connection, mirror_id, [n for n in changed if changed[n]])
            for snapshot in candidates:
                if (number := snapshot.details.number) in changed:
                    order = rechecks.audit_order(snapshot)
                    pull_imports.set_audit_turn(connection, mirror_id, number, order)
            self.lister.save(connection)


def _with_earlier(connection: Connection, mirror_id: int, snapshot: Snapshot) -> Snapshot:
    """Keeps what this snapshot could not see: labels' colours, and comments that need a token."""
    details, conversation, mark = snapshot
    for listed in pulls.details_of(connection, mirror_id, [details.number]).values():
        known = {fold(label.name): label for label in listed.labels}
        labels = (
            each if each.color else known.get(fold(each.name), each) for each in details.labels
        )
        details = replace(details, labels=tuple(labels))
    if conversation.needs_token:
        earlier = pulls.conversation_of(connection, mirror_id, details.number)
        conversation = replace(
            earlier or conversation, checks=conversation.checks, needs_token=True
        )
    return Snapshot(details, conversation, mark)
