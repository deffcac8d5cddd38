"""Source archives, under GitLab's and GitHub's URLs."""

from collections.abc import Callable, Iterator
from functools import partial

from flask import Blueprint, Response, g, request
from werkzeug.exceptions import NotFound

from forge.archives import editions
from forge.archives.addresses import ArchiveAddress, Style, current_archive
from forge.archives.formats import Format, split_format
from forge.archives.linked import linked_archive
from forge.archives.service import Order
from forge.archives.spec import Archive, Shape
from forge.base.content import Content
from forge.cache.following import Followed
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.web import arguments
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site
from forge.web.transfers import cached, checksums, kept, resuming, whole_archives
from forge.web.transfers.cached import File
from forge.web.transfers.checksums import CHECKSUM_SUFFIX
from forge.web.transfers.files import (
    BINARY,
    NOT_INDEXED,
    HeadersOnly,
    attachment,
    can_follow,
    repr_digest,
    send_content,
    send_growing,
)
from forge.web.transfers.whole_archives import order_for
from forge.web.urls import LINKED_COMMIT, Links, absolute

blueprint = Blueprint("downloads", __name__, url_prefix=MIRROR)

_FOR_RESUMING = ("ETag", "Accept-Ranges")


def _split_suffixes(name: str) -> tuple[str, Format, bool]:
    """The ref, the format, and whether only the checksum is wanted."""
    parts = split_format(name.removesuffix(CHECKSUM_SUFFIX))
    if parts is None:
        raise NotFound
    return *parts, name.endswith(CHECKSUM_SUFFIX)


@blueprint.get("/-/archive/<path:name>")
def gitlab(mirror: Mirror, name: str) -> Response:
    ref, archive_format, wants_checksum = _split_suffixes(name)
    # Whoever adds .sha256 to a link copied from a page adds it to the query.
    typed_type = raw_argument("ref_type")
    ref_type = arguments.ref_type(typed_type.removesuffix(CHECKSUM_SUFFIX))
    path = raw_argument("path").strip("/")
    address = ArchiveAddress(Style.GITLAB, ref, archive_format, ref_type, path)
    wants_checksum = wants_checksum or typed_type.endswith(CHECKSUM_SUFFIX)
    return _send_maybe_linked(mirror, address, wants_checksum)


@blueprint.get("/archive/<path:name>")
def github(mirror: Mirror, name: str) -> Response:
    ref, archive_format, wants_checksum = _split_suffixes(name)
    address = ArchiveAddress(Style.GITHUB, ref, archive_format)
    return _send_maybe_linked(mirror, address, wants_checksum)


@blueprint.get("/<any(tarball, zipball):kind>")
@blueprint.get(
    "/<any(tarball, zipball, 'tar.gz', zip, 'legacy.tar.gz', 'legacy.zip'):kind>/<path:ref>"
)
def github_without_suffix(mirror: Mirror, kind: str, ref: str = "HEAD") -> Response:
    """`tarball` and `zipball` are github.com's forms, and the others codeload's."""
    style = Style.GITHUB if kind in ("tar.gz", "zip") else Style.GITHUB_LEGACY
    archive_format = Format.ZIP if "zip" in kind else Format.TAR_GZ
    address = ArchiveAddress(style, ref.removesuffix(CHECKSUM_SUFFIX), archive_format)
    return send_archive(mirror, address, ref.endswith(CHECKSUM_SUFFIX))


def find_or_build(order: Order) -> Content:
    return _found_or(order, site().archives.build)


def _found_or(order: Order, build: Callable[[Order], File]) -> Content | File:
    def prepare_and_build() -> File:
        whole_archives.obtain_lfs_content(order)
        return build(order)

    return cached.found_or_built(order.cache_key, site().archives.find(order), prepare_and_build)


def _send_maybe_linked(mirror: Mirror, address: ArchiveAddress, as_checksum: bool) -> Response:
    typed = raw_argument(LINKED_COMMIT)
    commit_id = typed.removesuffix(CHECKSUM_SUFFIX).lower()
    return send_archive(mirror, address, as_checksum or typed.endswith(CHECKSUM_SUFFIX), commit_id)


def send_archive(
    mirror: Mirror, address: ArchiveAddress, as_checksum: bool = False, linked_commit: str = ""
) -> Response:
    """`linked_commit` comes with the links on our own pages."""
    g.ref_and_name = address.ref_and_name  # for the page of a 404
    address = whole_archives.with_arguments(address)
    as_checksum = as_checksum or whole_archives.asks_for_checksum()
    if wanted := checksums.wanted_digest():
        archive, content = _edition_with(mirror, address, wanted)
        checksums.note_made_from([archive.commit_id])
        if as_checksum:
            content.close()
            return checksums.send_line(wanted.hex, archive.file_name)
        return kept.send_exactly(content, archive.file_name, _content_type(archive))
    if linked_commit:
        archive = linked_archive(site().store, mirror, address, linked_commit)
    else:
        archive = current_archive(site().store, mirror, address)
    checksums.note_made_from([archive.commit_id])
    if as_checksum:
        return _send_checksum(mirror, archive)
    # Other addresses promise Content-Length and Repr-Digest, unless the operator gives that up.
    follow_after = 0 if linked_commit else site().store.settings.stream_after
    return _send_current(mirror, archive, follow_after)


def _edition_with(
    mirror: Mirror, address: ArchiveAddress, wanted: Digest
) -> tuple[Archive, Content]:
    store = site().store
    recorded = editions.recorded(store, mirror, address, wanted.hex)
    if recorded and recorded[0].archive.with_submodules:
        order_for(mirror, recorded[0].archive)  # raises unless the visitor may see them
    if recorded and (content := kept.find_kept(mirror, wanted.hex)):
        return recorded[0].archive, content

    def substitutes(archive: Archive) -> bool:
        return _substitutes(order_for(mirror, archive))

    def candidates() -> Iterator[Archive]:
        yield from (edition.archive for edition in recorded)
        if checksums.is_pinning():
            yield from editions.conceivable(store, mirror, address, substitutes)
        else:
            yield from editions.unrecorded(store, mirror, address)

    def make(archive: Archive) -> Content:
        return find_or_build(order_for(mirror, archive))

    return checksums.first_matching(wanted, candidates(), make)


def _substitutes(order: Order) -> bool:
    with site().costly_read():
        return site().archives.substitutes(order)


def _send_current(mirror: Mirror, archive: Archive, follow_after: int | None) -> Response:
    order = order_for(mirror, archive)
    headers = _headers(order)
    if request.if_none_match.contains_weak(order.version):
        return Response(status=304, headers=headers)
    resuming.refuse_blind_resume_if_moved(mirror, archive.revision)
    if request.method == "HEAD":
        return _send_headers(order, headers)
    if not can_follow():
        return _send(order, find_or_build(order), headers)
    file = _found_or(order, partial(site().archives.follow, least_seconds=follow_after))
    if isinstance(file, Content):
        return _send(order, file, headers)
    return _follow(order, file, headers)


def _follow(order: Order, build: Followed, headers: dict[str, str]) -> Response:
    if build.substitutes:  # if this build fails, the next may differ, so nobody should resume it
        headers = {name: value for name, value in headers.items() if name not in _FOR_RESUMING}
    else:
        headers = headers | _immutable_link(order)
    if promised := build.promised:
        return send_growing(build, headers | repr_digest(promised.sha256), promised.size)
    return send_growing(build, headers)


def _send_headers(order: Order, headers: dict[str, str]) -> Response:
    """Builds nothing, so the length and the digest are sent only if the file is there."""
    archives = site().archives
    if found := archives.find(order):
        return _send(order, found, headers)
    with site().costly_read():
        if found := archives.find_kept(order):
            return _send(order, found, headers)
        substitutes = _substitutes(order)
    return HeadersOnly(headers=headers if substitutes else headers | _immutable_link(order))


def _send(order: Order, content: Content, headers: dict[str, str]) -> Response:
    try:
        allow_range = resuming.may_send_part(order, content)
    except BaseException:
        content.close()
        raise
    if content.sha256:
        headers = headers | repr_digest(content.sha256)
    # With export-subst, the commit's own address can give other files than this one has.
    if not content.substitutes:
        headers = headers | _immutable_link(order)
    return send_content(content, headers, allow_range=allow_range)


def _content_type(archive: Archive) -> str:
    if archive.format is Format.ZIP:
        return "application/zip"
    is_githubs_tar = archive.format is Format.TAR_GZ and archive.shape is Shape.GITHUB
    return "application/x-gzip" if is_githubs_tar else BINARY


def _headers(order: Order) -> dict[str, str]:
    archive = order.archive
    # A browser must ask again for any name that can move, or it would show an older commit.
    lifetime = "max-age=3600" if archive.revision.is_named_by_id else "no-cache"
    return {
        "Content-Type": _content_type(archive),
        "Content-Disposition": attachment(archive.file_name),
        "ETag": f'"{order.version}"',
        "Accept-Ranges": "bytes",
        "Cache-Control": f"public, {lifetime}",
        **NOT_INDEXED,
    }


def _immutable_link(order: Order) -> dict[str, str]:
    archive, commit_id = order.archive, order.archive.commit_id
    query = {"path": archive.path, **whole_archives.arguments_for(order), "rev": commit_id}
    url = Links(order.mirror).archive(commit_id, archive.format, None, **query)
    return {"Link": f'<{absolute(url)}>; rel="immutable"'}  # Nix reads only this exact form


def _send_checksum(mirror: Mirror, archive: Archive) -> Response:
    if request.method == "HEAD":
        return HeadersOnly(mimetype="text/plain")
    with find_or_build(order_for(mirror, archive)) as content, site().long_wait():
        sha256 = content.sha256 or content.hash()
    return checksums.send_line(sha256, archive.file_name)
