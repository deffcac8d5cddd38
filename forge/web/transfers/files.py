"""Sends a file, finished or still growing, without holding a thread for a slow reader."""

import base64
import re
from collections.abc import Callable, Iterator
from typing import IO, cast
from urllib.parse import quote

from flask import Response, request
from werkzeug.wsgi import wrap_file

from forge.base.content import Content
from forge.base.growing import Growing
from forge.base.text import printable

BINARY = "application/octet-stream"
NOT_INDEXED = {"X-Robots-Tag": "noindex, nofollow"}
# So that a browser never runs a file as a page of this site.
SANDBOX = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}
# In the WSGI environment: the server's function that takes over a growing file as the body.
FOLLOW_KEY = "forge.follow"


class HeadersOnly(Response):
    """Answers HEAD for a file whose length is not known yet."""

    automatically_set_content_length = False


def attachment(file_name: str) -> str:
    """A Content-Disposition with a safe ASCII name, and the true one where that differs."""
    name = printable(file_name)
    plain = re.sub(r'[^ -~]|["%\\]', "_", name)
    header = f'attachment; filename="{plain}"'
    return header if plain == name else f"{header}; filename*=UTF-8''{quote(name, safe='')}"


def repr_digest(sha256: str) -> dict[str, str]:
    return {"Repr-Digest": f"sha-256=:{base64.b64encode(bytes.fromhex(sha256)).decode()}:"}


def send_content(file: Content, headers: dict[str, str], *, allow_range: bool) -> Response:
    """Takes over the file. Werkzeug's own ranges would be copied on the request's thread."""
    size = file.size
    start, end, status = 0, size, 200
    if allow_range and (wanted := _requested_range(size)):
        start, end = wanted
        if start >= end:
            file.close()
            return Response(status=416, headers={"Content-Range": f"bytes */{size}"})
        status, headers = 206, {**headers, "Content-Range": f"bytes {start}-{end - 1}/{size}"}
    file.seek(start)
    # Waitress stops at Content-Length.
    headers = {**headers, "Content-Length": str(end - start)}
    body = wrap_file(request.environ, cast(IO[bytes], file))
    return Response(body, status, headers, direct_passthrough=True)


def can_follow() -> bool:
    """Whether this request may get a growing file. Over HTTP/1.0, a cut answer looks whole."""
    is_plain_get = request.method != "HEAD" and "Range" not in request.headers
    return is_plain_get and not _passes_http_1_0() and FOLLOW_KEY in request.environ


def _passes_http_1_0() -> bool:
    """Each proxy's entry in `Via` starts with the protocol in which it received the request."""
    entries = request.headers.get("Via", "").split(",")
    before_proxy = any(entry.strip().removeprefix("HTTP/").startswith("1.0 ") for entry in entries)
    return before_proxy or request.environ.get("SERVER_PROTOCOL") != "HTTP/1.1"


def send_growing(file: Growing, headers: dict[str, str], size: int | None = None) -> Response:
    """Takes over the file. If its writer fails, or its size is another, the connection is reset."""
    headers = {**headers, "X-Accel-Buffering": "no"}  # or nginx may collect it before passing it on
    if size is not None:
        headers["Content-Length"] = str(size)
    body = _HandOver(file, request.environ[FOLLOW_KEY])
    return Response(body, headers=headers, direct_passthrough=True)


class _HandOver:
    """A WSGI body that gives its file to the server at the moment when it would be sent."""

    def __init__(self, file: Growing, follow: Callable[[Growing], None]) -> None:
        self._file = file
        self._follow = follow
        self._is_ours = True

    def __iter__(self) -> Iterator[bytes]:
        self._follow(self._file)
        self._is_ours = False
        return iter(())

    def close(self) -> None:
        if self._is_ours:
            self._file.close()


def _requested_range(size: int) -> tuple[int, int] | None:
    """Several ranges, or a malformed one, get the whole file, as RFC 9110 allows."""
    wanted = request.range
    if not wanted or wanted.units != "bytes" or len(wanted.ranges) != 1:
        return None
    start, end = wanted.ranges[0]
    if start < 0:  # the last so many bytes
        start = max(size + start, 0)
    return start, (size if end is None else min(end, size))
