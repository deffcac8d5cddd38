"""Tells the go command which repository holds an import path, when it asks with `?go-get=1`."""

from flask import Response, g, request
from markupsafe import Markup

from forge.db import mirrors
from forge.records.hosts import Host
from forge.web.routing import is_api_request, mirror_path, request_path
from forge.web.site import site
from forge.web.urls import absolute, encode

_TAG = Markup('<!doctype html>\n<meta name="go-import" content="{} git {}">\n')


def is_go_request() -> bool:
    is_asking = b"go-get" in request.query_string and request.args.get("go-get") == "1"
    return is_asking and request.method in ("GET", "HEAD") and not is_api_request()


def answer_if_asked() -> Response | None:
    """Call this before any view, because a package may be named like a page, such as `tags`."""
    return _repository_at(mirror_path(), 200) if "mirror" in g and is_go_request() else None


def missing_mirror() -> Response:
    """The answer never depends on whether the name is taken, so a private mirror stays hidden.

    Go often asks without the login that git has. As on GitLab, the answer then guesses that the
    repository is OWNER/REPO. Go reads the tag whatever the status is.
    """
    with site().store.db.reading() as connection:
        may_be_private = mirrors.any_is_private(connection)
    if not may_be_private:
        return Response("There is no such mirror.\n", 404, mimetype="text/plain")
    segments = [segment for segment in request_path().split("/") if segment]
    host = Host.parse(segments[0]) if segments else None
    length = 3 if host and host.is_certain else 2
    return _repository_at(encode("/" + "/".join(segments[:length])), 404)


def _repository_at(path: str, status: int) -> Response:
    """Go compares the prefix with the import path letter by letter, so it is never corrected."""
    url = absolute(request.script_root + path)
    return Response(_TAG.format(url.partition("://")[2], f"{url.removesuffix('.git')}.git"), status)
