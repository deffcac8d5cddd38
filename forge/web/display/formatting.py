"""Dates and numbers in the visitor's language. Babel is slow, so its results are cached."""

import calendar
import functools
import math
import time
import zlib
from datetime import UTC, datetime
from typing import Literal

from babel.dates import format_date, format_timedelta
from flask_babel import gettext
from markupsafe import Markup

from forge.base.text import to_bytes
from forge.records.refs import Commit

_DAY = 86400
_YEAR = 365 * _DAY
_Unit = Literal["month", "week", "day", "hour", "minute"]
_UNITS: tuple[tuple[_Unit, int], ...] = (
    ("month", 30 * _DAY),
    ("week", 7 * _DAY),
    ("day", _DAY),
    ("hour", 3600),
    ("minute", 60),
)


@functools.lru_cache(maxsize=16384)
def _date(day: int, locale: str) -> str:
    return format_date(datetime.fromtimestamp(day * _DAY, UTC), "medium", locale)


@functools.lru_cache(maxsize=1024)
def _relative(seconds: int, unit: _Unit, locale: str) -> str:
    return format_timedelta(seconds, unit, math.inf, add_direction=True, locale=locale)


def iso_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class Clock:
    """Formats times relative to one moment, so that all the times on a page are consistent."""

    def __init__(self, language: str) -> None:
        self.now = int(time.time())
        self._locale = language.replace("-", "_")
        self.key = (language, self.now // 60)  # for cache keys: it changes once a minute
        # Translated once for a page, not for each row.
        self._just_now = gettext("just now")
        self._authored = gettext("authored %(time)s", time="%s")
        self._committed = gettext("committed %(time)s", time="%s")

    def tag(self, seconds: int) -> Markup:
        """Relative within a year and a date beyond it, as on GitLab."""
        return Markup(self._tag(seconds))

    def day(self, seconds: int) -> str:
        return _date(seconds // _DAY, self._locale)

    def dates_of(self, commit: Commit) -> Markup:
        """The author date, and the committer date too if it differs by over a day.

        Lists are sorted by committer date, and would look out of order without it.
        """
        authored_at, committed_at = commit.authored_at, commit.committed_at
        if abs(committed_at - authored_at) <= _DAY:
            return Markup(self._authored % self._tag(authored_at))
        # Two times that would both read "2 months ago" are told apart by their dates.
        as_dates = self._distance(authored_at) == self._distance(committed_at)
        authored, committed = (self._tag(each, as_dates) for each in (authored_at, committed_at))
        return Markup(f"{self._authored % authored} · {self._committed % committed}")

    def _tag(self, seconds: int, as_date: bool = False) -> str:
        stamp, date = iso_time(seconds), _date(seconds // _DAY, self._locale)
        is_far = abs(seconds - self.now) >= _YEAR
        shown = date if as_date or is_far else self._distance(seconds)
        return f'<time datetime="{stamp}" title="{date} {stamp[11:19]} UTC">{shown}</time>'

    def _distance(self, seconds: int) -> str:
        distance = max(-_YEAR, min(seconds - self.now, _YEAR))
        for unit, length in _UNITS:
            if abs(distance) >= length:
                return _relative(int(distance / length) * length, unit, self._locale)
        return _relative(60, "minute", self._locale) if distance > 1 else self._just_now


def months_before(seconds: int, months: int) -> int:
    """By the calendar: three months before 31 May is the last day of February."""
    moment = datetime.fromtimestamp(seconds, UTC)
    year, month = divmod(moment.year * 12 + moment.month - 1 - months, 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return int(moment.replace(year=year, month=month + 1, day=day).timestamp())


def grouped(number: int) -> str:
    return f"{number:,}"


def bar_length(commits: int) -> int:
    """From 0 to 10, on a logarithmic scale that is the same on every page."""
    return min(10, 1 + int(3 * math.log10(commits))) if commits else 0


def hue(name: str) -> int:
    """The number of one of eight colours. A name always gets the same one."""
    return zlib.crc32(to_bytes(name)) % 8


def is_dark(color: str) -> bool:
    """Whether white text has WCAG's contrast of 4.5 on a colour, given as six hex digits.

    Black has it on every other colour.
    """
    red, green, blue = (
        value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in (channel / 255 for channel in bytes.fromhex(color))
    )
    return bool(1.05 / (0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05) >= 4.5)
