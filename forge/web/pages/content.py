"""Prepares a file for display, on its own page or as a folder's README."""

from dataclasses import dataclass, replace

from markupsafe import Markup

from forge.base.text import from_bytes
from forge.git.trees import Entry, lfs_size, link_target
from forge.markup import files
from forge.markup.encodings import decode, is_binary
from forge.markup.plain import has_bidi_controls
from forge.records.mirrors import Mirror
from forge.store.revisions import Revision
from forge.web.display.documents import render_document
from forge.web.repository import Reader
from forge.web.site import site


@dataclass(frozen=True)
class Content:
    entry: Entry
    size: int
    form: str  # code, document, image, link, lfs, binary, too_large or empty
    code: files.Code | None = None
    document: Markup | None = None
    can_be_rendered: bool = False
    rendering_failed: bool = False
    encoding: str = ""
    has_bidi_controls: bool = False
    lfs_size: int = 0
    link_text: str = ""
    link_target: Entry | None = None


def content_of(
    mirror: Mirror, revision: Revision, entry: Entry, reader: Reader, *, rendered: bool
) -> Content:
    size = reader.repository.size(entry.id)
    is_image = bool(files.image_type(entry.name)) and entry.kind == "file"
    if size > files.MAX_FILE_BYTES:
        return Content(entry, size, "image" if is_image else "too_large")
    data = reader.repository.content(entry.id)
    if entry.kind == "link":
        target = link_target(reader.repository, revision.commit_id, entry)
        return Content(entry, size, "link", link_text=from_bytes(data[:4096]), link_target=target)
    if (true_size := lfs_size(data)) is not None:
        return Content(entry, size, "lfs", lfs_size=true_size)
    if not data or is_binary(data):
        return Content(entry, size, "empty" if not data else "image" if is_image else "binary")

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
