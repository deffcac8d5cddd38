"""Reads an owner's address as people paste it, and works out where its API is."""

import re
from urllib.parse import quote

from forge.base.errors import InvalidInputError
from forge.records.addresses import Address, split_address
from forge.records.mirrors import MirrorOptions
from forge.records.owners import OwnerApi
from forge.records.pulls import HostKind
from forge.upstreams.address import parse_upstream
from forge.upstreams.api import Api, clean_kind, known_api

_GITEA_HOSTS = ("codeberg.org", "gitea.com")
_SUFFIXES = {OwnerApi.GITHUB: "/api/v3", OwnerApi.GITLAB: "/api/v4", OwnerApi.GITEA: "/api/v1"}
# Pages whose address has a word before the owner's path. On another kind of host the same word
# may be an owner's name.
_PAGES = {
    OwnerApi.GITHUB: re.compile(r"(?:orgs|users)/([^/]+)(?:/.*)?"),
    OwnerApi.GITLAB: re.compile(r"users/([^/]+)(?:/.*)?|groups/(.+)"),
    OwnerApi.GITEA: re.compile(r"org/([^/]+)(?:/.*)?"),
}
_PATH = re.compile(r"[\w+][\w.+-]*(/[\w+][\w.+-]*)*")
_MAX_PATH_CHARS = 200


def clean_owner_api(typed: object) -> str:
    return clean_kind(typed, list(OwnerApi))


def parse_owner(typed: str, api: str | None = None, api_url: str = "") -> tuple[Address, OwnerApi]:
    """The owner's own address, and what its host runs: `api`, or else a guess."""
    address = _web_address(typed)
    kind = OwnerApi(api) if api else _guess_api(address, api_url)
    path = _path_on_site(address, kind, api_url)
    site = address.path.removesuffix(path)
    if page := _PAGES[kind].fullmatch(path):
        path = page[1] or page[2]
    if len(path) > _MAX_PATH_CHARS or not _PATH.fullmatch(path):
        raise InvalidInputError(f"{address} names no organisation, group or user")
    if "/" in path and kind is not OwnerApi.GITLAB:
        raise InvalidInputError(
            f"{address} is not an owner's address; add a repository without --owner, "
            "and give --api-url for a site below a path"
        )
    origin = address.origin.replace("://www.", "://") if address.public_host else address.origin
    return split_address(f"{origin}/{quote(site + path, safe='/+')}"), kind


def _web_address(typed: str) -> Address:
    upstream = parse_upstream(typed)
    if not upstream.address.is_web:
        raise InvalidInputError("give the owner's web address, such as https://github.com/madler")
    if upstream.needs_login:
        raise InvalidInputError("give an owner's token with --token-file, not in its address")
    # The longest meaning: in `a/b/archive`, the last word may be a subgroup and not a page.
    return split_address(upstream.candidates[0]) if upstream.candidates else upstream.address


def _guess_api(owner: Address, api_url: str) -> OwnerApi:
    for kind, suffix in _SUFFIXES.items():
        if api_url.endswith(suffix):
            return kind
    if owner.public_host:
        return OwnerApi(owner.public_host)
    if owner.hostname in _GITEA_HOSTS:
        return OwnerApi.GITEA
    if owner.hostname.startswith("gitlab."):
        return OwnerApi.GITLAB
    raise InvalidInputError(f"say what {owner.host} runs, with --api github, gitlab or gitea")


def api_of(owner: Address, kind: OwnerApi, api_url: str) -> Api:
    """In the result, `project` is the owner's path on the site."""
    # Gitea imitates GitHub's API.
    like = HostKind.GITLAB if kind is OwnerApi.GITLAB else HostKind.GITHUB
    return Api(like, _api_root(owner, kind, api_url), _path_on_site(owner, kind, api_url))


def _api_root(owner: Address, kind: OwnerApi, api_url: str) -> str:
    if kind is OwnerApi.GITEA:
        return (api_url or owner.origin).removesuffix(_SUFFIXES[kind]) + _SUFFIXES[kind]
    api = known_api(MirrorOptions(owner, api=kind, api_url=api_url or None), "")
    assert api
    return api.root


def _path_on_site(owner: Address, kind: OwnerApi, api_url: str) -> str:
    """A site may be installed below a path, which is no part of an owner's name."""
    site = split_address(_api_root(owner, kind, api_url).removesuffix(_SUFFIXES[kind]))
    return owner.path.removeprefix(f"{site.path}/")
