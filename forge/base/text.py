"""Conversions between git's bytes and text.

Ref names and paths are bytes to git. Here they are `str`, with undecodable bytes held as lone
surrogates, so that they convert back to the same bytes in any locale.
"""

import re
import unicodedata
from contextlib import suppress

# C0 and C1 controls, which drive terminals, and the controls that reorder text on screen.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_PLAIN_ASCII = b"\t\n" + bytes(range(0x20, 0x7F))


def to_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def from_bytes(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Text for a page, log or terminal: bad bytes and control characters become U+FFFD."""
    if text.isprintable():
        return text
    # Most pages have nothing to replace, and it is quicker to search only their unusual characters.
    with suppress(UnicodeEncodeError):
        if not _CONTROLS.search(text.encode().translate(None, _PLAIN_ASCII).decode()):
            return text
    return _CONTROLS.sub("\ufffd", to_bytes(text).decode("utf-8", "replace"))


def fold(text: str) -> str:
    """The form in which text is compared without regard to case or Unicode composition."""
    return unicodedata.normalize("NFKC", printable(text)).casefold()


def file_size(size: int) -> str:
    for unit, unit_bytes in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if round(1024 * size / unit_bytes, 1) >= 1024:  # as the next smaller unit would show it
            return f"{size / unit_bytes:.1f} {unit}"
    return f"{size} B"
