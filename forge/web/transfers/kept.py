"""Sends a kept file. The caller has found it through a mirror that the visitor may see."""

from flask import Response, request

from forge.base.content import Content
from forge.base.errors import DamagedFileError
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


def send_kept(sha256: str, file_name: str, content_type: str = BINARY) -> Response:
    """With ranges. If the address may have given other bytes before, refuse a blind resume first.

    `content_type` must be one of our own choosing. Anything but plain text is sent as a download.
    """
    etag = f'"{sha256}"'
    headers = {
        **SANDBOX,
        **repr_digest(sha256),
        "Content-Type": content_type,
        "ETag": etag,
        "Accept-Ranges": "bytes",
        "Cache-Control": "public, no-cache",
        "X-Robots-Tag": "noindex, nofollow",
    }
    if not content_type.startswith("text/plain"):
        headers["Content-Disposition"] = attachment(file_name)
    if request.if_none_match.contains_weak(sha256):
        return Response(status=304, headers=headers)
    return send_content(open_kept(sha256), headers, allow_range=resuming.matches_if_range(etag))
