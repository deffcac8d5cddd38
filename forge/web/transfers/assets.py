"""Releases' assets, at GitHub's and GitLab's addresses."""

from collections.abc import Callable

from flask import Blueprint, Response, request

from forge.base.errors import CannotResumeError, DamagedFileError, NotFoundError, NotServedError
from forge.db.engine import Connection
from forge.db.releases import queries
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.records.releases import Asset, first_choice
from forge.web.access import is_operator
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers import checksums, resuming
from forge.web.transfers.files import (
    BINARY,
    NOT_INDEXED,
    SANDBOX,
    HeadersOnly,
    attachment,
    can_follow,
    repr_digest,
    send_growing,
)
from forge.web.transfers.kept import kept_has_digest, send_kept
from forge.web.transfers.wishes import Wishes, wait_for_asset

blueprint = Blueprint("assets", __name__, url_prefix=MIRROR)
blueprint.record_once(lambda setup: setup.app.extensions.update(wishes=Wishes()))

Lookup = Callable[[Connection], list[Asset]]

_MOST_FETCHES = 2  # for one request: the first may only show that the asset was replaced


@blueprint.get("/releases/download/<path:rest>")
def github(mirror: Mirror, rest: str) -> Response:
    tag, _, name = rest.rpartition("/")
    return send_of_release(mirror, tag, name)


@blueprint.get("/-/releases/<path:tag>/downloads/<path:path>")
def gitlab(mirror: Mirror, tag: str, path: str) -> Response:
    """A tag may hold `/downloads/` too, so each way to split the address is tried."""
    parts = f"{tag}/downloads/{path}".split("/downloads/")
    splits = [
        ("/downloads/".join(parts[:count]), "/downloads/".join(parts[count:]))
        for count in range(1, len(parts))
    ]

    def lookup(connection: Connection) -> list[Asset]:
        found = (queries.assets_at(connection, mirror.id, *split) for split in splits)
        return next(filter(None, found), [])

    return send_asset(mirror, f"{tag}/{path}", lookup)


@blueprint.get("/releases/latest/download/<path:path>")
@blueprint.get("/-/releases/permalink/latest/downloads/<path:path>")
def latest(mirror: Mirror, path: str) -> Response:
    def ever_given(connection: Connection) -> list[Asset]:
        return queries.assets_once_latest(connection, mirror.id, path)

    def lookup(connection: Connection) -> list[Asset]:
        tag = queries.latest_tag(connection, mirror.id)
        if checksums.wanted_digest():
            return [each for each in ever_given(connection) if each.sha256 or each.tag == tag]
        versions = queries.assets_at(connection, mirror.id, tag, path) if tag else []
        # The client may hold the start of an earlier release's file, from us or from the upstream.
        is_resuming = versions and resuming.is_blind_resume()
        if is_resuming and any(each.tag != tag for each in ever_given(connection)):
            raise CannotResumeError
        return versions

    return send_asset(mirror, f"latest/{path}", lookup)


@blueprint.get("/uploads/<secret>/<name>")
def upload(mirror: Mirror, secret: str, name: str) -> Response:
    return send_in_place(mirror, f"uploads/{secret}/{name}")


@blueprint.get("/-/assets/<int(max=999999999999):asset_id>/<name>")
def version(mirror: Mirror, asset_id: int, name: str) -> Response:
    def lookup(connection: Connection) -> list[Asset]:
        asset = queries.asset(connection, mirror.id, asset_id)
        return [asset] if asset else []

    return send_asset(mirror, name, lookup)


def send_of_release(mirror: Mirror, tag: str, path: str) -> Response:
    return send_asset(
        mirror, f"{tag}/{path}", lambda rows: queries.assets_at(rows, mirror.id, tag, path)
    )


def send_in_place(mirror: Mirror, place: str) -> Response:
    return send_asset(mirror, place, lambda rows: queries.assets_in_place(rows, mirror.id, place))


def send_asset(mirror: Mirror, name: str, lookup: Lookup) -> Response:
    """`lookup` gives the versions at the request's address. It is asked again after a fetch."""
    wanted, fetches_left = checksums.wanted_digest(), _MOST_FETCHES
    while True:
        with site().store.db.reading() as connection:
            versions = [each for each in lookup(connection) if not each.is_external]
        asset = _with_digest(versions, wanted) if wanted else first_choice(versions)
        may_fetch = mirror.fetches_assets and not is_operator() and fetches_left > 0
        if asset and asset.sha256:
            if not wanted:
                _refuse_resume_of_spoiled_part(mirror, asset)
            try:
                checksums.note_made_from([asset.commit_id] if asset.commit_id else [])
                return send_kept(asset.sha256, asset.file_name)
            except DamagedFileError:  # the upstream may still have the same bytes
                if asset.gone_at or not may_fetch:
                    raise
        is_head = request.method == "HEAD"
        if asset and is_operator() and not wanted:
            raise NotServedError("the asset is listed, but has not been fetched yet")
        if not (asset and may_fetch) or (is_head and wanted and not asset.known_sha256):
            raise checksums.not_given(wanted) if wanted else NotFoundError("asset", name)
        if is_head:
            return _headers_without_fetching(asset)
        # Bytes that were asked for by checksum, or were served before, are checked first.
        may_follow = can_follow() and not (wanted or asset.sha256)
        if growing := wait_for_asset(mirror, asset, may_follow=may_follow):
            return send_growing(growing, _headers_before_fetch(asset), asset.size)
        fetches_left -= 1


def _refuse_resume_of_spoiled_part(mirror: Mirror, asset: Asset) -> None:
    """wget resumes by itself, and would join the right file to the part that it was sent."""
    offers = site().store.files.offers(mirror.id, asset.tagged_slot)
    if resuming.is_blind_resume() and offers.spoiled.exists():
        raise CannotResumeError


def _with_digest(versions: list[Asset], wanted: Digest) -> Asset | None:
    """A held version with that digest, or else one that may turn out to have it."""
    for asset in versions:
        if asset.sha256 and kept_has_digest(asset.sha256, wanted):
            return asset
    fetchable = (each for each in versions if not (each.sha256 or each.gone_at))
    return next((each for each in fetchable if each.stated_sha256 in (None, wanted.hex)), None)


def _headers_before_fetch(asset: Asset) -> dict[str, str]:
    """No ETag: a client would resume with it, although its part has not been checked."""
    headers = {
        **SANDBOX,
        "Content-Type": BINARY,
        "Content-Disposition": attachment(asset.file_name),
        **NOT_INDEXED,
    }
    return headers | repr_digest(asset.known_sha256) if asset.known_sha256 else headers


def _headers_without_fetching(asset: Asset) -> Response:
    headers = {**_headers_before_fetch(asset), "Accept-Ranges": "bytes"}
    if asset.size is not None:
        headers["Content-Length"] = str(asset.size)
    if asset.known_sha256:
        headers["ETag"] = f'"{asset.known_sha256}"'
    return HeadersOnly(headers=headers)
