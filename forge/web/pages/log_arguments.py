"""Reads the log's filters and paging, as GitHub and GitLab write them in a URL."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple

from flask import request

from forge.base.errors import AmbiguousIdError
from forge.base.text import printable
from forge.git.logs import LogFilter
from forge.git.mailmap import Mailmap
from forge.web import arguments, unapplied
from forge.web.display.formatting import iso_time
from forge.web.repository import Place, Reader
from forge.web.urls import Argument, this_page

COMMITS_ON_A_PAGE = 40
MAX_COMMITS_ON_A_PAGE = 100
MAX_ALIASES = 100

FILTERS = ("search", "author", "since", "until", "committed_after", "committed_before")

_DAY = 86400
_GITHUB_PAGE_SIZE = 35
# GitHub's `after` and `before`: a tip, and an index in its log.
_CURSOR = re.compile("([0-9a-f]{7,40})[ +]([0-9]{1,9})")
# The arguments that say where a page starts. Each is None, which removes it from a link.
_START = dict.fromkeys(("page", "offset", "after", "before"))


@dataclass(frozen=True)
class Filters:
    search: str
    author: str
    since: int | None
    until: int | None

    @property
    def as_arguments(self) -> dict[str, str]:
        """The filters that are set, for forms and links. A whole day is written as its date."""
        written = {
            "search": self.search,
            "author": self.author,
            "since": _written(self.since).removesuffix("T00:00:00Z"),
            "until": _written(self.until).removesuffix("T23:59:59Z"),
        }
        return {name: value for name, value in written.items() if value}

    def for_git(self, mailmap: Mailmap) -> LogFilter:
        authors = [self.author, *mailmap.aliases(self.author)[:MAX_ALIASES]] if self.author else []
        return LogFilter(self.search, authors, self.since, self.until)


@dataclass(frozen=True)
class Window:
    """The part of the log on one page."""

    skip: int
    size: int
    tip: str | None = None  # GitHub's links count from a commit, so that a push cannot shift them

    @property
    def newest_url(self) -> str:
        return this_page(**_START)

    @property
    def newer_url(self) -> str:
        if self.tip:
            return self._url(before=f"{self.tip} {self.skip}")
        return self._url_at(max(0, self.skip - self.size))

    @property
    def older_url(self) -> str:
        if self.tip:
            return self._url(after=f"{self.tip} {self.skip + self.size - 1}")
        return self._url_at(self.skip + self.size)

    def _url_at(self, skip: int) -> str:
        if skip % self.size:
            return self._url(offset=skip)
        return self._url(page=1 + skip // self.size if skip else None)

    def _url(self, **start: Argument) -> str:
        return this_page(**(_START | start))


class _Cursor(NamedTuple):
    tip: str
    index_in_log: int


def read_filters() -> Filters:
    search, author = (" ".join(arguments.search_text(n).split()) for n in ("search", "author"))
    # GitHub's `until` includes its day, and GitLab's `committed_before` does not.
    starts = [_moment("since"), _moment("committed_after")]
    ends = [_moment("until", _DAY - 1), _moment("committed_before", -1)]
    since = max((each for each in starts if each is not None), default=None)
    until = min((each for each in ends if each is not None), default=None)
    return Filters(search, author, since, until)


def read_window(reader: Reader) -> Window:
    limit = _number("limit", 1, MAX_COMMITS_ON_A_PAGE)
    start = _number("offset", 0, 10**12)
    tip, size = None, limit or COMMITS_ON_A_PAGE
    for name in ("after", "before"):
        if not (typed := request.args.get(name)):
            continue
        cursor = None if tip else _cursor(typed, reader)  # only one of the two can apply
        if cursor is None or (name == "before" and cursor.index_in_log == 0):
            unapplied.note(f"{name}={typed}")
            continue
        tip, index = cursor
        size = limit or _GITHUB_PAGE_SIZE
        if name == "before":
            size = min(size, index)
            start += index - size
        else:
            start += index + 1
    return Window(start + (arguments.page_number() - 1) * size, size, tip)


def accept_for(place: Place) -> None:
    """GitHub's links repeat the ref and the path as arguments, which ask for nothing more."""
    name = place.revision.name
    repeats = {
        "branch": [name],
        "qualified_name": [name, f"refs/{place.revision.ref_type}/{name}"],
        "path": [place.path],
        "path[]": [place.path],
        "format": ["atom", "html"],
    }
    given = {key: "/".join(request.args.getlist(key)) for key in repeats}
    harmless = [key for key, values in repeats.items() if given[key] in map(printable, values)]
    unapplied.accept(*FILTERS, *_START, "limit", *harmless)


def _cursor(typed: str, reader: Reader) -> _Cursor | None:
    if not (found := _CURSOR.fullmatch(typed)):
        return None
    with suppress(AmbiguousIdError):
        if tip := reader.repository.find_commit(found[1]):
            return _Cursor(tip, int(found[2]))
    return None


def _number(name: str, least: int, most: int) -> int:
    """0 if it is missing or cannot be used."""
    typed = request.args.get(name, "")
    if re.fullmatch("[0-9]{1,12}", typed) and least <= int(typed) <= most:
        return int(typed)
    if typed:
        unapplied.note(f"{name}={typed}")
    return 0


def _moment(name: str, after_midnight: int = 0) -> int | None:
    """A time in ISO 8601, in UTC unless it names a zone. `after_midnight` is added to a date."""
    if not (typed := request.args.get(name, "").strip()):
        return None
    try:
        # An unescaped `+` before the zone arrives as a space.
        moment = datetime.fromisoformat(typed.replace(" ", "+") if "T" in typed else typed)
        seconds = int(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp())
    except (ValueError, OverflowError):
        unapplied.note(f"{name}={typed}")
        return None
    with suppress(ValueError):
        date.fromisoformat(typed)  # raises if there is a time of day
        seconds += after_midnight
    return seconds


def _written(seconds: int | None) -> str:
    return "" if seconds is None else iso_time(seconds)
