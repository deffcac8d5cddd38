"""Works out where a mirror's API is."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from forge.base.errors import InvalidInputError
from forge.records.mirrors import MirrorOptions
from forge.records.pulls import HostKind

NO_API = "none"
API_CHOICES = (*HostKind, NO_API)

_KNOWN_HOSTS = {"github.com": HostKind.GITHUB, "gitlab.com": HostKind.GITLAB}
_SUFFIXES = {HostKind.GITHUB: "/api/v3", HostKind.GITLAB: "/api/v4"}
_WITH_PROJECT = re.compile(r"(.*?)/(repos/[^/]+/[^/]+|projects/[^/]+)")


@dataclass(frozen=True)
class Api:
    kind: HostKind
    root: str  # such as https://api.github.com
    project: str  # the path below that
    token: str = field(default="", repr=False)

    def is_host_of(self, upstream: str) -> bool:
        """Whether a secret for that upstream is also this API's to see."""
        own, other = urlsplit(self.root), urlsplit(web_address(upstream) or "")
        is_same = own.hostname in (other.hostname, f"api.{_bare(other.hostname or '')}")
        return is_same and (own.scheme == "https" or other.scheme == "http")


def _bare(hostname: str) -> str:
    return hostname.removeprefix("www.")


def web_address(upstream: str) -> str | None:
    """The project's home page, if its address for git suggests one."""
    url = upstream.removesuffix(".git")
    if url.startswith(("https://", "http://")):
        return url
    other = re.fullmatch(r"(?:ssh|git)://(?:[^@/]*@)?([^:/]+)(?::\d+)?/(.+)", url)
    other = other or re.fullmatch(r"(?:[^@/]*@)?([\w.-]+):/?(\w.*)", url)
    return f"https://{other[1]}/{other[2]}" if other else None


def clean_api_kind(typed: object) -> str:
    kind = str(typed).strip().lower()
    if kind not in (*API_CHOICES, "auto", ""):
        raise ValueError(f"expected {', '.join(API_CHOICES)} or auto, not {typed!r}")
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
    """None where pull requests come from git alone."""
    if not options.pulls or options.api == NO_API:
        return None
    home = urlsplit(web_address(options.upstream) or "")
    root, project = options.api_url or "", ""
    if whole := _WITH_PROJECT.fullmatch(root):
        root, project = whole.groups()
    kind = HostKind(options.api) if options.api else _guess_kind(root, project, home.hostname)
    if kind is None:
        return None
    if not (root or home.netloc):
        raise InvalidInputError("the upstream is a folder, so --api needs --api-url too")
    root = _complete(root or f"{home.scheme}://{home.netloc}", kind, is_given=bool(root))
    path = unquote(home.path) or mirror_name
    # GitLab may be installed below a path, which is then no part of a project's name.
    path = path.removeprefix(urlsplit(root).path.removesuffix(_SUFFIXES[kind]) + "/").strip("/")
    if kind is HostKind.GITLAB:
        return Api(kind, root, project or f"projects/{quote(path, safe='')}")
    return Api(kind, root, project or f"repos/{quote('/'.join(path.split('/')[-2:]))}")


def _guess_kind(root: str, project: str, upstream_host: str | None) -> HostKind | None:
    if not root:
        return _KNOWN_HOSTS.get(_bare(upstream_host or ""))
    is_gitlab = root.endswith(_SUFFIXES[HostKind.GITLAB]) or project.startswith("projects/")
    return HostKind.GITLAB if is_gitlab or "gitlab" in urlsplit(root).netloc else HostKind.GITHUB


def _complete(root: str, kind: HostKind, *, is_given: bool) -> str:
    """People give a site's address as often as its API's."""
    if _bare(urlsplit(root).hostname or "") == "github.com":
        return "https://api.github.com"
    # GitHub's API may have a host of its own, with no path.
    is_whole = root.endswith(_SUFFIXES[kind]) or (is_given and kind is HostKind.GITHUB)
    return root if is_whole else root + _SUFFIXES[kind]
