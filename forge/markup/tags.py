"""Reads and writes the tags of HTML that `sanitise.well_formed` has written.

That HTML is so regular that one pattern splits it.
"""

import html
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_TAG_AND_TEXT = re.compile(r'(?:<(/?)(\w+)((?: [\w-]+="[^"]*")*)>)?([^<]*)')
_ATTRIBUTE = re.compile(r' ([\w-]+)="([^"]*)"')


class Piece(NamedTuple):
    """A tag and the text that follows it, both unescaped."""

    name: str  # empty for text that no tag precedes
    is_closing: bool
    attributes: dict[str, str]
    text: str

    @property
    def tag(self) -> str:
        if self.is_closing:
            return f"</{self.name}>"
        return opening_tag(self.name, self.attributes) if self.name else ""


def pieces_of(well_formed: str) -> Iterator[Piece]:
    for slash, name, quoted, text in _TAG_AND_TEXT.findall(well_formed):
        attributes = {key: html.unescape(value) for key, value in _ATTRIBUTE.findall(quoted)}
        yield Piece(name, bool(slash), attributes, html.unescape(text))


def opening_tag(name: str, attributes: Mapping[str, str]) -> str:
    quoted = "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<{name}{quoted}>"
