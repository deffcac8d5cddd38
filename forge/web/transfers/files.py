"""Sends a finished file, whole or in part, without holding a thread for a slow reader."""

import base64
import re
from typing import IO, cast
from urllib.parse import quote

from flask import Response, request
from werkzeug.wsgi import wrap_file

from forge.base.content import Content
from forge.base.text import printable

# So that a browser never runs a file as a page of this site.
SANDBOX = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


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


def _requested_range(size: int) -> tuple[int, int] | None:
    """Several ranges, or a malformed one, get the whole file, as RFC 9110 allows."""
    wanted = request.range
    if not wanted or wanted.units != "bytes" or len(wanted.ranges) != 1:
        return None
    start, end = wanted.ranges[0]
    return max(size + start, 0) if start < 0 else start, size if end is None else min(end, size)
