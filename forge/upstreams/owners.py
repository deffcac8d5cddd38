"""Reads an owner's address as people paste it, and works out where its API is."""

import re
from dataclasses import replace
from urllib.parse import quote

from forge.base.errors import InvalidInputError
from forge.records.addresses import Address, split_address
from forge.records.mirrors import MirrorOptions
from forge.records.owners import OwnerApi
from forge.records.pulls import HostKind
from forge.upstreams.address import parse_upstream
from forge.upstreams.api import Api, known_api

_GITEA_HOSTS = ("codeberg.org", "gitea.com")
_SUFFIXES = {OwnerApi.GITHUB: "/api/v3", OwnerApi.GITLAB: "/api/v4", OwnerApi.GITEA: "/api/v1"}
# Pages whose address has a word before the owner's path.
_PAGES = re.compile(r"(?:orgs?|users)/([^/]+).*|groups/(.+)")
_PATH = re.compile(r"[\w+][\w.+-]*(/[\w+][\w.+-]*)*")
_MAX_PATH_CHARS = 200


def clean_owner_api(typed: object) -> str:
    kind = str(typed).strip().lower()
    if kind not in (*OwnerApi, "auto", ""):
        raise ValueError(f"expected {', '.join(OwnerApi)} or auto, not {typed!r}")
    return "" if kind == "auto" else kind


def parse_owner(typed: str) -> Address:
    upstream = parse_upstream(typed)
    address = upstream.address
    if not address.is_web:
        raise InvalidInputError("give the owner's web address, such as https://github.com/madler")
    if upstream.needs_login:
        raise InvalidInputError("give an owner's token with --token-file, not in its address")
    page = _PAGES.fullmatch(address.path)
    path = (page[1] or page[2]) if page else address.path
    if len(path) > _MAX_PATH_CHARS or not _PATH.fullmatch(path):
        raise InvalidInputError(f"{address} names no organisation, group or user")
    origin = address.origin.replace("://www.", "://") if address.public_host else address.origin
    return split_address(f"{origin}/{quote(path, safe='/+')}")


def guess_api(owner: Address, api_url: str) -> OwnerApi:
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
    """Its `project` is the owner's path on the site, which may be installed below a path."""
    if kind is OwnerApi.GITEA:
        site = (api_url or owner.origin).removesuffix(_SUFFIXES[kind])
        api = Api(HostKind.GITHUB, site + _SUFFIXES[kind], "")  # Gitea imitates GitHub's
    else:
        known = known_api(MirrorOptions(owner, api=kind, api_url=api_url or None), "")
        assert known
        api = known
    below = split_address(api.root.removesuffix(_SUFFIXES[kind])).path
    path = owner.path.removeprefix(f"{below}/")
    if "/" in path and kind is not OwnerApi.GITLAB:
        raise InvalidInputError(f"{owner} is not an owner's address; is it a repository's?")
    return replace(api, project=path)
