"""Decides how a file is shown."""

from dataclasses import dataclass

from forge.markup import plain
from forge.markup.documents import Base
from forge.markup.drafts import Draft
from forge.markup.encodings import Text
from forge.markup.pool import Sandboxes

MAX_FILE_BYTES = 2**20
MAX_LINES = 20_000
MAX_HIGHLIGHTED_CHARS = 2**19

_KINDS = {"md": "markdown", "markdown": "markdown", "mdown": "markdown", "rst": "rst"}
_README_ORDER = (*(f"readme.{suffix}" for suffix in _KINDS), "readme", "readme.txt", "readme.adoc")
_IMAGES = {
    **{suffix: f"image/{suffix}" for suffix in ("png", "gif", "jpeg", "webp", "avif", "bmp")},
    "jpg": "image/jpeg",
    "ico": "image/x-icon",
    "svg": "image/svg+xml",
}


@dataclass(frozen=True)
class Code:
    lines: list[str]  # HTML
    line_count: int
    is_cut: bool  # some lines are missing, or are shown only in part


def _suffix(file_name: str) -> str:
    return file_name.rpartition(".")[2].lower() if "." in file_name else ""


def image_type(file_name: str) -> str | None:
    return _IMAGES.get(_suffix(file_name))


def document_kind(file_name: str) -> str | None:
    return _KINDS.get(_suffix(file_name))


def readme_rank(file_name: str) -> int | None:
    """Of a folder's files, the one with the lowest rank is shown. None if it is no README."""
    name = file_name.lower()
    return _README_ORDER.index(name) if name in _README_ORDER else None


def show_code(sandboxes: Sandboxes, file_name: str, text: Text) -> Code:
    lines, is_cut = plain.split_lines(text.content)
    shown = lines[:MAX_LINES]
    source, html = "\n".join(shown), None
    if shown and len(source) <= MAX_HIGHLIGHTED_CHARS:
        html = sandboxes.run("code", file_name, source)
    if not html:
        html = [plain.escape(line) for line in shown]
    return Code(html, len(lines), is_cut or len(shown) < len(lines))


def draft_document(sandboxes: Sandboxes, text: Text, base: Base) -> Draft | None:
    """None if the file is no document, or cannot be rendered."""
    if not (kind := document_kind(base.path.rpartition("/")[2])):
        return None
    source = plain.spell_bidi_controls(text.content)
    draft = sandboxes.run("document", kind, source, context=[base])
    return Draft(*draft) if draft else None
