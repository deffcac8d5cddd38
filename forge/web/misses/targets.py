"""Reads an address alone: whether a build would ask for it, and which repository it names."""

import re
from urllib.parse import quote, unquote

from forge.base.errors import ForgeError
from forge.records.github_hosts import serves_githubs_files
from forge.records.hosts import Host
from forge.upstreams.links import link_of

MAX_ADDRESS_CHARS = 1000

_SHAPING_ARGUMENT = re.compile(
    rb"(?:^|&)((?:commit|full_index|go-get|path|raw|ref|ref_type|sha|sha256|submodules)=[^&]*)"
)
_PUNCTUATION = "/%:@+=,"
# A client may join its token to an address with the wrong sign, or with an escaped one.
_STRAY_TOKEN = re.compile(r"(%(25)*(3F|26|3B))\w*token(=|%).*", re.IGNORECASE)
_LOGIN = re.compile(r"^/(\w+:/)?(?!git@)[^/]*(@|%40)|(?<=/)[^/:]*:[^/]*(@|%40)")
_OVER_SSH = re.compile(r"^/(?:git@([^/:]+)(?::[0-9]+(?=/))?|([^/:]+)(?=:(?![0-9]+/)))[:/]+")
_GIT = re.compile(r"/(.+?)/(info/refs|git-upload-pack|info/lfs/objects/[^/]+)")
_API = re.compile(r"/(api\.github\.com/repos|([^/]+/)?api/(v3/repos|v4/projects))/.+")
_FILE = re.compile(
    r"archive/.+\.(zip|tar|gz|tgz|bz2|tbz2?|tb2|xz|zst)(\.sha256)?|raw/[^/]+/.+"
    r"|(commit|compare|pull|merge_requests)/.+\.(patch|diff)|releases/(.+/)?downloads?/.+"
    r"|uploads/[0-9a-f]{32}/.+|(legacy\.)?(tar\.gz|zip)/.+|(tar|zip)ball(/.+)?"
)
_NAME = re.compile(r"(?![.-])[\w.+~-]+(/(?!(\.\.?|-)(/|$))[\w.+~-]+){0,19}")
_NO_HOST = "host.invalid"  # `link_of` needs one


def clean_address(escaped_path: str, query: bytes) -> str:
    """The address as it is stored: printable ASCII, with no login and no token."""
    path = re.sub("/+", "/", quote(escaped_path, _PUNCTUATION))
    path = _STRAY_TOKEN.sub("", path)
    path = _LOGIN.sub(lambda match: "/" if match[0].startswith("/") else "", path)
    pairs = set(_SHAPING_ARGUMENT.findall(query))
    kept = sorted(_STRAY_TOKEN.sub("", quote(pair, _PUNCTUATION)) for pair in pairs)
    return f"{path}?{'&'.join(kept)}".removesuffix("?")[:MAX_ADDRESS_CHARS]


def repository_of(address: str) -> str | None:
    """`HOST/PATH`, or `PATH`. None unless the address has a shape that builds fetch."""
    path, _, query = address.partition("?")
    path, arguments = _OVER_SSH.sub(r"/\1\2/", path).rstrip("/"), query.split("&")
    first, _, below = path[1:].partition("/")
    host = Host.parse(first)
    prefix, below = (f"{host}/", below) if host and host.is_certain else ("", path[1:])
    if git := _GIT.fullmatch(f"/{below}"):
        return _named(prefix, git[1])
    if "go-get=1" in arguments:  # the rest of an import path is a package, as far as we can tell
        return _named(prefix, "/".join(below.split("/")[:2]))
    is_api = bool(_API.fullmatch(path))
    if is_api:
        below += "/x"  # `link_of` needs a path below the repository, which an API call may lack
    try:
        link = link_of(f"https://{prefix or _NO_HOST + '/'}{below}")
    except ForgeError:
        return None
    is_raw = link.rest.startswith("blob/") and not {"raw=true", "raw=1"}.isdisjoint(arguments)
    is_file = _FILE.fullmatch(link.rest) or serves_githubs_files(link.address.host)
    if not (is_api or is_raw or is_file):
        return None
    if prefix:  # a file host of GitHub's becomes github.com
        prefix = f"{link.origin.partition('://')[2]}/"
    if link.number is not None:
        return f"{prefix}-/project/{link.number}"
    # Scanners try /backup/archive/site.zip and the like.
    return _named(prefix, link.project) if is_api or "/" in link.project else None


def _named(prefix: str, escaped: str) -> str | None:
    name = unquote(escaped).removesuffix(".git")
    return prefix + name if is_repository_name(name) else None


def is_repository_name(path: str) -> bool:
    """Whether the path has no `..`, and nothing but letters that would need escaping."""
    return bool(_NAME.fullmatch(path))
