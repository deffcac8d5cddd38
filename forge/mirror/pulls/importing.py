"""One import of a mirror's pull requests from its API. Each step is saved, so the next goes on."""

import time
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import json

from forge.base.errors import Cause, SyncError
from forge.base.text import fold, printable
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.git.repository import open_repository
from forge.mirror import logins
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.records.mirrors import Mirror
from forge.records.pulls import MAX_NUMBER, Details, HostKind, PullsState, Snapshot, State
from forge.store.folder import Store
from forge.upstreams.client import Answer, Client, RateLimitedError, RefusedError, Revalidator
from forge.upstreams.github.reader import GitHub
from forge.upstreams.gitlab.reader import GitLab
from forge.upstreams.host import Feed, GoneError, Host, Touch

RUN_SECONDS = 600  # then other mirrors get their turn
AUDITED_AT_ONCE = 50
MOST_FAILURES_IN_A_ROW = 3
FIRST_BLIND_PAUSE = 60
_LATELY_SECONDS = 120
_QUIET_DELAY = 3600


class Gap(NamedTuple):
    """A stretch of the list that is still to be read."""

    page: str
    down_to: int


@dataclass
class Bookmark:
    """Stored as JSON."""

    source: str = ""
    had_token: bool = False
    project_path: str | None = None
    etag: str = ""
    newest: int = -1
    began_at: int | None = None  # by the upstream's clock
    gaps: list[Gap] = field(default_factory=list)
    feeds: dict[str, Feed] = field(default_factory=dict)
    blind_pauses: int = 0


class _OutOfTimeError(Exception):
    pass


def import_locked(store: Store, mirror: Mirror, report: Report) -> PullsState:
    """The caller holds the import's lock, not the mirror's: a sync may run meanwhile."""
    with store.db.reading() as connection:
        request = pull_states.next_import_at(connection, mirror.id)
    outcome: dict[str, int] = {}
    failure = None
    try:
        outcome = _run(store, mirror, report)
    except Exception as error:
        failure = as_sync_error(error)
    with store.db.writing() as connection:
        if not mirrors.names(connection, mirror.id):  # removed meanwhile
            return PullsState()
        noted = (failure.cause, printable(str(failure))) if failure else None
        pull_states.record_import(
            connection, mirror.id, served_request=request, failure=noted, **outcome
        )
        pull_states.count_unread(connection, mirror.id)
        state = pulls.state_of(connection, mirror.id)
    if failure:
        raise failure
    return state


def _run(store: Store, mirror: Mirror, report: Report) -> dict[str, int]:
    api = logins.api_with_token(store, mirror)
    if api is None:
        return {}
    with store.db.writing() as connection:
        bookmark = json.decode(pull_states.bookmark(connection, mirror.id) or "{}", type=Bookmark)
        source = f"{api.root}/{api.project}"
        if bookmark.source != source or (api.token and not bookmark.had_token):
            # Another API may say something else, and a token shows more.
            pull_imports.mark_unread(connection, mirror.id, None)
            bookmark = Bookmark(source, bool(api.token))
            pull_states.set_bookmark(connection, mirror.id, pull_states.as_json(bookmark), True)
    with closing(Client(api, bookmark.project_path, mirror.options.upstream)) as client:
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
        self.host: Host = (GitHub if client.api.kind is HostKind.GITHUB else GitLab)(client)
        self.started = int(time.time())
        self.failure: SyncError | None = None
        self.just_listed: set[int] = set()
        self.put_off: set[int] = set()

    def run(self) -> dict[str, int]:
        try:
            self._list()
            self._read_unread()
            self._look_for_quiet_changes()
            self._read_unread()
        except _OutOfTimeError:
            return {"again_at": int(time.time())}
        except RateLimitedError as limit:
            return {"paused_until": int(time.time()) + (limit.seconds or self._blind_pause()) + 1}
        if self.failure:
            raise self.failure
        return {"completed_at": self.started}

    def _blind_pause(self) -> int:
        """Where the host names no time, GitHub asks for a minute, then ever longer."""
        self.bookmark.blind_pauses += 1
        with self.store.db.writing() as connection:
            self._save(connection)
        return FIRST_BLIND_PAUSE << min(self.bookmark.blind_pauses - 1, 6)

    def _step(self, text: str) -> None:
        if time.time() > self.started + RUN_SECONDS:
            raise _OutOfTimeError
        self.report(Progress(text, on_upstream=False))

    def _save(self, connection: Connection) -> None:
        self.bookmark.project_path = self.client.project_path
        text = pull_states.as_json(self.bookmark)
        pull_states.set_bookmark(connection, self.mirror.id, text, bool(self.bookmark.gaps))

    def _list(self) -> None:
        """An update moves a pull request to the front, so others only repeat, and none is lost."""
        bookmark = self.bookmark
        self._step("Listing pull requests")
        if page := self.client.get_if_changed(self.host.first_page, bookmark.etag):
            bookmark.etag = page.etag
            self._store_page(page, bookmark.newest, is_first=True)
        visited = set()
        while bookmark.gaps:
            self._step("Listing older pull requests")
            gap = bookmark.gaps[0]
            if gap in visited:
                raise SyncError(Cause.OTHER, "the API's pages lead in a circle")
            visited.add(gap)
            page = self.client.get(gap.page)
            del bookmark.gaps[0]
            self._store_page(page, gap.down_to, is_first=False)

    def _store_page(self, page: Answer, down_to: int, *, is_first: bool) -> None:
        listed, next_page = self.host.listed(page)
        listed = [each for each in listed if 0 < each.number <= MAX_NUMBER]
        bookmark, times = self.bookmark, [each.updated_at for each in listed]
        self.just_listed.update(each.number for each in listed)
        if next_page and times and times[0] < times[-1]:  # this host ignores the order asked for
            down_to, bookmark.etag = -1, ""
        with self.store.db.writing() as connection:
            if has_news := pull_imports.store_listed(connection, self.mirror.id, listed):
                pull_states.recount(connection, self.mirror.id)
            # Times are whole seconds, so the last run may not have seen all of its newest second.
            if next_page and times and min(times) + has_news > down_to:
                bookmark.gaps.insert(0, Gap(next_page, down_to))
            if is_first and listed:
                bookmark.newest = max(times)
                bookmark.began_at = bookmark.began_at or bookmark.newest
                home = _project_page(listed[0])
                mirrors.set_host(connection, self.mirror.id, self.client.api.kind, home)
            self._save(connection)

    def _read_unread(self) -> None:
        """One that the API cannot give is put off, so that it does not hold up the others."""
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
            if number in self.just_listed:
                raise gone.refusal from None
            self._withdraw(number)

    def _read(self, number: int) -> None:
        mirror_id = self.mirror.id
        with self.store.db.reading() as connection:
            saved = pull_imports.responses_of(connection, mirror_id, number)
            listed = pulls.details_of(connection, mirror_id, [number]).get(number)
        source = Revalidator.resume(self.client, saved)
        snapshot = self.host.read(number, source, listed)
        self.bookmark.blind_pauses = 0
        responses = source.save() if snapshot.details.state is State.OPEN else None
        with self.store.db.writing() as connection:
            snapshot = _with_earlier(connection, mirror_id, snapshot)
            if pull_imports.store_read(connection, mirror_id, snapshot, responses, _turn(snapshot)):
                pull_states.recount(connection, mirror_id)
            else:
                pull_states.count_unread(connection, mirror_id)

    def _withdraw(self, number: int) -> None:
        # A repository that has just vanished or turned private answers 404 for everything.
        self.client.get_if_changed(self.host.first_page, self.bookmark.etag)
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
                connection, mirror_id, _affected(connection, mirror_id, touches)
            )
            self.bookmark.feeds = feeds
            self._save(connection)
            candidates = pull_imports.next_audited(connection, mirror_id, AUDITED_AT_ONCE)
        changed = self.host.audit(candidates) if candidates else {}
        with self.store.db.writing() as connection:
            pull_imports.mark_unread(connection, mirror_id, [n for n in changed if changed[n]])
            for snapshot in candidates:
                if (number := snapshot.details.number) in changed:
                    pull_imports.set_audit_turn(connection, mirror_id, number, _turn(snapshot))


def _project_page(details: Details) -> str | None:
    for mark in ("/-/merge_requests/", "/merge_requests/", "/pull/"):
        if mark in details.url:
            return details.url.rpartition(mark)[0]
    return None


def _turn(snapshot: Snapshot) -> int:
    """Audits go in the order of these times, in milliseconds, whether they have come or not."""
    now = time.time()
    # GitLab notes only one change a minute in a merge request's own time.
    is_lively = now - snapshot.details.updated_at < _LATELY_SECONDS
    is_lively |= snapshot.conversation.has_running_checks and snapshot.details.state is State.OPEN
    if is_lively or snapshot.details.state is State.OPEN:
        return int(1000 * (now + (0 if is_lively else _QUIET_DELAY)))
    return pull_imports.ENDED_TURNS + int(1000 * now)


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


def _affected(connection: Connection, mirror_id: int, touches: list[Touch]) -> list[int]:
    """The pull requests whose stored comments do not show these touches yet."""
    affected = []
    for number in {touch.number for touch in touches}:
        if conversation := pulls.conversation_of(connection, mirror_id, number):
            in_threads = (each for thread in conversation.threads for each in thread.comments)
            stored = {each.id: each.updated_at for each in (*conversation.comments, *in_threads)}
            own = (touch for touch in touches if touch.number == number)
            if any(stored.get(touch.comment_id) != touch.updated_at for touch in own):
                affected.append(number)
    return affected
