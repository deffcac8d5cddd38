"""Lines of code as HTML, with control characters made visible."""

import html
import re

MAX_LINE_CHARS = 5000

_BIDI = re.compile("[\u202a-\u202e\u2066-\u2069]")
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def has_bidi_controls(text: str) -> bool:
    """These can make code read differently from how it runs."""
    return bool(_BIDI.search(text))


def spell_bidi_controls(text: str) -> str:
    return _BIDI.sub(lambda found: f"⟦U+{ord(found[0]):04X}⟧", text)


def escape(text: str) -> str:
    escaped = html.escape(text, quote=False)
    return _HIDDEN.sub(lambda found: f'<span class="control">U+{ord(found[0]):04X}</span>', escaped)


def split_lines(text: str) -> tuple[list[str], bool]:
    """The lines as git counts them, and whether any had to be cut short."""
    if not text:
        return [], False
    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]
    is_cut = any(len(line) > MAX_LINE_CHARS for line in lines)
    if is_cut:
        lines = [_cut_short(line) for line in lines]
    return lines, is_cut


def _cut_short(line: str) -> str:
    return f"{line[:MAX_LINE_CHARS]}…" if len(line) > MAX_LINE_CHARS else line
