"""Lines in the format of `sha256sum`."""

import re

from forge.base.text import to_bytes

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_UNESCAPES = {escape: plain for plain, escape in _ESCAPES.items()}


def sha256sum_line(sha256: str, name: str) -> bytes:
    """A line whose name had to be escaped starts with a backslash."""
    escaped = name.translate(str.maketrans(_ESCAPES))
    marker = "" if escaped == name else "\\"
    return to_bytes(f"{marker}{sha256}  {escaped}\n")


def unescape_name(escaped: str) -> str:
    return re.sub(r"\\[\\nr]", lambda escape: _UNESCAPES[escape[0]], escaped)
