"""Searches releases, with the terms that GitHub's "Find a release" knows."""

import operator
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, literal, select

from forge.base.text import fold
from forge.db.releases.tables import releases

_TERM = re.compile(r'["“](?P<phrase>[^"”]*)["”]?|(?P<name>-?[a-z_]+):(?!//)(?P<value>\S+)|\S+')
_DATE = r"[0-9]{4}(?:-[0-9]{2}){0,2}"
_PERIOD = re.compile(rf"([<>]=?|)({_DATE})|({_DATE}|\*)\.\.({_DATE}|\*)")
_RELATIONS: dict[str, Callable[[str, str], bool]] = {
    "": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_BATCH_ROWS = 100


class _Facts(NamedTuple):
    tag: str  # folded, like the text
    text: str
    is_prerelease: bool
    created_at: int


_Test = Callable[[_Facts], bool]


@dataclass(frozen=True)
class ReleaseSearch:
    words: tuple[str, ...] = ()
    tests: tuple[_Test, ...] = ()
    unknown: tuple[str, ...] = ()  # the terms that are left out

    @classmethod
    def parse(cls, typed: str) -> "ReleaseSearch":
        words, tests, unknown = [], [], []
        for term in _TERM.finditer(typed):
            if not term["name"]:
                words.append(fold(term[0] if term["phrase"] is None else term["phrase"]))
            elif test := _test(term["name"], fold(term["value"]).strip('"')):
                tests.append(test)
            else:
                unknown.append(term[0])
        return cls(tuple(filter(None, words)), tuple(tests), tuple(unknown))

    def __bool__(self) -> bool:
        return bool(self.words or self.tests)

    def finds(self, release: _Facts) -> bool:
        has_words = all(word in release.text for word in self.words)
        return has_words and all(test(release) for test in self.tests)


def _test(name: str, value: str) -> _Test | None:
    if name == "tag":  # `v1` finds v1.2 but not v10
        series = re.compile(re.escape(value) + ("(?![0-9])" if value[-1:].isdigit() else ""))
        return lambda release: bool(series.match(release.tag))
    if name == "prerelease" and value in ("true", "false"):
        return lambda release: release.is_prerelease == (value == "true")
    if name == "draft" and value == "false":  # drafts are not imported
        return lambda release: True
    if name == "created" and (period := _PERIOD.fullmatch(value)):
        return lambda release: _is_within(release.created_at, *period.groups(""))
    return None


def _is_within(seconds: int, relation: str, date: str, first: str, last: str) -> bool:
    """A date may be a year or a month, so only that many digits are compared."""
    day = time.strftime("%Y-%m-%d", time.gmtime(seconds))
    if not date:
        first, last = first.strip("*"), last.strip("*")
        return first <= day[: len(first)] and day[: len(last)] <= last
    day = day[: len(date)]
    return _RELATIONS[relation](day, date)


def matching_tags(connection: Connection, mirror_id: int, search: ReleaseSearch) -> list[str]:
    """Newest first. Matched here, because databases disagree on the case of anything but ASCII."""
    prose = releases.c["title", "notes"] if search.words else (literal(""), literal(""))
    newest_first = (key.desc() for key in releases.c["published_at", "host_id", "tag"])
    query = select(*releases.c["tag", "is_prerelease", "created_at"], *prose)
    query = query.where(releases.c.mirror_id == mirror_id).order_by(*newest_first)
    with connection.execute(query.execution_options(yield_per=_BATCH_ROWS)) as rows:
        return [
            tag
            for tag, is_prerelease, created_at, title, notes in rows
            if search.finds(
                _Facts(fold(tag), fold(f"{tag}\n{title}\n{notes}"), is_prerelease, created_at)
            )
        ]
