"""One import of a mirror's releases. Each step is saved, so the next import can continue."""

import time
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from forge.base.errors import Cause, SyncError
from forge.db import mirrors, pins
from forge.db.import_states import ImportOutcome
from forge.db.releases import fetches, imports, queries, states
from forge.mirror import selection
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.mirror.releases import source
from forge.mirror.releases.bookmark import Bookmark
from forge.mirror.releases.listing import Lister
from forge.mirror.releases.pinned import share_files
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind
from forge.records.releases import Asset, ReleasesState
from forge.store.folder import Store
from forge.upstreams.api import Api
from forge.upstreams.budget import Budget
from forge.upstreams.errors import HeldBackError, RateLimitedError, RefusedError
from forge.upstreams.releases import ReleaseReader

RUN_SECONDS = 600  # then other mirrors get their turn
SECONDS_TO_BELIEVE_EMPTY = 86400


class _OutOfTimeError(Exception):
    pass


def import_locked(store: Store, mirror: Mirror, report: Report) -> ReleasesState:
    """The caller holds the import's lock, not the mirror's: a sync may run meanwhile."""
    try:
        apis = source.possible_apis(store, mirror, with_login=True)
        outcome = source.ask_either(apis, partial(_run_at, store, mirror, report))
    except Exception as error:
        outcome = ImportOutcome(failure=as_sync_error(error))
    with store.db.writing() as connection:
        if not (current := mirrors.find(connection, mirror.name)) or current.id != mirror.id:
            return ReleasesState()
        states.record_import(connection, mirror.id, outcome)
        imports.follow_tags(connection, mirror.id)
        share_files(connection, mirror.id, pins.every(connection, mirror.id))
        patterns = current.options.assets
        candidates = queries.assets_not_held(connection, mirror.id) if patterns else []
        wanted = {asset.id for asset in candidates if _matches(asset, patterns)}
        fetches.plan_ahead(connection, mirror.id, wanted, int(time.time()))
        state = states.state_of(connection, mirror.id)
    if outcome.failure:
        raise outcome.failure
    return state


def _matches(asset: Asset, patterns: Collection[str]) -> bool:
    whole = [_with_release(pattern) for pattern in patterns]
    return selection.passes(f"{asset.tag}/{asset.file_name}", whole)


def _with_release(pattern: str) -> str:
    """A pattern with no slash is for the file's name in any release."""
    if "/" in pattern:
        return pattern
    return f"!*/{pattern[1:]}" if pattern.startswith("!") else f"*/{pattern}"


def _run_at(store: Store, mirror: Mirror, report: Report, api: Api) -> ImportOutcome:
    bookmark = source.load_bookmark(store, mirror)
    given = api.url, bool(api.token), mirror.options.tags
    if (bookmark.source, bookmark.has_token, bookmark.tag_filter) != given:
        bookmark = Bookmark(has_token=bool(api.token), tag_filter=mirror.options.tags)
    budget, outcome = Budget(store, api.root, api.token), ImportOutcome()
    started = int(time.time())
    try:
        with source.open_reader(budget, mirror, api, bookmark) as reader:
            _Import(store, mirror, reader, bookmark, report).run()
        outcome.completed_at = started
    except _OutOfTimeError:
        outcome.again_at = int(time.time())
    except HeldBackError as held:
        outcome.again_at = held.until
    except RateLimitedError as limit:
        outcome.paused_until = limit.until
    outcome.has_asked = budget.requests_sent > 0
    return outcome


class _Import:
    def __init__(
        self,
        store: Store,
        mirror: Mirror,
        reader: ReleaseReader,
        bookmark: Bookmark,
        report: Report,
    ) -> None:
        self.store = store
        self.mirror = mirror
        self.reader = reader
        self.api = reader.client.api
        self.budget = reader.client.budget
        self.bookmark = bookmark
        self.report = report
        self.lister = Lister(store, mirror, reader, bookmark)
        self.started = int(time.time())

    def run(self) -> None:
        bookmark = self.bookmark
        self._step("Listing releases")
        is_unchanged_free = self.api.kind is HostKind.GITHUB and self.api.token
        has_news = not bookmark.pages or bookmark.refs_digest != self.mirror.refs_digest
        with self._routine(not (has_news or is_unchanged_free)):
            self.lister.read_first_page()
        bookmark.refs_digest = self.mirror.refs_digest
        try:
            self._read_the_rest()
        finally:
            self._save()
        self.budget.note_progress()

    def _read_the_rest(self) -> None:
        bookmark, has_room = self.bookmark, not self.budget.short_until()
        if has_room:
            self.lister.recheck_older_pages()
        if bookmark.must_ask_latest or (has_room and bookmark.latest_etag):
            self._ask_for_latest()
        with self._routine(bookmark.has_walked):
            self.lister.walk(partial(self._step, "Listing older releases"))
        if bookmark.must_seek_deleted:
            self._seek_deleted()

    def _routine(self, is_routine: bool) -> AbstractContextManager[None]:
        return self.budget.routine() if is_routine else nullcontext()

    def _step(self, text: str) -> None:
        if time.time() > self.started + RUN_SECONDS:
            raise _OutOfTimeError
        self.report(Progress(text, on_upstream=False))

    def _save(self) -> None:
        mirror, project = self.mirror, self.bookmark.project
        with self.store.db.writing() as connection:
            self.lister.save(connection)
            if not mirror.host_kind:
                mirrors.set_host(connection, mirror.id, self.api.kind, project and project.web_url)
            if project and project.id and project.id != mirror.upstream_id:
                mirrors.set_upstream_id(connection, mirror.id, project.id)

    def _ask_for_latest(self) -> None:
        bookmark, dialect = self.bookmark, self.reader.dialect
        try:
            answer = self.reader.client.get_if_changed(dialect.latest_path, bookmark.latest_etag)
        except RefusedError as error:
            if error.status != 404:
                raise
            # GitLab before 15.4 has no such route.
            first = None if dialect.is_latest_chosen else next(iter(bookmark.pages[0].tags), None)
            with self.store.db.writing() as connection:
                imports.set_latest(connection, self.mirror.id, first)
            bookmark.latest_etag = ""
        else:
            if answer and (listed := dialect.listed(answer.data)):
                with self.store.db.writing() as connection:
                    source.store_listed(connection, self.mirror, [listed])
                    imports.set_latest(connection, self.mirror.id, listed.release.tag)
                # Where people choose it, it can change while the first page stays the same.
                bookmark.latest_etag = answer.etag if dialect.is_latest_chosen else ""
        bookmark.must_ask_latest = False

    def _seek_deleted(self) -> None:
        """Pages can shift during a walk, so a release counts as deleted only if the API says so."""
        missing = self._unlisted()
        doubted = self._doubted(missing)
        for tag in sorted(missing - doubted):
            self._step(f"Looking for the release {tag}")
            listed = self.reader.by_tag(tag)
            with self.store.db.writing() as connection:
                if listed:
                    source.store_listed(connection, self.mirror, [listed])
                else:
                    imports.mark_deleted(connection, self.mirror.id, tag, int(time.time()))
        if doubted:
            raise SyncError(
                Cause.MASS_DELETION,
                f"the API lists no releases, so the {len(doubted):,} known ones are left as they "
                "are; they will count as deleted once the list has been empty for a day",
            )
        self.bookmark.must_seek_deleted = False

    def _unlisted(self) -> set[str]:
        pages = self.bookmark.pages
        with self.store.db.reading() as connection:
            standing = imports.standing(connection, self.mirror.id)
        horizon = pages[-1].oldest if self.bookmark.is_cut_short else -1
        expected = (tag for tag, created_at in standing.items() if created_at > horizon)
        followed = {tag for tag in expected if source.is_followed(self.mirror, tag)}
        return followed.difference(*(page.tags for page in pages))

    def _doubted(self, missing: set[str]) -> set[str]:
        """When all releases vanish at once and their tags stay, the host is likelier at fault."""
        bookmark = self.bookmark
        if any(page.tags for page in bookmark.pages):
            bookmark.empty_since = None
            return set()
        bookmark.empty_since = bookmark.empty_since or self.started
        with self.store.db.reading() as connection:
            tagged = set(imports.commits_of(connection, self.mirror.id, missing))
        is_recent = self.started < bookmark.empty_since + SECONDS_TO_BELIEVE_EMPTY
        return tagged if is_recent and len(tagged) > 1 else set()
