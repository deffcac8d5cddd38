"""The lines of a diff, numbered and as HTML."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from forge.markup import plain
from forge.markup.encodings import decode

_HUNK = re.compile(r"@@ -(\d{1,15})\S* \+(\d{1,15})")
_WORD = re.compile(r"[A-Za-z0-9_]+|.")


class Line(NamedTuple):
    kind: str  # "added", "removed", "same" or "note"
    old: int | None
    new: int | None
    html: str
    text: str
    # GitLab's name for the line, `OLD_NEW`. A side that lacks the line gives its next number.
    position: str = ""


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
        html, position = plain.escape(line), f"{old}_{new}"
        if line.startswith("+"):
            yield Line("added", None, new, html, line, position)
            new += 1
        elif line.startswith("-"):
            yield Line("removed", old, None, html, line, position)
            old += 1
        elif line.startswith(" ") or not line:
            yield Line("same", old, new, html, line, position)
            old, new = old + 1, new + 1
        else:
            if start := _HUNK.match(line):
                old, new = int(start[1]), int(start[2])
            yield Line("note", None, None, html, line)


def side_by_side(lines: list[Line]) -> Iterator[tuple[Line | None, Line | None]]:
    """Removed lines beside those that replace them. Any other line is on both sides."""
    for old, new in _stretches(lines):
        yield from zip_longest(old, new)


def with_edits_marked(lines: list[Line]) -> list[Line]:
    """Where lines are replaced one for one, marks the words that differ."""
    marked: list[Line] = []
    for old, new in _stretches(lines):
        if old is new:
            marked += old
        elif len(old) == len(new):
            pairs = list(map(_marked_pair, old, new))
            marked += [before for before, _ in pairs] + [after for _, after in pairs]
        else:
            marked += old + new
    return marked


def _stretches(lines: list[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """The old and new lines of each change. A line between changes is one list, given twice."""
    old: list[Line] = []
    new: list[Line] = []
    for line in lines:
        if line.kind == "added":
            new.append(line)
        elif line.kind == "removed" and not new:
            old.append(line)
        elif line.text.startswith("\\") and (old or new):  # "No newline at end of file"
            (new or old).append(line)
        else:
            yield old, new
            old, new = [], []
            if line.kind == "removed":
                old.append(line)
            else:
                both = [line]
                yield both, both
    yield old, new


def _marked_pair(old: Line, new: Line) -> tuple[Line, Line]:
    before, after = _WORD.findall(old.text[1:]), _WORD.findall(new.text[1:])
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    if not "".join(before[:head] + before[len(before) - tail :]).strip():
        return old, new  # they share nothing, so a mark would say nothing
    return _marked(old, before, head, tail), _marked(new, after, head, tail)


def _shared(one: list[str], other: list[str]) -> int:
    """How many words both start with."""
    for index, (word, other_word) in enumerate(zip(one, other, strict=False)):
        if word != other_word:
            return index
    return min(len(one), len(other))


def _marked(line: Line, words: list[str], head: int, tail: int) -> Line:
    end = len(words) - tail
    parts = ([line.text[0], *words[:head]], words[head:end], words[end:])
    left, edit, right = (plain.escape("".join(part)) for part in parts)
    return line._replace(html=f"{left}<mark>{edit}</mark>{right}") if edit else line
