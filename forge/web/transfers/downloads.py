"""Source archives, under GitLab's and GitHub's URLs."""

import base64
from typing import IO

from flask import Blueprint, Response, request
from werkzeug.exceptions import NotFound

from forge.archives import addresses
from forge.archives.formats import Format, split_format
from forge.archives.spec import Archive, Recipe, Shape
from forge.base.text import to_bytes
from forge.records.mirrors import Mirror
from forge.web import arguments
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site
from forge.web.transfers import cached
from forge.web.transfers.files import HeadersOnly, attachment, send_open_file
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
        return _send_checksum(archive)
    return send_archive(mirror, archive)


@blueprint.get("/archive/<path:name>")
def github(mirror: Mirror, name: str) -> Response:
    ref, archive_format, wants_checksum = _split_suffixes(name)
    archive = addresses.github_archive(site().store, mirror, ref, archive_format)
    return _send_checksum(archive) if wants_checksum else send_archive(mirror, archive)


@blueprint.get("/<any(tarball, zipball):kind>")
@blueprint.get("/<any(tarball, zipball):kind>/<path:ref>")
def github_legacy(mirror: Mirror, kind: str, ref: str = "HEAD") -> Response:
    archive_format = Format.ZIP if kind == "zipball" else Format.TAR_GZ
    archive = addresses.github_legacy_archive(
        site().store, mirror, ref.removesuffix(_CHECKSUM), archive_format
    )
    return _send_checksum(archive) if ref.endswith(_CHECKSUM) else send_archive(mirror, archive)


def find_or_build(archive: Archive) -> IO[bytes]:
    archives = site().archives
    name, found = archives.cached_name(archive), archives.find(archive)
    return cached.found_or_built(name, found, lambda: archives.build(archive))


def send_archive(mirror: Mirror, archive: Archive) -> Response:
    archives = site().archives
    version = archives.version(archive)
    headers = _headers(mirror, archive, version)
    if request.if_none_match.contains_weak(version):
        return Response(status=304, headers=headers)
    allow_range = _may_resume(archive, version)
    file = archives.find(archive) if request.method == "HEAD" else find_or_build(archive)
    if file is None:
        return HeadersOnly(headers=headers)
    try:
        if archive.recipe is not Recipe.FAST:
            digest = base64.b64encode(bytes.fromhex(archives.sha256(archive, file))).decode()
            headers["Repr-Digest"] = f"sha-256=:{digest}:"
    except BaseException:
        file.close()
        raise
    return send_open_file(file, headers, allow_range=allow_range)


def _may_resume(archive: Archive, version: str) -> bool:
    condition = request.headers.get("If-Range")
    if condition is None:
        return True
    return condition == f'"{version}"' and not site().archives.may_differ_when_rebuilt(archive)


def _headers(mirror: Mirror, archive: Archive, version: str) -> dict[str, str]:
    content_type = "application/octet-stream"
    if archive.format is Format.ZIP:
        content_type = "application/zip"
    elif archive.format is Format.TAR_GZ and archive.shape is Shape.GITHUB:
        content_type = "application/x-gzip"
    commit_id = archive.commit_id
    pinned = Links(mirror).archive(commit_id, archive.format, path=archive.path, rev=commit_id)
    return {
        "Content-Type": content_type,
        "Content-Disposition": attachment(archive.file_name),
        "ETag": f'"{version}"',
        "Accept-Ranges": "bytes",
        "Cache-Control": f"public, max-age={3600 if archive.kind == 'commit' else 60}",
        "Link": f'<{absolute(pinned)}>; rel="immutable"',  # Nix reads only this exact form
        "X-Robots-Tag": "noindex, nofollow",
    }


def _send_checksum(archive: Archive) -> Response:
    """One line in the format of `sha256sum`."""
    archives = site().archives
    if request.method == "HEAD":
        return HeadersOnly(mimetype="text/plain")
    with find_or_build(archive) as file, site().long_wait():
        line = f"{archives.sha256(archive, file)}  {archive.file_name}"
    escaped = line.replace("\\", "\\\\").replace("\n", "\\n")
    marker = "" if escaped == line else "\\"
    return Response(to_bytes(f"{marker}{escaped}\n"), mimetype="text/plain")
