"""The lines of a diff, numbered and as HTML."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from forge.markup import plain
from forge.markup.encodings import decode

_HUNK = re.compile(r"@@ -(\d{1,15})\S* \+(\d{1,15})")


class Line(NamedTuple):
    kind: str  # "added", "removed", "same" or "note"
    old: int | None
    new: int | None
    html: str
    text: str


class Hunks(NamedTuple):
    lines: list[Line]
    is_cut: bool
    has_bidi_controls: bool


def hunks_as_text(hunks: bytes) -> str:
    """Decodes a diff, line by line if it is not all UTF-8.

    The diff of a file whose encoding changed holds both encodings, so only the lines that are not
    UTF-8 get a guessed one.
    """
    try:
        return hunks.decode()
    except UnicodeDecodeError:
        lines = hunks.split(b"\n")
        legacy = {line for line in lines if line.decode("utf-8", "replace").encode() != line}
        encoding = decode(b"\n".join(line for line in lines if line in legacy)).encoding or "utf-8"
        return "\n".join(
            line.decode(encoding if line in legacy else "utf-8", "replace") for line in lines
        )


def show_hunks(hunks: bytes) -> Hunks:
    text = hunks_as_text(hunks)
    lines, is_cut = plain.split_lines(text)
    return Hunks(list(_numbered(lines)), is_cut, plain.has_bidi_controls(text))


def _numbered(lines: list[str]) -> Iterator[Line]:
    old = new = 0
    for line in lines:
        html = plain.escape(line)
        if line.startswith("+"):
            yield Line("added", None, new, html, line)
            new += 1
        elif line.startswith("-"):
            yield Line("removed", old, None, html, line)
            old += 1
        elif line.startswith(" ") or not line:
            yield Line("same", old, new, html, line)
            old, new = old + 1, new + 1
        else:
            if start := _HUNK.match(line):
                old, new = int(start[1]), int(start[2])
            yield Line("note", None, None, html, line)
