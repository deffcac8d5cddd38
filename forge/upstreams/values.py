"""Reads an API's JSON. Any field may be missing, null, or of a type other than the one promised."""

import re
from datetime import UTC, datetime
from urllib.parse import urlsplit

from forge.base.text import printable
from forge.records.times import LATEST_TIME

MAX_LINE_CHARS = 500
MAX_PATH_CHARS = 4096
MAX_TEXT_CHARS = 2**20  # GitLab's own limit; GitHub's is a sixteenth of it
SAME_MOMENT_SECONDS = 2  # by so much, the times that a host gives for one action may differ

_SURROGATES = re.compile("[\ud800-\udfff]")


class Value:
    """Gives an empty result wherever the JSON does not have what is asked for."""

    def __init__(self, raw: object) -> None:
        self.raw = raw

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.raw, dict) and key in self.raw

    def __getitem__(self, key: str) -> "Value":
        return Value(self.raw.get(key) if isinstance(self.raw, dict) else None)

    @property
    def each(self) -> list["Value"]:
        return [Value(item) for item in self.raw if item] if isinstance(self.raw, list) else []

    @property
    def text(self) -> str:
        return self._printable(r"\r\n?")

    @property
    def code(self) -> str:
        """Text whose lines match git's: a carriage return alone does not end a line."""
        return self._printable(r"\r(?:\n|\Z)")

    def _printable(self, line_end: str) -> str:
        text = self.raw[:MAX_TEXT_CHARS] if isinstance(self.raw, str) else ""
        return printable(_SURROGATES.sub("\ufffd", re.sub(line_end, "\n", text)))

    @property
    def line(self) -> str:
        return self.text[:MAX_LINE_CHARS].replace("\n", " ").strip()

    @property
    def path(self) -> str:
        """A file's path in a repository."""
        return self.text[:MAX_PATH_CHARS]

    @property
    def number(self) -> int:
        digits = str(self.raw) if isinstance(self.raw, int | str) else ""
        return int(digits) if re.fullmatch("[0-9]{1,18}", digits) else 0

    @property
    def time(self) -> int:
        try:
            moment = datetime.fromisoformat(self.line)
            seconds = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        except (ValueError, OverflowError):
            return 0
        return min(max(seconds, 0), LATEST_TIME)

    @property
    def commit_id(self) -> str:
        return self._matching("[0-9a-f]{40}", self.line)

    @property
    def color(self) -> str:
        digits = self._matching("([0-9a-f]{3}){1,2}", self.line.lower().removeprefix("#"))
        return digits if len(digits) == 6 else "".join(2 * digit for digit in digits)

    @property
    def url(self) -> str:
        url = self._matching(r"https?://[\w\[][^\s<>\"]{0,2000}", self.text)
        try:
            urlsplit(url)
        except ValueError:
            return ""
        return url

    @staticmethod
    def _matching(pattern: str, text: str) -> str:
        return text if re.fullmatch(pattern, text) else ""
