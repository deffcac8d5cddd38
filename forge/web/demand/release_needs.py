"""What a request for a release or an asset lacks."""

from urllib.parse import quote

from flask import request

from forge.base.text import to_bytes
from forge.db.releases import states
from forge.records.demands import Demand, UnlistedAsset, Want
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind
from forge.web.addresses import decode
from forge.web.misses.asking import request_address
from forge.web.site import site

_LONGEST_ADDRESS = 1000
_APIS = ("api_releases", "api_github_releases")


def before_view(mirror: Mirror) -> list[Demand]:
    """Before its first import, a mirror would answer with an empty list and not with an error."""
    if not (mirror.is_on_demand and _needs_an_api(mirror)):
        return []
    with site().store.db.reading() as connection:
        is_imported = states.import_state(connection, mirror.id).imported_at is not None
    return [] if is_imported else [_releases(mirror, "")]


def is_about_releases() -> bool:
    return request.blueprint in ("assets", *_APIS)


def after_error(mirror: Mirror) -> list[Demand]:
    if _needs_an_api(mirror):
        return [_releases(mirror, request_address())] if mirror.options.releases else []
    asset = _asset(mirror)
    if not (asset and _is_safe(asset)):
        return []
    upstream, terms = mirror.options.upstream.url, str(site().store.settings.on_demand_disk)
    return [Demand(Want.ASSET, asset.subject, (upstream,), mirror.id, terms)]


def _is_safe(asset: UnlistedAsset) -> bool:
    """`..` would lead out of the repository, and line breaks divide a demand's subject."""
    names = f"{asset.tag}/{asset.path}/{asset.place}"
    has_dots = not {".", ".."}.isdisjoint(names.split("/"))
    return not has_dots and "\n" not in names and len(asset.url) <= _LONGEST_ADDRESS


def _needs_an_api(mirror: Mirror) -> bool:
    """Whether only the upstream's list of releases can answer the request."""
    is_listed = request.blueprint in _APIS or request.endpoint == "assets.latest"
    return is_listed and not _asset(mirror)


def _releases(mirror: Mirror, name: str) -> Demand:
    """The shape of the address tells which API its host has."""
    is_gitlabs = request.blueprint == "api_releases" or "/-/" in request.path
    kind = HostKind.GITLAB if is_gitlabs else HostKind.GITHUB
    subject = f"{kind} {name}".rstrip()
    return Demand(Want.RELEASES, subject, (mirror.options.upstream.url,), mirror.id)


def _asset(mirror: Mirror) -> UnlistedAsset | None:
    """The asset that the request names, with the matching address on the upstream."""
    upstream, given = mirror.options.upstream, request.view_args or {}
    if not upstream.home:  # such as a user's folder over SSH
        return None
    match request.endpoint:
        case "assets.github":
            tag, _, name = given["rest"].rpartition("/")
            url = f"{upstream.home}/releases/download/{_escaped(given['rest'])}"
            return UnlistedAsset(url, tag, name) if tag else None
        case "assets.gitlab" | "api_releases.download":
            tag = given["tag"]
            path = given["path"] if request.blueprint == "assets" else decode(given["path"])
            url = f"{upstream.home}/-/releases/{_escaped(tag, '')}/downloads/{_escaped(path)}"
            return UnlistedAsset(url, tag, path)
        case "assets.upload" | "api_releases.upload":
            place = f"uploads/{given['secret']}/{given['name']}"
            return UnlistedAsset(f"{upstream.home}/{_escaped(place)}", place=place)
        case "api_releases.package":
            place = f"packages/generic/{decode(given['path'])}"
            project = f"{upstream.web_origin}/api/v4/projects/{_escaped(upstream.path, '')}"
            return UnlistedAsset(f"{project}/{_escaped(place)}", place=place)
    return None


def _escaped(text: str, safe: str = "/") -> str:
    return quote(to_bytes(text), safe)
