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
    # What git had when the list was last read: a digest of the heads, and the default branch.
    heads: str = ""
    default_tip: str | None = None
