"""What one import of releases leaves for the next. It is stored as JSON."""

from dataclasses import dataclass, field

from msgspec import json

from forge.db.engine import Connection
from forge.db.releases import states
from forge.upstreams.gitlab.releases import Project
from forge.upstreams.paging import Page, PageSize


@dataclass
class SeenPage:
    page: Page
    asked: str  # its path at the size that was asked for
    etag: str
    tags: list[str]
    oldest: int  # when its oldest release was created
    following: Page | None


@dataclass
class Bookmark:
    source: str = ""  # the project's URL in the API, once that has answered
    has_token: bool = False
    tag_filter: tuple[str, ...] = ()
    project_path: str | None = None
    project: Project | None = None
    refs_digest: str | None = None
    page_size: PageSize = field(default_factory=PageSize)
    pages: list[SeenPage] = field(default_factory=list)
    # A walk reads the list to its end, which may take several imports.
    walk_from: int | None = 1  # the index of its next page, or None between walks
    must_walk_again: bool = False
    has_walked: bool = False
    is_cut_short: bool = False  # the host would not give the end of the list
    rechecked: int = 0  # the index of the older page that was looked at last
    must_seek_deleted: bool = False
    must_ask_latest: bool = True
    latest_etag: str = ""
    empty_since: int | None = None


def load(connection: Connection, mirror_id: int) -> Bookmark:
    return json.decode(states.bookmark(connection, mirror_id) or "{}", type=Bookmark)


def save(connection: Connection, mirror_id: int, bookmark: Bookmark) -> None:
    states.set_bookmark(connection, mirror_id, json.encode(bookmark).decode())
