"""Raw files and patches, sent so that a browser never runs one as a page of this site."""

from collections.abc import Callable

from flask import Blueprint, Response, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.content import Content
from forge.git import diffs
from forge.git.process import Limits
from forge.git.trees import Entry, stream_blob
from forge.markup.encodings import is_binary
from forge.records.mirrors import Mirror
from forge.web import compression
from forge.web.repository import locate, reading
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers import cached, resuming
from forge.web.transfers.files import HeadersOnly, attachment, send_content
from forge.web.urls import Links

blueprint = Blueprint("raw", __name__, url_prefix=MIRROR)

_IN_MEMORY_BYTES = 2**20
_TEXT = "text/plain; charset=utf-8"
_SANDBOX = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}
_IMAGES = {
    **{suffix: f"image/{suffix}" for suffix in ("png", "gif", "jpeg", "webp", "avif", "bmp")},
    "jpg": "image/jpeg",
    "ico": "image/x-icon",
    "svg": "image/svg+xml",
}
_PATCH_STREAMS = {"diff": diffs.stream_diff, "patch": diffs.stream_patches}


def image_type(file_name: str) -> str | None:
    return _IMAGES.get(file_name.rpartition(".")[2].lower()) if "." in file_name else None


@blueprint.get("/-/raw/<path:ref_and_path>")
def file(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    place = locate(mirror, ref_and_path)
    with reading(mirror) as reader:
        entry = place.entry(reader)
    if entry.kind in ("folder", "submodule"):
        return redirect(Links(mirror).code("tree", place.revision, place.path))
    resuming.refuse_blind_resume_if_moved(mirror, place.revision)
    response = send_blob(mirror, entry)
    if place.revision.kind == "commit":
        response.headers["Cache-Control"] = "public, max-age=3600"
    return response


def send_blob(mirror: Mirror, entry: Entry) -> Response:
    headers = {**_SANDBOX, "ETag": f'"{entry.id}"', "Accept-Ranges": "bytes"}
    if request.if_none_match.contains_weak(entry.id):
        return Response(status=304, headers=headers)
    with reading(mirror) as reader:
        size = reader.repository.size(entry.id)
        content = reader.repository.content(entry.id) if size <= _IN_MEMORY_BYTES else None
    if content is not None:
        response = Response(content, headers=headers | _presentation(entry.name, content))
        response.make_conditional(request, accept_ranges=True, complete_length=size)
        return response
    if request.method == "HEAD":
        headers |= {"Content-Length": str(size), **_presentation(entry.name, b"\0")}
        return HeadersOnly(headers=headers)
    limits = Limits(site().store.settings.archive_timeout)
    product = cached.Product(mirror, entry.id, made_from=[entry.id])
    copy = cached.produced(product, lambda _: stream_blob(reader.path, entry.id, limits))
    headers |= _presentation(entry.name, copy.read(8000))
    return _send_cached(
        product, copy, headers, allow_range=resuming.matches_if_range(headers["ETag"])
    )


def _presentation(name: str, start: bytes) -> dict[str, str]:
    kind = image_type(name) or ("application/octet-stream" if is_binary(start) else _TEXT)
    # An SVG can hold scripts, so its address gives a download. An <img> still shows it.
    is_download = kind in ("application/octet-stream", "image/svg+xml")
    if is_download or request.args.get("inline") == "false":
        return {"Content-Type": kind, "Content-Disposition": attachment(name)}
    return {"Content-Type": kind}


def split_patch_suffix(name: str) -> tuple[str, str | None]:
    stem, _, suffix = name.rpartition(".")
    return (stem, suffix) if stem and suffix in _PATCH_STREAMS else (name, None)


def send_diff_from_base(
    mirror: Mirror, version: str, find_base: Callable[[], str | None], new: str
) -> Response:
    """For a diff whose base must be read from git, which a client that has it is spared.

    `version` is its ETag, and holds every commit id that decides the base.
    """
    if request.if_none_match.contains_weak(version):
        return Response(status=304, headers=_patch_headers(version))
    old = find_base()
    # A base that a shallow mirror lacks may arrive later, and the diff will then be another.
    return send_patch(mirror, "diff", old, new, version if old else None)


def _patch_headers(version: str) -> dict[str, str]:
    return {**_SANDBOX, "Content-Type": _TEXT, "ETag": f'W/"{version}"'}


def send_patch(
    mirror: Mirror, suffix: str, old: str | None, new: str, version: str | None = None
) -> Response:
    key = f"{suffix}-{old}-{new}"
    headers = _patch_headers(version or key)
    if request.if_none_match.contains_weak(version or key):
        return Response(status=304, headers=headers)
    if request.method == "HEAD":
        return HeadersOnly(headers=headers)
    store, stream = site().store, _PATCH_STREAMS[suffix]
    product = cached.Product(mirror, key, made_from=[old, new] if old else [new])
    patch = cached.produced(
        product, lambda limits: stream(store.repository(mirror.id), old, new, limits)
    )
    return _send_cached(product, patch, headers, allow_range=False)


def _send_cached(
    product: cached.Product, file: Content, headers: dict[str, str], *, allow_range: bool
) -> Response:
    if not (compression.is_text(headers["Content-Type"]) and compression.is_wanted(file.size)):
        return send_content(file, headers, allow_range=allow_range)
    with file:
        packed = cached.compressed(product, file)
    response = send_content(packed, headers, allow_range=False)
    compression.mark_as_compressed(response)
    return response
