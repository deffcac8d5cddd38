"""Marks what a search found in a line or a path."""

import re
from collections.abc import Iterable
from itertools import groupby

from markupsafe import Markup

from forge.markup.plain import escape

MAX_EXCERPT_CHARS = 300
_CHARS_BEFORE = 60


def marked(text: str, spans: Iterable[tuple[int, int]]) -> Markup:
    """The spans may overlap."""
    inside = {index for start, end in spans for index in range(start, end)}
    parts = []
    for is_marked, run in groupby(enumerate(text), key=lambda each: each[0] in inside):
        html = escape("".join(letter for _, letter in run))
        parts.append(f"<mark>{html}</mark>" if is_marked else html)
    return Markup("".join(parts))


def marked_excerpt(line: str, phrase: re.Pattern[str]) -> Markup:
    """A long line is cut to the part around its first match."""
    if len(line) > MAX_EXCERPT_CHARS:
        start, length = 0, MAX_EXCERPT_CHARS
        if first := phrase.search(line):
            start = max(0, first.start() - _CHARS_BEFORE)
            length = max(length, len(first[0]) + _CHARS_BEFORE)
        before = "…" if start else ""
        after = "…" if start + length < len(line) else ""
        line = before + line[start : start + length] + after
    return marked(line, (match.span() for match in phrase.finditer(line)))
