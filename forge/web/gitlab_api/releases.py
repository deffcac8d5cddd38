"""Releases, their links, and the files that those links name."""

from collections.abc import Sequence
from urllib.parse import quote

from flask import Blueprint, Response, jsonify, request

from forge.archives.formats import Format
from forge.base.text import to_bytes
from forge.db import tags
from forge.db.releases import queries
from forge.records.mirrors import Mirror
from forge.records.refs import FullCommit
from forge.records.releases import Asset, Release
from forge.web.addresses import decode
from forge.web.api import parameters
from forge.web.api.paging import Window
from forge.web.api.values import Json
from forge.web.gitlab_api import fields
from forge.web.gitlab_api.errors import Missing
from forge.web.gitlab_api.pagination import paged, paged_list
from forge.web.repository import reading
from forge.web.routing import API, PROJECT
from forge.web.site import site
from forge.web.transfers import assets
from forge.web.urls import Links, absolute, encode

blueprint = Blueprint("api_releases", __name__, url_prefix=PROJECT)

_SOURCE_FORMATS = (Format.ZIP, Format.TAR_GZ, Format.TAR_BZ2, Format.TAR)
_ONE = "/releases/<encoded:tag>"
_LATEST = "/releases/permalink/latest"


@blueprint.get("/releases")
def list_releases(mirror: Mirror) -> Response:
    order = parameters.choice("order_by", ("released_at", "created_at"), "released_at")
    descending = parameters.is_descending()
    window = Window.requested()
    with site().store.db.reading() as connection:
        page = queries.page(
            connection,
            mirror.id,
            window.number,
            window.size,
            order_by="created_at" if order == "created_at" else "published_at",
            descending=descending,
        )
    found = page.items if page.number == window.number else []
    return paged(_describe(mirror, found), window, page.total)


@blueprint.get(_ONE)
@blueprint.get(_LATEST)
def show_release(mirror: Mirror, tag: str | None = None) -> Json:
    return _describe(mirror, [_find(mirror, tag)])[0]


@blueprint.get(f"{_ONE}/assets/links")
@blueprint.get(f"{_LATEST}/assets/links")
def list_links(mirror: Mirror, tag: str | None = None) -> Response:
    offered = _find(mirror, tag).offered[::-1]
    return paged_list(offered, lambda page: [_link(mirror, asset) for asset in page])


@blueprint.get(f"{_ONE}/assets/links/<int:link_id>")
@blueprint.get(f"{_LATEST}/assets/links/<int:link_id>")
def show_link(mirror: Mirror, link_id: int, tag: str | None = None) -> Response:
    for asset in _find(mirror, tag).offered:
        if asset.id == link_id:
            return jsonify(_link(mirror, asset))
    raise Missing("Link")


@blueprint.get(f"{_ONE}/downloads/<path:path>")
def download(mirror: Mirror, tag: str, path: str) -> Response:
    return assets.send_of_release(mirror, tag, decode(path))


@blueprint.get(f"{_LATEST}/downloads/<path:path>")
def download_latest(mirror: Mirror, path: str) -> Response:
    return assets.latest(mirror, decode(path))


@blueprint.get("/packages/generic/<path:path>")
def package(mirror: Mirror, path: str) -> Response:
    return assets.send_in_place(mirror, f"packages/generic/{decode(path)}")


@blueprint.get("/uploads/<encoded:secret>/<encoded:name>")
def upload(mirror: Mirror, secret: str, name: str) -> Response:
    return assets.upload(mirror, secret, name)


def _find(mirror: Mirror, tag: str | None) -> Release:
    """With no tag, the latest. One that the upstream has deleted is still found by its tag."""
    with site().store.db.reading() as connection:
        if tag is None:
            release = queries.latest(connection, mirror.id)
        else:
            release = queries.by_tag(connection, mirror.id, [tag]).get(tag)
    if release is None:
        raise Missing("Release")
    return release


def _describe(mirror: Mirror, releases: Sequence[Release]) -> list[Json]:
    with site().store.db.reading() as connection:
        found = tags.by_name(connection, mirror.id, [release.tag for release in releases])
    commits: dict[str, FullCommit] = {}
    if commit_ids := {tag.name: tag.commit.id for tag in found.values() if tag.commit}:
        with reading(mirror) as reader:
            commits = {tag: reader.repository.full_commit(at) for tag, at in commit_ids.items()}
    return [_release(mirror, release, commits.get(release.tag)) for release in releases]


def _release(mirror: Mirror, release: Release, commit: FullCommit | None) -> Json:
    urls, tag = Links(mirror), release.tag
    formats = _SOURCE_FORMATS if commit else ()
    sources = [
        {"format": str(each), "url": absolute(urls.archive(tag, each, "tags"))} for each in formats
    ]
    links = [_link(mirror, asset) for asset in reversed(release.offered)]
    return {
        "name": release.title or tag,
        "tag_name": tag,
        "description": release.notes,
        "created_at": fields.time(release.created_at),
        "released_at": fields.time(release.published_at),
        "upcoming_release": release.is_upcoming,
        "author": _author(release.author) if release.author else None,
        "commit": commit and fields.commit(mirror, commit),
        "commit_path": commit and urls.commit(commit.summary.id),
        "tag_path": urls.page(f"tags/{tag}"),
        "assets": {"count": len(sources) + len(links), "sources": sources, "links": links},
        "evidences": [],
        "_links": {"self": absolute(urls.release(tag))},
    }


def _author(login: str) -> Json:
    unknown = dict.fromkeys(("id", "avatar_url", "web_url"))
    return {**unknown, "username": login, "name": login, "state": "active"}


def _link(mirror: Mirror, asset: Asset) -> Json:
    direct = url = Links(mirror).asset(asset)
    if asset.place.startswith("packages/"):  # clients read the package and version from this
        project = quote(to_bytes(mirror.name), safe="")
        url = f"{request.script_root}{API}/projects/{project}/{encode(asset.place)}"
    if not asset.is_external:
        url, direct = absolute(url), absolute(direct if asset.path else url)
    return {
        "id": asset.id,
        "name": asset.name,
        "url": url,
        "direct_asset_url": direct,
        "link_type": asset.link_type or "other",
    }
