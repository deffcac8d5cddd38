"""Conversions between git's bytes and text.

Ref names and paths are bytes to git. Here they are `str`, with undecodable bytes held as lone
surrogates, so that they convert back to the same bytes in any locale.
"""

import re
import unicodedata

# C0 and C1 controls, which drive terminals, and the controls that reorder text on screen.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def to_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def from_bytes(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Text for a page, log or terminal: bad bytes and control characters become U+FFFD."""
    if text.isprintable():
        return text
    return _CONTROLS.sub("\ufffd", to_bytes(text).decode("utf-8", "replace"))


def fold(text: str) -> str:
    """The form in which text is compared without regard to case or Unicode composition."""
    return unicodedata.normalize("NFKC", printable(text)).casefold()
