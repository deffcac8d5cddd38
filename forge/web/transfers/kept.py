"""Sends a kept file. The caller has found it through a mirror that the visitor may see."""

from contextlib import suppress

from flask import Response, request

from forge.base.content import Content
from forge.base.errors import DamagedFileError
from forge.db import kept_files
from forge.records.mirrors import Mirror
from forge.web.site import site
from forge.web.transfers import resuming
from forge.web.transfers.files import SANDBOX, attachment, repr_digest, send_content

BINARY = "application/octet-stream"


def open_kept(sha256: str) -> Content:
    files = site().store.files
    if content := files.open_if_verified(sha256):
        return content
    with site().long_wait():
        if content := files.open(sha256):
            return content
    raise DamagedFileError(files.path(sha256))


def find_kept(mirror: Mirror, sha256: str) -> Content | None:
    """Only if this mirror holds it."""
    with site().store.db.reading() as connection:
        is_held = kept_files.holders_of(connection, mirror.id, sha256)
    with suppress(DamagedFileError):
        return open_kept(sha256) if is_held else None
    return None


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
        "X-Robots-Tag": "noindex, nofollow",
    }
    if not content_type.startswith("text/plain"):
        headers["Content-Disposition"] = attachment(file_name)
    return headers
