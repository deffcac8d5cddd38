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
from forge.mirror.pulls.bookmark import Bookmark, Gap
from forge.records.mirrors import Mirror
from forge.records.pulls import MAX_NUMBER, Details, HostKind
from forge.store.folder import Store
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.gitlab.fields import project_id
from forge.upstreams.host import Host
from forge.upstreams.paging import FULL_PAGE, Page, PageSize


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
        self.just_listed: set[int] = set()

    def save(self, connection: Connection) -> None:
        self._bookmark.project_path = self._client.project_path
        text = pull_states.as_json(self._bookmark)
        pull_states.set_bookmark(connection, self._mirror.id, text, bool(self._bookmark.gaps))

    def ask_for_first_page(self) -> tuple[Answer | None, int]:
        """The page, or None if it has not changed, and the size that was asked for."""
        first, etag = Page(self._host.first_page), self._bookmark.etag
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

    def _save_now(self) -> None:
        with self._store.db.writing() as connection:
            self.save(connection)

    def _store_page(self, page: Answer, size: int, down_to: int, *, is_first: bool) -> None:
        everything, next_page = self._host.listed(page)
        listed = [each for each in everything if 0 < each.number <= MAX_NUMBER]
        bookmark, times = self._bookmark, [each.updated_at for each in listed]
        self.just_listed.update(each.number for each in listed)
        if next_page and times and times[0] < times[-1]:  # this host ignores the order asked for
            down_to, bookmark.etag = -1, ""
        with self._store.db.writing() as connection:
            if has_news := pull_imports.store_listed(connection, self._mirror.id, listed):
                pull_states.recount(connection, self._mirror.id)
            # Times are whole seconds, so the last import may have seen only part of its newest
            # second. Read past that second, unless a full page of it has nothing new.
            overlap = int(has_news or size < FULL_PAGE)
            if next_page and times and min(times) + overlap > down_to:
                bookmark.gaps.insert(0, Gap(next_page, down_to, size, len(everything)))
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
