"""Works out where a mirror's API is."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from forge.base.errors import InvalidInputError
from forge.base.text import to_bytes
from forge.records.addresses import Address, AddressKind, split_address
from forge.records.mirrors import MirrorOptions
from forge.records.pulls import HostKind

NO_API = "none"
API_CHOICES = (*HostKind, NO_API)

_SUFFIXES = {HostKind.GITHUB: "/api/v3", HostKind.GITLAB: "/api/v4"}
_WITH_PROJECT = re.compile(r"(.*?)/(repos/[^/]+/[^/]+|projects/[^/]+)")


@dataclass(frozen=True)
class Api:
    kind: HostKind
    root: str  # such as https://api.github.com
    project: str  # the path below that
    token: str = field(default="", repr=False)
    other_root: str | None = None  # to try if `root` turns out to be no API

    @property
    def url(self) -> str:
        return f"{self.root}/{self.project}"

    def is_host_of(self, upstream: Address) -> bool:
        """Whether a secret for that upstream is also this API's to see."""
        own, hostname = split_address(self.root), upstream.hostname
        is_same = own.hostname in (hostname, f"api.{hostname.removeprefix('www.')}")
        return is_same and (own.kind is AddressKind.HTTPS or upstream.kind is AddressKind.HTTP)


def clean_api_kind(typed: object) -> str:
    return clean_kind(typed, API_CHOICES)


def clean_kind(typed: object, choices: Collection[str]) -> str:
    """Empty if the kind is to be guessed."""
    kind = str(typed).strip().lower()
    if kind not in (*choices, "auto", ""):
        raise ValueError(f"expected {', '.join(choices)} or auto, not {typed!r}")
    return "" if kind == "auto" else kind


def clean_api_url(typed: object) -> str:
    """Raises ValueError with the reason, as the parsers of `config.values` do."""
    text = str(typed).strip().strip("<>")
    if not text:
        return ""
    parts = urlsplit(text if "://" in text else f"https://{text}")
    if parts.username or parts.password or parts.query:  # not echoed: it may hold a secret
        raise ValueError("give the address alone, with no login or query")
    if parts.scheme not in ("https", "http") or not parts.hostname or re.search(r"\s", text):
        raise ValueError(f"expected an address such as https://HOST/api/v4, not {typed!r}")
    parts.port  # noqa: B018 - raises unless it is a number
    return f"{parts.scheme}://{parts.netloc.lower()}{quote(parts.path.rstrip('/'), safe='/%')}"


def find_api(options: MirrorOptions, mirror_name: str) -> Api | None:
    """None if nothing needs an API, or if none is known."""
    return known_api(options, mirror_name) if options.pulls or options.releases else None


def known_api(options: MirrorOptions, mirror_name: str) -> Api | None:
    """The mirror's API, even if the mirror imports nothing from it."""
    if options.api == NO_API:
        return None
    upstream, given, project = options.upstream, options.api_url or "", ""
    if whole := _WITH_PROJECT.fullmatch(given):
        given, project = whole.groups()
    kind = HostKind(options.api) if options.api else _guess_kind(given, project, upstream)
    if kind is None:
        return None
    if not (site := given or upstream.web_origin):
        raise InvalidInputError("the upstream is a folder, so --api needs --api-url too")
    root, other_root = _roots(site, kind, is_given=bool(given))
    path = (upstream.path if upstream.home else "") or mirror_name
    # GitLab may be installed below a path, which is then no part of a project's name.
    path = path.removeprefix(split_address(root.removesuffix(_SUFFIXES[kind])).path + "/")
    if kind is HostKind.GITLAB:
        return Api(kind, root, project or f"projects/{quote(to_bytes(path), safe='')}")
    owner_and_name = quote(to_bytes("/".join(path.split("/")[-2:])))
    return Api(kind, root, project or f"repos/{owner_and_name}", other_root=other_root)


def _guess_kind(root: str, project: str, upstream: Address) -> HostKind | None:
    if not root:
        return upstream.public_host
    is_gitlab = root.endswith(_SUFFIXES[HostKind.GITLAB]) or project.startswith("projects/")
    return HostKind.GITLAB if is_gitlab or "gitlab" in split_address(root).host else HostKind.GITHUB


def _roots(site: str, kind: HostKind, *, is_given: bool) -> tuple[str, str | None]:
    """The API's likely root, and another if there is doubt. People give a site's address too."""
    address = split_address(site)
    if address.public_host is HostKind.GITHUB:
        return "https://api.github.com", None
    if site.endswith(_SUFFIXES[kind]) or address.host == "api.github.com":
        return site, None
    # GitHub's API may have a host or a path of its own. GitLab's is always below its site.
    if is_given and kind is HostKind.GITHUB:
        is_own = address.path or address.host.startswith("api.")
        return (site, site + _SUFFIXES[kind]) if is_own else (site + _SUFFIXES[kind], site)
    return site + _SUFFIXES[kind], None
