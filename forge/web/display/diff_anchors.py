"""The names that GitHub and GitLab give to the files and lines of a diff.

Both hash the file's path. `static/anchors.js` reads the same forms in the browser.
"""

import hashlib
import re
from typing import NamedTuple

from forge.base.text import to_bytes
from forge.markup.hunks import Line

_ANCHOR = re.compile(
    r"(?:diff-content-|diff-|line_)?(?P<hash>[0-9a-f]{9,64})"
    r"(?:_(?P<position>[0-9]+_[0-9]+)|(?=[_LR])_?(?P<side>[LRA]?)(?P<number>[0-9]{1,15}).*)?"
)


class PathHashes(NamedTuple):
    sha256: str  # GitHub's
    sha1: str  # GitLab's
    md5: str  # GitHub's until 2020

    @classmethod
    def of(cls, path: str) -> "PathHashes":
        raw = to_bytes(path)
        return cls(
            hashlib.sha256(raw).hexdigest(),
            hashlib.sha1(raw, usedforsecurity=False).hexdigest(),
            hashlib.md5(raw, usedforsecurity=False).hexdigest(),
        )


class Anchor(NamedTuple):
    """A file, and perhaps one of its lines. Of a range of lines, it is the first."""

    hash: str  # or its first digits
    position: str = ""  # GitLab's name for a line: OLD_NEW
    side: str = "new"
    number: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Anchor | None":
        if not (found := _ANCHOR.fullmatch(text)):
            return None
        side = "new" if found["side"] in ("R", "A") else "old"
        number = int(found["number"]) if found["number"] else None
        return cls(found["hash"], found["position"] or "", side, number)

    @property
    def has_line(self) -> bool:
        return bool(self.position) or self.number is not None

    def names_path(self, path: str) -> bool:
        return any(each.startswith(self.hash) for each in PathHashes.of(path))

    def names_line(self, line: Line) -> bool:
        if self.position:
            return line.position == self.position
        return self.has_line and getattr(line, self.side) == self.number
