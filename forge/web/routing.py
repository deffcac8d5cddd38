"""Finds the mirror that a URL names, then routes the rest of the URL.

A mirror's name has any number of segments, so only the database can say where it ends. Views of
a mirror are registered under `MIRROR`, a placeholder, and receive the mirror itself. This is the
one place where a private mirror is hidden, for every route.
"""

from urllib.parse import unquote_to_bytes

from flask import current_app, g, request
from werkzeug.exceptions import NotFound, RequestURITooLarge

from forge.db import mirrors
from forge.errors import NotFoundError
from forge.records import MAX_NAME_SEGMENTS, Mirror
from forge.text import fold, from_bytes
from forge.web.access import visitor_token
from forge.web.site import site

MIRROR = "/:mirror"
MAX_URL_BYTES = 16384
MAX_URL_SEGMENTS = 300

_SITE_SEGMENTS = ("-", "robots.txt", "favicon.ico")


def request_path() -> str:
    """The path, decoded once. Werkzeug's own would replace the bytes that are not UTF-8."""
    return from_bytes(request.environ["PATH_INFO"].encode("latin-1"))


def raw_argument(name: str) -> str:
    """A query value that is a name from git, and so may not be UTF-8."""
    for pair in request.query_string.split(b"&"):
        key, _, value = pair.partition(b"=")
        if key == name.encode():
            return from_bytes(unquote_to_bytes(value.replace(b"+", b" ")))
    return ""


def route_request() -> None:
    path = request_path()
    segments = [segment for segment in path.split("/") if segment]
    if len(path) + len(request.query_string) > MAX_URL_BYTES or len(segments) > MAX_URL_SEGMENTS:
        raise RequestURITooLarge
    if not segments or segments[0] in _SITE_SEGMENTS:
        return
    g.mirror, rest = _find_mirror(segments)
    if "\0" in path:
        raise NotFound
    adapter = current_app.url_map.bind("")
    request.url_rule, arguments = adapter.match(
        "/".join([MIRROR, *rest]), request.method, return_rule=True
    )
    request.view_args = {**arguments, "mirror": g.mirror}
    request.routing_exception = None


def _find_mirror(segments: list[str]) -> tuple[Mirror, list[str]]:
    name = segments[: segments.index("-")] if "-" in segments else segments
    lengths = range(min(len(name), MAX_NAME_SEGMENTS), 0, -1)
    keys = {fold("/".join(name[:length])).removesuffix(".git"): length for length in lengths}
    token = visitor_token()
    with site().store.db.reading() as connection:
        found = mirrors.visible_among(connection, keys, token)
    if not found:
        raise NotFoundError("mirror", "/".join(name))
    mirror = max(found, key=lambda each: len(each.name))
    return mirror, segments[keys[fold(mirror.name)] :]
