"""Source archives, under GitLab's and GitHub's URLs."""

import base64

from flask import Blueprint, Response, request
from werkzeug.exceptions import NotFound

from forge.archives import addresses
from forge.archives.formats import Format, split_format
from forge.archives.service import Order
from forge.archives.spec import Archive, Recipe, Shape
from forge.base.content import Content
from forge.base.errors import CannotResumeError
from forge.base.sums import sha256sum_line
from forge.records.mirrors import Mirror
from forge.web import arguments
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site
from forge.web.transfers import cached, resuming
from forge.web.transfers.files import HeadersOnly, attachment, send_content
from forge.web.urls import Links, absolute

blueprint = Blueprint("downloads", __name__, url_prefix=MIRROR)

_CHECKSUM = ".sha256"


def _split_suffixes(name: str) -> tuple[str, Format, bool]:
    parts = split_format(name.removesuffix(_CHECKSUM))
    if parts is None:
        raise NotFound
    return *parts, name.endswith(_CHECKSUM)


@blueprint.get("/-/archive/<path:name>")
def gitlab(mirror: Mirror, name: str) -> Response:
    ref, archive_format, wants_checksum = _split_suffixes(name)
    # Whoever adds .sha256 to a link copied from a page adds it to the query.
    typed_type = raw_argument("ref_type")
    ref_type = arguments.ref_type(typed_type.removesuffix(_CHECKSUM))
    archive = addresses.gitlab_archive(
        site().store, mirror, ref, archive_format, ref_type, raw_argument("path")
    )
    if wants_checksum or typed_type.endswith(_CHECKSUM):
        return _send_checksum(mirror, archive)
    return send_archive(mirror, archive)


@blueprint.get("/archive/<path:name>")
def github(mirror: Mirror, name: str) -> Response:
    ref, archive_format, wants_checksum = _split_suffixes(name)
    archive = addresses.github_archive(site().store, mirror, ref, archive_format)
    return _send_checksum(mirror, archive) if wants_checksum else send_archive(mirror, archive)


@blueprint.get("/<any(tarball, zipball):kind>")
@blueprint.get("/<any(tarball, zipball):kind>/<path:ref>")
def github_legacy(mirror: Mirror, kind: str, ref: str = "HEAD") -> Response:
    archive_format = Format.ZIP if kind == "zipball" else Format.TAR_GZ
    archive = addresses.github_legacy_archive(
        site().store, mirror, ref.removesuffix(_CHECKSUM), archive_format
    )
    return (
        _send_checksum(mirror, archive)
        if ref.endswith(_CHECKSUM)
        else send_archive(mirror, archive)
    )


def find_or_build(order: Order) -> Content:
    archives = site().archives
    return cached.found_or_built(
        order.cache_key, archives.find(order), lambda: archives.build(order)
    )


def send_archive(mirror: Mirror, archive: Archive) -> Response:
    order = site().archives.order(mirror, archive)
    headers = _headers(order)
    if request.if_none_match.contains_weak(order.version):
        return Response(status=304, headers=headers)
    resuming.refuse_blind_resume_if_moved(mirror, archive.revision)
    if request.method == "HEAD":
        return _send_headers(order, headers)
    return _send(order, find_or_build(order), headers)


def _send_headers(order: Order, headers: dict[str, str]) -> Response:
    """Builds nothing, so the length and the digest are sent only if the file is there."""
    archives = site().archives
    if found := archives.find(order):
        return _send(order, found, headers)
    with site().costly_read():
        if found := archives.find_kept(order):
            return _send(order, found, headers)
        substitutes = archives.attributes(order.archive).substitutes
    return HeadersOnly(headers=headers if substitutes else headers | _immutable_link(order))


def _send(order: Order, content: Content, headers: dict[str, str]) -> Response:
    try:
        allow_range = _may_send_part(order, content)
    except BaseException:
        content.close()
        raise
    if content.sha256:
        digest = base64.b64encode(bytes.fromhex(content.sha256)).decode()
        headers = headers | {"Repr-Digest": f"sha-256=:{digest}:"}
    # With export-subst, the commit's own address can give other files than this one has.
    if not content.substitutes:
        headers = headers | _immutable_link(order)
    return send_content(content, headers, allow_range=allow_range)


def _may_send_part(order: Order, content: Content) -> bool:
    is_exact = order.archive.recipe is not Recipe.FAST
    if "If-Range" in request.headers:
        # Two builds of an export-subst archive have one ETag, but can differ.
        is_stable = not content.substitutes or (is_exact and _was_always_the_same(order))
        return is_stable and resuming.matches_if_range(f'"{order.version}"')
    if is_exact and resuming.is_blind_resume() and not _was_always_the_same(order):
        raise CannotResumeError
    return True


def _was_always_the_same(order: Order) -> bool:
    record = site().archives.record_of(order)
    return record is not None and not record.changed and not record.provisional


def _headers(order: Order) -> dict[str, str]:
    archive = order.archive
    content_type = "application/octet-stream"
    if archive.format is Format.ZIP:
        content_type = "application/zip"
    elif archive.format is Format.TAR_GZ and archive.shape is Shape.GITHUB:
        content_type = "application/x-gzip"
    # A browser must ask again for any name that can move, or it would show an older commit.
    lifetime = "max-age=3600" if archive.revision.is_named_by_id else "no-cache"
    return {
        "Content-Type": content_type,
        "Content-Disposition": attachment(archive.file_name),
        "ETag": f'"{order.version}"',
        "Accept-Ranges": "bytes",
        "Cache-Control": f"public, {lifetime}",
        "X-Robots-Tag": "noindex, nofollow",
    }


def _immutable_link(order: Order) -> dict[str, str]:
    archive, commit_id = order.archive, order.archive.commit_id
    url = Links(order.mirror).archive(commit_id, archive.format, path=archive.path, rev=commit_id)
    return {"Link": f'<{absolute(url)}>; rel="immutable"'}  # Nix reads only this exact form


def _send_checksum(mirror: Mirror, archive: Archive) -> Response:
    if request.method == "HEAD":
        return HeadersOnly(mimetype="text/plain")
    with find_or_build(site().archives.order(mirror, archive)) as content, site().long_wait():
        sha256 = content.sha256 or content.hash()
    return Response(sha256sum_line(sha256, archive.file_name), mimetype="text/plain")
