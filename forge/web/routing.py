"""Finds the mirror that a URL names, then routes the rest of the URL.

A mirror's name has any number of segments, so only the database can say where it ends. Views of
a mirror are registered under a placeholder, `MIRROR` or `PROJECT`, and receive the mirror itself.
This is the one place where a private mirror is hidden, for every route.
"""

import re
from urllib.parse import quote, unquote_to_bytes

from flask import current_app, g, request
from werkzeug.exceptions import NotFound, RequestURITooLarge
from werkzeug.routing import BaseConverter, PathConverter

from forge.base.errors import NotFoundError
from forge.base.text import fold, from_bytes
from forge.db import mirrors
from forge.records.mirrors import MAX_NAME_SEGMENTS, Mirror
from forge.web.access import visitor_token
from forge.web.site import site

MIRROR = "/:mirror"
API = "/api/v4"
PROJECT = f"{API}/projects/:mirror"
MAX_URL_BYTES = 16384
MAX_URL_SEGMENTS = 300

_SITE_SEGMENTS = ("-", "robots.txt", "favicon.ico")


def request_path() -> str:
    """The decoded path. Unlike `request.path`, it keeps bytes that are not UTF-8."""
    return from_bytes(request.environ["PATH_INFO"].encode("latin-1"))


def raw_argument(name: str) -> str:
    """Like `request.args`, but keeps bytes that are not UTF-8, as a name from git may have."""
    for pair in request.query_string.split(b"&"):
        key, _, value = pair.partition(b"=")
        if key == name.encode():
            return _decode(value.replace(b"+", b" "))
    return ""


def raw_path() -> str:
    """The path as it was sent, in which `%2F` is not yet a slash."""
    path = re.sub(r"^https?://[^/]*", "", request.environ["REQUEST_URI"].partition("?")[0])
    if path.startswith(f"{request.script_root}/"):
        path = path.removeprefix(request.script_root)
    return quote(path, safe="/%")


def is_api_request() -> bool:
    return request_path().lstrip("/").partition("/")[0] == "api"


class AnyPath(PathConverter):
    part_isolating = False
    regex = r"[^/][\s\S]*?"  # a file's name may hold a newline


class Encoded(BaseConverter):
    """One segment of an API path, such as `feature%2Fx`."""

    def to_python(self, value: str) -> str:
        return _decode(value)


def _decode(segment: str | bytes) -> str:
    return from_bytes(unquote_to_bytes(segment))


def route_request() -> None:
    path = request_path()
    segments = [segment for segment in path.split("/") if segment]
    if len(path) + len(request.query_string) > MAX_URL_BYTES or len(segments) > MAX_URL_SEGMENTS:
        raise RequestURITooLarge
    if not segments or segments[0] in _SITE_SEGMENTS:
        return
    if is_api_request():
        segments = [segment for segment in raw_path().split("/") if segment]
        if segments[:3] != ["api", "v4", "projects"] or not segments[3:]:
            return
        prefix, g.mirror, rest = PROJECT, _find_project(_decode(segments[3])), segments[4:]
    else:
        prefix, (g.mirror, rest) = MIRROR, _find_mirror(segments)
    if "\0" in path:
        raise NotFound
    adapter = current_app.url_map.bind("")
    request.url_rule, arguments = adapter.match(
        "/".join([prefix, *rest]), request.method, return_rule=True
    )
    request.view_args = {**arguments, "mirror": g.mirror}
    request.routing_exception = None


def _find_project(id_or_name: str) -> Mirror:
    token = visitor_token()
    with site().store.db.reading() as connection:
        names = [id_or_name]
        if re.fullmatch("[0-9]{1,9}", id_or_name):
            names = mirrors.names(connection, int(id_or_name))
        for mirror in mirrors.visible_among(connection, names, token):
            return mirror
    raise NotFoundError("mirror", id_or_name)


def _find_mirror(segments: list[str]) -> tuple[Mirror, list[str]]:
    name = segments[: segments.index("-")] if "-" in segments else segments
    lengths = range(min(len(name), MAX_NAME_SEGMENTS), 0, -1)
    keys = {fold("/".join(name[:length])).removesuffix(".git"): length for length in lengths}
    token = visitor_token()
    with site().store.db.reading() as connection:
        found = mirrors.visible_among(connection, keys, token)
    # The query folds each key again, which for a few characters matches a different name.
    found = [each for each in found if fold(each.name) in keys]
    if not found:
        raise NotFoundError("mirror", "/".join(name))
    mirror = max(found, key=lambda each: keys[fold(each.name)])
    return mirror, segments[keys[fold(mirror.name)] :]
