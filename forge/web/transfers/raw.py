"""Raw files, sent so that a browser never runs one as a page of this site."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain

from flask import Blueprint, Response, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.content import Content
from forge.base.errors import NotFoundError
from forge.git.process import Limits
from forge.git.trees import Entry, stream_blob
from forge.markup.encodings import is_binary
from forge.markup.files import image_type
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.web.repository import Place, locate, locate_as_github, reading
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers import cached, checksums, resuming
from forge.web.transfers.earlier_files import earlier_places
from forge.web.transfers.files import SANDBOX, HeadersOnly, attachment
from forge.web.urls import Links

blueprint = Blueprint("raw", __name__, url_prefix=MIRROR)

_Locate = Callable[[Mirror, str], Place]

_IN_MEMORY_BYTES = 2**20
_TEXT = "text/plain; charset=utf-8"


@blueprint.get("/-/raw/<path:ref_and_path>")
def gitlab_file(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    return _send_file(mirror, ref_and_path, locate)


@blueprint.get("/raw/<path:ref_and_path>")
def github_file(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    return _send_file(mirror, ref_and_path, locate_as_github)


def is_raw_wanted() -> bool:
    """As in GitHub's links from a file's page to the file itself."""
    return request.args.get("raw") in ("true", "1")


def _send_file(mirror: Mirror, ref_and_path: str, find: _Locate) -> ResponseReturnValue:
    if wanted := checksums.wanted_digest():
        return _send_wanted(mirror, ref_and_path, find, wanted)
    place = find(mirror, ref_and_path)
    with reading(mirror) as reader:
        entry = place.entry(reader)
    if entry.kind in ("folder", "submodule"):
        return redirect(Links(mirror).code("tree", place.revision, place.path))
    checksums.note_made_from([place.revision.commit_id])
    resuming.refuse_blind_resume_if_moved(mirror, place.revision)
    response = send_blob(mirror, entry)
    if place.revision.kind == "commit":
        response.headers["Cache-Control"] = "public, max-age=3600"
    return response


def _send_wanted(mirror: Mirror, ref_and_path: str, find: _Locate, wanted: Digest) -> Response:
    now: Place | None = None
    with suppress(NotFoundError):
        now = find(mirror, ref_and_path)
    places: Iterable[Place] = [now] if now else []
    if checksums.is_pinning():
        places = chain(places, earlier_places(mirror, ref_and_path, now))
    for place in places:
        try:
            with reading(mirror) as reader:
                entry = place.entry(reader)
        except NotFoundError:
            continue
        if entry.kind in ("file", "link") and _has_digest(mirror, entry, wanted):
            checksums.note_made_from([place.revision.commit_id])
            return send_blob(mirror, entry)
    raise checksums.not_given(wanted)


def _has_digest(mirror: Mirror, entry: Entry, wanted: Digest) -> bool:
    if (content := _size_and_small_content(mirror, entry)[1]) is not None:
        return hashlib.new(wanted.algorithm, content).hexdigest() == wanted.hex
    with _cached_copy(mirror, entry) as copy:
        return checksums.has_digest(copy, wanted)


def _size_and_small_content(mirror: Mirror, entry: Entry) -> tuple[int, bytes | None]:
    with reading(mirror) as reader:
        size = reader.repository.size(entry.id)
        return size, reader.repository.content(entry.id) if size <= _IN_MEMORY_BYTES else None


def _product(mirror: Mirror, entry: Entry) -> cached.Product:
    return cached.Product(mirror, entry.id, made_from=[entry.id])


def _cached_copy(mirror: Mirror, entry: Entry) -> Content:
    store = site().store
    limits = Limits(store.settings.archive_timeout)
    return cached.produced(
        _product(mirror, entry),
        lambda _: stream_blob(store.repository(mirror.id), entry.id, limits),
    )


def send_blob(mirror: Mirror, entry: Entry) -> Response:
    headers = {**SANDBOX, "ETag": f'"{entry.id}"', "Accept-Ranges": "bytes"}
    if request.if_none_match.contains_weak(entry.id):
        return Response(status=304, headers=headers)
    size, content = _size_and_small_content(mirror, entry)
    if content is not None:
        response = Response(content, headers=headers | _presentation(entry.name, content))
        response.make_conditional(request, accept_ranges=True, complete_length=size)
        return response
    if request.method == "HEAD":
        headers |= {"Content-Length": str(size), **_presentation(entry.name, b"\0")}
        return HeadersOnly(headers=headers)
    copy = _cached_copy(mirror, entry)
    headers |= _presentation(entry.name, copy.read(8000))
    allow_range = resuming.matches_if_range(headers["ETag"])
    return cached.send(_product(mirror, entry), copy, headers, allow_range=allow_range)


def _presentation(name: str, start: bytes) -> dict[str, str]:
    kind = image_type(name) or ("application/octet-stream" if is_binary(start) else _TEXT)
    # An SVG can hold scripts, so its address gives a download. An <img> still shows it.
    is_download = kind in ("application/octet-stream", "image/svg+xml")
    if is_download or request.args.get("inline") == "false":
        return {"Content-Type": kind, "Content-Disposition": attachment(name)}
    return {"Content-Type": kind}
