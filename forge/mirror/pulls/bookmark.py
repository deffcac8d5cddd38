"""What one import of pull requests leaves for the next. It is stored as JSON."""

from dataclasses import dataclass, field
from typing import NamedTuple

from forge.upstreams.host import Feed
from forge.upstreams.paging import FULL_PAGE, Page, PageSize


class Gap(NamedTuple):
    """A stretch of the list that is still to be read: from a page back to a time of update."""

    path: str
    down_to: int
    earlier_size: int = FULL_PAGE
    earlier_count: int = FULL_PAGE

    @property
    def page(self) -> Page:
        return Page(self.path, self.earlier_size, self.earlier_count)


class SweptPage(NamedTuple):
    """What a page of the list was like in the last lap, for a conditional request."""

    path: str
    etag: str
    following: Page | None


@dataclass
class Sweep:
    """How far the imports have come in reading the list's older pages again, lap after lap."""

    start: Page | None = None  # the list's second page, if it has one
    next: Page | None = None  # None between two laps
    place: int = 0  # how many pages of this lap have been read
    is_urgent: bool = False  # something was renamed, so finish this lap at once
    pages: list[SweptPage] = field(default_factory=list)  # by place
    names: set[str] = field(default_factory=set)  # `Host.names`, as last seen

    def hurry(self) -> None:
        """Starts a new lap, since the pages that were read in this one may have an old name."""
        self.next, self.place, self.is_urgent = None, 0, self.start is not None


@dataclass
class Bookmark:
    source: str = ""  # the project's address in the API
    had_token: bool = False
    project_path: str | None = None
    etag: str = ""  # of the list's first page
    newest: int = -1  # the latest time of update in the list
    began_at: int | None = None  # `newest` at the first import, as a time on the upstream's clock
    gaps: list[Gap] = field(default_factory=list)
    feeds: dict[str, Feed] = field(default_factory=dict)
    page_sizes: dict[str, PageSize] = field(default_factory=dict)
    sweep: Sweep | None = None  # None until the first page has said whether there is a second
    rechecks: int = 0  # how many imports have looked for quiet changes
    # What git had when the list was last read: a digest of the heads, and the default branch.
    heads: str = ""
    default_tip: str | None = None
