"""Raw files, sent so that a browser never runs one as a page of this site."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain

from flask import Blueprint, Response, g, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.content import Content
from forge.base.errors import NoLfsContentError, NotFoundError
from forge.git.lfs import pointer_in
from forge.git.process import Limits
from forge.git.trees import Entry, stream_blob
from forge.records.files import Digest
from forge.records.github_hosts import MEDIA_HOST, RAW_HOSTS
from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror
from forge.web.repository import Place, locate, locate_as_github, reading
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers import cached, checksums, lfs_content, resuming
from forge.web.transfers.earlier_files import earlier_places
from forge.web.transfers.files import SANDBOX, HeadersOnly
from forge.web.transfers.presenting import START_BYTES, UNREAD, presentation
from forge.web.urls import Links

blueprint = Blueprint("raw", __name__, url_prefix=MIRROR)

_Locate = Callable[[Mirror, str], Place]

_IN_MEMORY_BYTES = 2**20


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
    is_blob_wanted = g.meaning.file_host in RAW_HOSTS
    response = send_blob(mirror, entry) if is_blob_wanted else send_checked_out(mirror, entry)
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
        if entry.kind in ("file", "link") and (answer := _send_if_it_has(mirror, entry, wanted)):
            checksums.note_made_from([place.revision.commit_id])
            return answer
    raise checksums.not_given(wanted)


def _send_if_it_has(mirror: Mirror, entry: Entry, wanted: Digest) -> Response | None:
    """A Git LFS file's address may have given its pointer or its content, so either counts."""
    if _has_digest(mirror, entry, wanted):
        return send_blob(mirror, entry)
    if g.meaning.file_host not in RAW_HOSTS and (found := _find_pointer(mirror, entry)):
        return lfs_content.send_if_it_has(mirror, found[0], entry.name, wanted)
    return None


def _find_pointer(mirror: Mirror, entry: Entry) -> tuple[Pointer, int] | None:
    """The pointer in the file, and the file's size. As on GitLab, attributes play no part."""
    with reading(mirror) as reader:
        pointer = pointer_in(reader.repository, entry.id) if entry.kind == "file" else None
        return (pointer, reader.repository.size(entry.id)) if pointer else None


def send_checked_out(mirror: Mirror, entry: Entry) -> Response:
    """Like `send_blob`, but a pointer stands for its content if the mirror has `--lfs`."""
    is_media = g.meaning.file_host == MEDIA_HOST
    is_pointer_special = mirror.options.lfs or is_media or resuming.is_blind_resume()
    found = _find_pointer(mirror, entry) if is_pointer_special else None
    if not found:
        return send_blob(mirror, entry)
    pointer, text_bytes = found
    if mirror.options.lfs:
        # The client may hold the pointer, from before `--lfs`.
        resuming.refuse_blind_resume_from(range(text_bytes + 1))
        return lfs_content.send(mirror, pointer, entry.name)
    if is_media:
        raise NoLfsContentError("off")
    # The client holds part of the content, and would take 416 to mean that it has all.
    resuming.refuse_blind_resume_from(range(text_bytes + 1, pointer.size))
    return send_blob(mirror, entry)


def _has_digest(mirror: Mirror, entry: Entry, wanted: Digest) -> bool:
    _, content = _size_and_small_content(mirror, entry)
    if content is not None:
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
        response = Response(content, headers=headers | presentation(entry.name, content))
        response.make_conditional(request, accept_ranges=True, complete_length=size)
        return response
    if request.method == "HEAD":
        headers |= {"Content-Length": str(size), **presentation(entry.name, UNREAD)}
        return HeadersOnly(headers=headers)
    copy = _cached_copy(mirror, entry)
    headers |= presentation(entry.name, copy.read(START_BYTES))
    allow_range = resuming.matches_if_range(headers["ETag"])
    return cached.send(_product(mirror, entry), copy, headers, allow_range=allow_range)
