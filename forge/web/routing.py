"""Finds the mirror that a URL names, then routes the rest of the URL.

A mirror's name has any number of segments, so only the database can say where it ends. Views of
a mirror are registered under a placeholder, `MIRROR`, `PROJECT` or `REPO`, and receive the mirror
itself. This is the one place where a private mirror is hidden, for every route.

Once a mirror is found, `g.mirror` is that mirror, and `g.address` is the path with the placeholder
in place of its name, such as `/:mirror/archive/v1.tar.gz`.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote

from flask import current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestURITooLarge
from werkzeug.routing import BaseConverter, PathConverter

from forge.base.errors import NotFoundError
from forge.base.text import from_bytes, to_bytes
from forge.records.mirrors import Group
from forge.store.finding import Finder
from forge.web import addresses
from forge.web.access import visitor_token
from forge.web.addresses import API as API
from forge.web.addresses import GITHUB_API as GITHUB_API
from forge.web.addresses import MIRROR as MIRROR
from forge.web.addresses import PROJECT as PROJECT
from forge.web.addresses import REPO as REPO
from forge.web.addresses import ApiEntry, Meaning, decode
from forge.web.site import site

MAX_URL_BYTES = 16384
MAX_URL_SEGMENTS = 300

GROUP = "/:group"

_SITE_SEGMENTS = ("-", "robots.txt", "favicon.ico")


def request_path() -> str:
    """The decoded path. Unlike `request.path`, it keeps bytes that are not UTF-8."""
    return from_bytes(request.environ["PATH_INFO"].encode("latin-1"))


def raw_argument(name: str) -> str:
    """Like `request.args`, but keeps bytes that are not UTF-8, as a name from git may have."""
    for pair in request.query_string.split(b"&"):
        key, _, value = pair.partition(b"=")
        if key == name.encode():
            return decode(value.replace(b"+", b" "))
    return ""


def raw_path() -> str:
    """The path as it was sent, in which `%2F` is not yet a slash."""
    path = re.sub(r"^https?://[^/]*", "", request.environ["REQUEST_URI"].partition("?")[0])
    if path.startswith(f"{request.script_root}/"):
        path = path.removeprefix(request.script_root)
    return quote(path, safe="/%:")


def api_entry() -> ApiEntry | None:
    """Which API the request is for, and by which way the client came, which links must keep."""
    meaning: Meaning | None = g.get("meaning")
    return meaning.entry if meaning else addresses.api_entry(_segments(request_path()))


def is_api_request() -> bool:
    return api_entry() is not None


def mirror_path() -> str:
    """The request's encoded path up to the end of the mirror's name, as the client spelled it."""
    return "".join(f"/{quote(to_bytes(segment), safe=':')}" for segment in g.meaning.spelling)


class AnyPath(PathConverter):
    part_isolating = False
    regex = r"[^/][\s\S]*?"  # a file's name may hold a newline


class Encoded(BaseConverter):
    """One segment of an API path, such as `feature%2Fx`."""

    def to_python(self, value: str) -> str:
        return decode(value)


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]


def route_request() -> None:
    """Replaces Flask's choice of view, for every path that may start with a mirror's name.

    An address with no route does not raise here, since a pin or Go's meta tag may answer it.
    """
    path = request_path()
    segments = _segments(path)
    if len(path) + len(request.query_string) > MAX_URL_BYTES or len(segments) > MAX_URL_SEGMENTS:
        raise RequestURITooLarge
    if not segments or (segments[0] in _SITE_SEGMENTS and not addresses.is_upload_by_id(segments)):
        return
    token = visitor_token()
    with site().store.db.reading() as connection:
        finder = Finder(connection, token)
        meaning = _route_first(addresses.meanings(finder, segments, _segments(raw_path())))
        # Only what would otherwise be missing can be a group, so no address changes its meaning.
        if not request.url_rule and _may_be_group(segments) and (group := finder.group(segments)):
            _route_to(group)
            return
    if meaning is None:
        name = segments[: segments.index("-", 1)] if "-" in segments[1:] else segments
        raise NotFoundError("mirror", "/".join(name))
    g.meaning = meaning
    if meaning.mirror:
        g.mirror, g.address = meaning.mirror, meaning.address
        request.view_args = {**(request.view_args or {}), "mirror": meaning.mirror}
    if "\0" in path:
        raise NotFound


def _may_be_group(segments: list[str]) -> bool:
    is_for_a_page = request.method in ("GET", "HEAD") and "go-get" not in request.args
    return is_for_a_page and not addresses.api_entry(segments)


def _route_to(group: Group) -> None:
    request.url_rule, _ = current_app.url_map.bind("").match(GROUP, return_rule=True)
    request.view_args, request.routing_exception = {"group": group}, None


def _route_first(meanings: Iterable[Meaning]) -> Meaning | None:
    """Routes the first meaning that has a view. Without one, the longest name is the best guess."""
    adapter = current_app.url_map.bind("")
    request.url_rule = request.view_args = None
    viewless = []
    for meaning in meanings:
        try:
            rule, arguments = adapter.match(meaning.address, request.method, return_rule=True)
        except HTTPException as refusal:
            request.routing_exception = refusal
            if isinstance(refusal, MethodNotAllowed):
                return meaning
            viewless.append(meaning)
        else:
            request.url_rule, request.view_args = rule, dict(arguments)
            request.routing_exception = None
            return meaning
    return min(viewless, key=lambda each: len(each.rest), default=None)
