"""Releases and their assets. Both keep the upstream's ids, which recipes hold in their URLs."""

import hashlib

from flask import Blueprint, Response, jsonify
from werkzeug.exceptions import NotFound

from forge.base.text import to_bytes
from forge.db.engine import Connection
from forge.db.releases import queries
from forge.records.mirrors import Mirror
from forge.records.refs import TAGS
from forge.records.releases import Asset, Release, first_choice
from forge.web.api.paging import Window
from forge.web.api.values import Json, json_text
from forge.web.github_api import fields, media
from forge.web.github_api.fields import Urls
from forge.web.github_api.pagination import PER_PAGE, paged
from forge.web.routing import REPO
from forge.web.site import site
from forge.web.transfers.assets import send_asset
from forge.web.transfers.files import BINARY
from forge.web.urls import Links, absolute

blueprint = Blueprint("api_github_releases", __name__, url_prefix=f"{REPO}/releases")

_ID = f"int(min=1, max={2**63 - 1})"


@blueprint.get("")
def index(mirror: Mirror) -> Response:
    urls, window = Urls(mirror), Window.requested(PER_PAGE)
    with site().store.db.reading() as connection:
        page = queries.page(connection, mirror.id, window.number, window.size)
    found = page.items if page.number == window.number else []
    return paged([_release(urls, release) for release in found], window, page.total)


@blueprint.get("/latest")
def latest(mirror: Mirror) -> Json:
    with site().store.db.reading() as connection:
        release = queries.latest(connection, mirror.id)
    return _release(Urls(mirror), _required(release))


@blueprint.get("/tags/<path:name>")
def by_tag(mirror: Mirror, name: str) -> Json:
    with site().store.db.reading() as connection:
        release = queries.by_tag(connection, mirror.id, [name]).get(name)
    return _release(Urls(mirror), _required(release))


@blueprint.get(f"/<{_ID}:release_id>")
def by_id(mirror: Mirror, release_id: int) -> Json:
    return _release(Urls(mirror), _with_id(mirror, release_id))


@blueprint.get(f"/<{_ID}:release_id>/assets")
def list_assets(mirror: Mirror, release_id: int) -> Response:
    urls, window = Urls(mirror), Window.requested(PER_PAGE)
    files = _files(_with_id(mirror, release_id))
    items = [_asset(urls, asset) for asset in files[window.start : window.end]]
    return paged(items, window, len(files))


@blueprint.get(f"/assets/<{_ID}:host_id>")
def show_asset(mirror: Mirror, host_id: int) -> Response:
    def versions(connection: Connection) -> list[Asset]:
        found = queries.assets_by_host_id(connection, mirror.id, host_id)
        return [asset for asset in found if not asset.is_external]

    if media.requested_form([BINARY]):
        return send_asset(mirror, str(host_id), versions)
    with site().store.db.reading() as connection:
        asset = first_choice(versions(connection))
    if asset is None:
        raise NotFound
    return jsonify(_asset(Urls(mirror), asset))


def _required(release: Release | None) -> Release:
    if release is None:
        raise NotFound
    return release


def _id_for_tag(tag: str) -> int:
    """For a release from GitLab, which gives it no number. JavaScript can hold 48 bits."""
    return int.from_bytes(hashlib.sha256(to_bytes(tag)).digest()[:6])


def _with_id(mirror: Mirror, release_id: int) -> Release:
    with site().store.db.reading() as connection:
        if release := queries.by_host_id(connection, mirror.id, release_id):
            return release
        for tag in queries.tags_without_host_id(connection, mirror.id):
            if _id_for_tag(tag) == release_id:
                return _required(queries.by_tag(connection, mirror.id, [tag]).get(tag))
    raise NotFound


def _files(release: Release) -> list[Asset]:
    """GitHub has no such thing as GitLab's link to another site."""
    return [asset for asset in release.offered if not asset.is_external]


def _release(urls: Urls, release: Release) -> Json:
    release_id = release.host_id or _id_for_tag(release.tag)
    url = urls.api(f"releases/{release_id}")
    return {
        "id": release_id,
        "node_id": urls.node_id("Release", release_id),
        "tag_name": json_text(release.tag),
        "target_commitish": release.target or release.commit_id or "",
        "name": release.title,
        "body": release.notes,
        "draft": False,
        "prerelease": release.is_prerelease,
        "author": fields.account(urls, release.author or "ghost"),
        "created_at": fields.time(release.created_at),
        "published_at": fields.time(release.published_at),
        "assets": [_asset(urls, asset) for asset in _files(release)],
        "url": url,
        "assets_url": f"{url}/assets",
        "upload_url": url + "/assets{?name,label}",
        "html_url": absolute(Links(urls.mirror).release(release.tag)),
        "tarball_url": urls.api(f"tarball/{TAGS}{release.tag}"),
        "zipball_url": urls.api(f"zipball/{TAGS}{release.tag}"),
    }


def _asset(urls: Urls, asset: Asset) -> Json:
    return {
        "id": asset.host_id,
        "node_id": urls.node_id("ReleaseAsset", asset.host_id),
        "name": json_text(asset.file_name),
        "label": asset.label,
        "state": "uploaded",
        "content_type": asset.content_type or BINARY,
        "size": asset.size or 0,
        "digest": asset.known_sha256 and f"sha256:{asset.known_sha256}",
        "download_count": 0,
        "uploader": None,
        "created_at": fields.time(asset.created_at),
        "updated_at": fields.time(asset.updated_at),
        "url": urls.api(f"releases/assets/{asset.host_id}"),
        "browser_download_url": absolute(Links(urls.mirror).asset(asset)),
    }
