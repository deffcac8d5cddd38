"""Prepares a file for display, on its own page or as a folder's README."""

from dataclasses import dataclass, replace
from typing import Literal

from markupsafe import Markup

from forge.base.errors import DamagedFileError, NoLfsContentError
from forge.base.text import from_bytes
from forge.git.trees import Entry, link_target
from forge.markup import files
from forge.markup.encodings import decode, is_binary
from forge.markup.plain import has_bidi_controls
from forge.records.lfs import Pointer, parse_pointer
from forge.records.mirrors import Mirror
from forge.store.lfs_absences import absences, is_lasting
from forge.store.revisions import Revision
from forge.web.display.documents import render_document
from forge.web.display.lfs_notes import explain_absence
from forge.web.repository import Reader
from forge.web.site import site
from forge.web.transfers.kept import open_kept


@dataclass(frozen=True)
class Content:
    entry: Entry
    size: int
    form: Literal["code", "document", "image", "link", "absent", "binary", "too_large", "empty"]
    code: files.Code | None = None
    document: Markup | None = None
    can_be_rendered: bool = False
    rendering_failed: bool = False
    encoding: str = ""
    has_bidi_controls: bool = False
    is_in_lfs: bool = False
    why_absent: str = ""
    can_be_fetched: bool = False
    link_text: str = ""
    link_target: Entry | None = None


def content_of(
    mirror: Mirror, revision: Revision, entry: Entry, reader: Reader, *, rendered: bool
) -> Content:
    size = reader.repository.size(entry.id)
    if size > files.MAX_FILE_BYTES:
        return _unread(entry, size)
    data = reader.repository.content(entry.id)
    if entry.kind == "link":
        target = link_target(reader.repository, revision.commit_id, entry)
        return Content(entry, size, "link", link_text=from_bytes(data[:4096]), link_target=target)
    if not (pointer := parse_pointer(data)):
        return _of_bytes(mirror, revision, entry, data, reader, rendered=rendered)
    try:
        held = _held_bytes(mirror, pointer)
    except NoLfsContentError as absence:
        return Content(
            entry,
            pointer.size,
            "absent",
            is_in_lfs=True,
            why_absent=explain_absence(absence),
            can_be_fetched=not is_lasting(absence),
        )
    if held is None:
        content = _unread(entry, pointer.size)
    else:
        content = _of_bytes(mirror, revision, entry, held, reader, rendered=rendered)
    return replace(content, is_in_lfs=True)


def _held_bytes(mirror: Mirror, pointer: Pointer) -> bytes | None:
    """None if the file is too large for a page. Crawlers read pages, so a page fetches nothing."""
    if absence := absences(site().store, mirror, [pointer]).get(pointer):
        raise absence
    if pointer.size > files.MAX_FILE_BYTES:
        return None
    try:
        with open_kept(pointer.oid) as content:
            return b"".join(content.pieces())
    except DamagedFileError:
        raise NoLfsContentError("unfetched") from None


def _is_image(entry: Entry) -> bool:
    return bool(files.image_type(entry.name)) and entry.kind == "file"


def _unread(entry: Entry, size: int) -> Content:
    return Content(entry, size, "image" if _is_image(entry) else "too_large")


def _of_bytes(
    mirror: Mirror, revision: Revision, entry: Entry, data: bytes, reader: Reader, *, rendered: bool
) -> Content:
    size, is_image = len(data), _is_image(entry)
    if not data:
        return Content(entry, size, "empty")
    if is_binary(data):
        return Content(entry, size, "image" if is_image else "binary")

    text = decode(data)
    can_be_rendered = is_image or bool(files.document_kind(entry.name))
    content = Content(
        entry,
        size,
        "code",
        can_be_rendered=can_be_rendered,
        encoding=text.encoding,
        has_bidi_controls=has_bidi_controls(text.content),
    )
    if rendered and is_image:
        return replace(content, form="image")
    if rendered and (html := render_document(mirror, revision, entry.path, text, reader)):
        return replace(content, form="document", document=html)
    code = files.show_code(site().sandboxes, entry.name, text)
    return replace(content, code=code, rendering_failed=rendered and can_be_rendered)
