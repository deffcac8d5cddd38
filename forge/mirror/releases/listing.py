"""Reads the pages of a host's list of releases, with conditional requests.

The list is ordered by date, not by the last change, so an edit can be on any page. Each import
reads the first page and a few older ones in turn. When a page has gained or lost a release, all
the pages after it have shifted, and a walk reads the list to its end.
"""

from collections.abc import Callable

from forge.db.engine import Connection
from forge.mirror.releases import bookmark as bookmarks
from forge.mirror.releases.bookmark import Bookmark, SeenPage
from forge.mirror.releases.source import store_listed
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.client import Answer
from forge.upstreams.errors import RefusedError
from forge.upstreams.paging import Page
from forge.upstreams.releases import FIRST_PAGE, ReleaseReader

MOST_RELEASES = 20_000
OLDER_PAGES_AT_ONCE = 2


class Lister:
    def __init__(
        self, store: Store, mirror: Mirror, reader: ReleaseReader, bookmark: Bookmark
    ) -> None:
        self._store = store
        self._mirror = mirror
        self._reader = reader
        self._bookmark = bookmark

    def save(self, connection: Connection) -> None:
        client = self._reader.client
        self._bookmark.source, self._bookmark.project_path = client.api.url, client.project_path
        bookmarks.save(connection, self._mirror.id, self._bookmark)

    def read_first_page(self) -> None:
        self._read(0, Page(FIRST_PAGE), is_walking=False)

    def recheck_older_pages(self) -> None:
        bookmark = self._bookmark
        for _ in range(min(OLDER_PAGES_AT_ONCE, len(bookmark.pages) - 1)):
            if bookmark.walk_from is None:
                bookmark.rechecked = index = bookmark.rechecked % (len(bookmark.pages) - 1) + 1
                self._read(index, bookmark.pages[index].page, is_walking=False)

    def walk(self, before_each: Callable[[], None]) -> None:
        bookmark = self._bookmark
        while (index := bookmark.walk_from) is not None:
            page = bookmark.pages[index - 1].following
            is_repeated = any(page == seen.page for seen in bookmark.pages[:index])
            if page is None or is_repeated or page.start >= MOST_RELEASES:
                self._end_walk(index, is_cut_short=page is not None)
                continue
            before_each()
            try:
                self._read(index, page, is_walking=True)
            except RefusedError as error:
                if error.status != 422:  # GitHub's answer past the 1,000th or 10,000th release
                    raise
                self._end_walk(index, is_cut_short=True)
            else:
                bookmark.walk_from = index + 1

    def _end_walk(self, page_count: int, *, is_cut_short: bool) -> None:
        bookmark = self._bookmark
        del bookmark.pages[page_count:]
        bookmark.is_cut_short, bookmark.has_walked = is_cut_short, True
        bookmark.walk_from = 1 if bookmark.must_walk_again else None
        bookmark.must_walk_again, bookmark.must_seek_deleted = False, True

    def _read(self, index: int, page: Page, *, is_walking: bool) -> None:
        bookmark = self._bookmark
        earlier = bookmark.pages[index] if index < len(bookmark.pages) else None

        def get(path: str) -> Answer | None:
            etag = earlier.etag if earlier and earlier.asked == path else ""
            return self._reader.client.get_if_changed(path, etag)

        answer, size = bookmark.page_size.read(page, get)
        if answer is None and earlier:
            return
        if answer is None:
            raise RefusedError(304, "the API answered 304 to a request with no condition")
        listed, count = self._reader.on_page(answer), len(answer.items)
        seen = SeenPage(
            page=page,
            asked=page.path_at(size),
            # A full last page keeps its ETag when a page is added after it.
            etag=answer.etag if answer.next_page or count < size else "",
            tags=[each.release.tag for each in listed],
            oldest=min((each.release.created_at for each in listed), default=0),
            following=Page(answer.next_page, size, count) if answer.next_page else None,
        )
        if earlier and (earlier.tags, earlier.following) != (seen.tags, seen.following):
            self._note_shift(is_walking)
        bookmark.pages[index : index + 1] = [seen]
        if index == 0 or not is_walking:
            bookmark.must_ask_latest = True
        with self._store.db.writing() as connection:
            store_listed(connection, self._mirror, listed)
            self.save(connection)

    def _note_shift(self, is_walking: bool) -> None:
        """A walk under way is finished first, or a busy upstream's would never reach the end."""
        if self._bookmark.walk_from is None:
            self._bookmark.walk_from = 1
        elif not is_walking and self._bookmark.walk_from > 1:
            self._bookmark.must_walk_again = True
