"""Sends a kept file. The caller has found it through a mirror that the visitor may see."""

from contextlib import suppress

from flask import Response, request

from forge.base.content import Content
from forge.base.errors import DamagedFileError
from forge.db import kept_files
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.web.site import site
from forge.web.transfers import checksums, resuming
from forge.web.transfers.files import (
    BINARY,
    NOT_INDEXED,
    SANDBOX,
    attachment,
    repr_digest,
    send_content,
)


def open_kept(sha256: str) -> Content:
    files = site().store.files
    if content := files.open_if_verified(sha256):
        return content
    with site().long_wait():
        if content := files.open(sha256):
            return content
    raise DamagedFileError(files.path(sha256))


def find_kept(mirror: Mirror, sha256: str) -> Content | None:
    """None unless this mirror holds the file, and it is sound."""
    with site().store.db.reading() as connection:
        is_held = kept_files.holders_of(connection, mirror.id, sha256)
    if is_held:
        with suppress(DamagedFileError):
            return open_kept(sha256)
    return None


def kept_has_digest(sha256: str, wanted: Digest) -> bool:
    if wanted.algorithm == "sha256":
        return sha256 == wanted.hex
    with suppress(DamagedFileError), open_kept(sha256) as content:
        return checksums.has_digest(content, wanted)
    return False


def send_kept(sha256: str, file_name: str, content_type: str = BINARY) -> Response:
    """With ranges. If the address may have given other bytes before, refuse a blind resume first.

    `content_type` must be one of our own choosing. Anything but plain text is sent as a download.
    """
    headers = _headers(sha256, file_name, content_type)
    if request.if_none_match.contains_weak(sha256):
        return Response(status=304, headers=headers)
    return _send(open_kept(sha256), headers)


def send_exactly(content: Content, file_name: str, content_type: str) -> Response:
    """Takes over a file that was asked for by its checksum, and sends it as a kept one is sent."""
    if not (sha256 := content.sha256):
        with site().long_wait():
            sha256 = content.hash()
    headers = _headers(sha256, file_name, content_type)
    if request.if_none_match.contains_weak(sha256):
        content.close()
        return Response(status=304, headers=headers)
    return _send(content, headers)


def _send(content: Content, headers: dict[str, str]) -> Response:
    return send_content(content, headers, allow_range=resuming.matches_if_range(headers["ETag"]))


def _headers(sha256: str, file_name: str, content_type: str) -> dict[str, str]:
    headers = {
        **SANDBOX,
        **repr_digest(sha256),
        "Content-Type": content_type,
        "ETag": f'"{sha256}"',
        "Accept-Ranges": "bytes",
        "Cache-Control": "public, no-cache",
        **NOT_INDEXED,
    }
    if not content_type.startswith("text/plain"):
        headers["Content-Disposition"] = attachment(file_name)
    return headers
