"""Reads a host's list of pull requests, newest update first, back to what is known already.

An update moves a pull request to the front. That may repeat others on a later page, but hides none.
"""

import hashlib
from contextlib import nullcontext

from forge.base.errors import Cause, SyncError
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.pulls import heads as pull_heads
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import states as pull_states
from forge.mirror.pulls.bookmark import Bookmark, Gap, Sweep, SweptPage
from forge.mirror.pulls.entries import store_entries
from forge.records.mirrors import Mirror
from forge.records.pulls import MAX_NUMBER, Details, HostKind
from forge.store.folder import Store
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.gitlab.fields import project_id
from forge.upstreams.host import Host
from forge.upstreams.paging import FULL_PAGE, Page, PageSize

_MOST_PAGES_REMEMBERED = 100


class Lister:
    def __init__(
        self, store: Store, mirror: Mirror, client: Client, host: Host, bookmark: Bookmark
    ) -> None:
        self._store = store
        self._mirror = mirror
        self._client = client
        self._host = host
        self._bookmark = bookmark
        self._page_size = bookmark.page_sizes.setdefault("list", PageSize())
        self._visited: set[Gap] = set()
        self._known_until = bookmark.newest
        self.just_listed: set[int] = set()

    def save(self, connection: Connection) -> None:
        self._bookmark.project_path = self._client.project_path
        text = pull_states.as_json(self._bookmark)
        pull_states.set_bookmark(connection, self._mirror.id, text, bool(self._bookmark.gaps))

    def ask_for_first_page(self) -> tuple[Answer | None, int]:
        """The page, or None if it has not changed, and the size that was asked for."""
        first = Page(self._host.first_page)
        etag = self._bookmark.etag if self._bookmark.sweep else ""
        return self._page_size.read(first, lambda path: self._client.get_if_changed(path, etag))

    def read_first_page(self) -> None:
        """With no sign of a change this is a routine request, which a low budget holds back."""
        bookmark = self._bookmark
        with self._store.db.reading() as connection:
            heads = repr(sorted(pull_heads.refs(connection, self._mirror.id).items()))
            tip = pull_states.compared_with(connection, self._mirror.id)
            is_unfinished = bookmark.gaps or pull_imports.has_unread(connection, self._mirror.id)
        digest = hashlib.sha256(heads.encode()).hexdigest()[:32]
        may_have_merged = self._mirror.open_pull_count and tip != bookmark.default_tip
        has_work = is_unfinished or digest != bookmark.heads or may_have_merged
        is_routine = not (has_work or self._host.is_unchanged_free)
        bookmark.heads, bookmark.default_tip = digest, tip
        try:
            with self._client.budget.routine() if is_routine else nullcontext():
                page, size = self.ask_for_first_page()
        except RefusedError as error:
            if error.status < 500:  # likely to last, so further tries are routine
                self._save_now()
            raise
        if page:
            bookmark.etag = page.etag
            self._store_page(page, size, bookmark.newest, is_first=True)
        else:
            self._save_now()

    def read_older_page(self) -> None:
        gap = self._bookmark.gaps[0]
        if gap in self._visited:
            raise SyncError(Cause.OTHER, "the API's pages lead in a circle")
        self._visited.add(gap)
        page, size = self._page_size.read(gap.page, self._client.get)
        del self._bookmark.gaps[0]
        self._store_page(page, size, gap.down_to, is_first=False)

    def still_lists(self, details: Details) -> bool:
        """Looks for a pull request at the place in the list where its time of update puts it."""
        with self._store.db.reading() as connection:
            ahead = pull_imports.count_updated_after(
                connection, self._mirror.id, details.updated_at
            )
        # Start a page early, since some of those ahead of it may have been deleted too.
        number = ahead // FULL_PAGE
        if number > 1:
            path = Page(self._host.first_page).path_at(FULL_PAGE)
            entries = self._entries_from(Page(f"{path}&page={number}"), details.updated_at)
            if entries and entries[0].updated_at > details.updated_at:
                return any(each.number == details.number for each in entries)
        entries = self._entries_from(Page(self._host.first_page), details.updated_at)
        return any(each.number == details.number for each in entries)

    def _entries_from(self, first: Page, down_to: int) -> list[Details]:
        entries: list[Details] = []
        page: Page | None = first
        visited = set()
        while page and page not in visited:
            visited.add(page)
            answer, size = self._page_size.read(page, self._client.get)
            listed, page = self._entries(answer, size)
            entries += listed
            is_newest_first = listed and listed[0].updated_at >= listed[-1].updated_at
            if is_newest_first and listed[-1].updated_at < down_to:
                break
        return entries

    def _entries(self, answer: Answer, size: int) -> tuple[list[Details], Page | None]:
        everything, path = self._host.listed(answer)
        listed = [each for each in everything if 0 < each.number <= MAX_NUMBER]
        self.just_listed.update(each.number for each in listed)
        return listed, Page(path, size, len(everything)) if path and listed else None

    @property
    def can_sweep(self) -> bool:
        """False if the first page is the only one, or if this import began the whole list."""
        return bool(self._bookmark.sweep and self._bookmark.sweep.start) and self._known_until >= 0

    @property
    def is_sweep_urgent(self) -> bool:
        return self.can_sweep and bool(self._bookmark.sweep and self._bookmark.sweep.is_urgent)

    def note_names(self, names: set[str]) -> None:
        """If a label or a milestone is no longer as it was, any page may have changed."""
        if names and (sweep := self._bookmark.sweep):
            if not sweep.names <= names:
                sweep.hurry()
            sweep.names = names

    def sweep_page(self) -> None:
        """Reads one older page again. A renamed label or a deleted note moves nothing up."""
        sweep = self._bookmark.sweep
        if not sweep or not (page := sweep.next or sweep.start):
            return
        place = sweep.place
        is_remembered = place < len(sweep.pages) and sweep.pages[place].path == page.path
        earlier = sweep.pages[place] if is_remembered else None
        etag = earlier.etag if earlier else ""
        try:
            answer, size = self._page_size.read(
                page, lambda p: self._client.get_if_changed(p, etag)
            )
            listed, following = self._entries(answer, size) if answer else ([], None)
        except RefusedError as error:
            if error.status < 500:  # the list may have become shorter, so start a new lap
                sweep.next, sweep.place = None, 0
                self._save_now()
            raise
        if earlier and not answer:
            following = earlier.following
        elif answer and place < _MOST_PAGES_REMEMBERED:
            sweep.pages[place : place + 1] = [SweptPage(page.path, answer.etag, following)]
        was_urgent = sweep.is_urgent
        if following:
            sweep.next, sweep.place = following, place + 1
        else:  # the lap is over
            sweep.next, sweep.place, sweep.is_urgent = None, 0, False
        with self._store.db.writing() as connection:
            news = store_entries(connection, self._mirror.id, listed, self._known_until)
            if news.has_renames and not was_urgent:
                if place:
                    sweep.next, sweep.place = None, 0  # the pages before it have the old name too
                sweep.is_urgent = bool(place or following)
            self.save(connection)

    def _save_now(self) -> None:
        with self._store.db.writing() as connection:
            self.save(connection)

    def _store_page(self, page: Answer, size: int, down_to: int, *, is_first: bool) -> None:
        listed, following = self._entries(page, size)
        bookmark, times = self._bookmark, [each.updated_at for each in listed]
        is_unordered = following and times[0] < times[-1]  # this host ignores the order asked for
        if is_unordered:
            down_to, bookmark.etag = -1, ""
        sweep = bookmark.sweep = bookmark.sweep or Sweep()
        if is_first:
            sweep.start = None if is_unordered else following
        with self._store.db.writing() as connection:
            news = store_entries(connection, self._mirror.id, listed, self._known_until)
            if news.has_renames:
                sweep.hurry()
            # Times are whole seconds, so the last import may have seen only part of its newest
            # second. Read past that second, unless a full page of it has nothing new.
            overlap = 1 if news.has_unread or size < FULL_PAGE else 0
            if following and min(times) + overlap > down_to:
                bookmark.gaps.insert(0, Gap(following.path, down_to, size, following.earlier_count))
            if is_first and listed:
                bookmark.newest = max(times)
                bookmark.began_at = bookmark.began_at or bookmark.newest
                home = _project_page(listed[0])
                mirrors.set_host(connection, self._mirror.id, self._client.api.kind, home)
                if self._client.api.kind is HostKind.GITLAB and (number := project_id(page.items)):
                    mirrors.set_upstream_id(connection, self._mirror.id, number)
            self.save(connection)


def _project_page(details: Details) -> str | None:
    for mark in ("/-/merge_requests/", "/merge_requests/", "/pull/"):
        if mark in details.url:
            return details.url.rpartition(mark)[0]
    return None
