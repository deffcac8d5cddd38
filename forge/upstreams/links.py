"""Which repository a download's URL belongs to, on GitHub, GitLab and hosts that copy them."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from forge.base.errors import InvalidInputError
from forge.records.github_hosts import API_HOST, FILE_HOSTS
from forge.upstreams.strangers import WebAddress, parse_web_address

GITLAB_TOKEN_ARGUMENTS = ("private_token", "access_token", "job_token")  # this site takes them too
TOKEN_ARGUMENTS = (*GITLAB_TOKEN_ARGUMENTS, "token")  # the last is in GitHub's raw addresses

_OWNER_AND_NAME = "(?P<project>[^/]+/[^/]+)"
# For each view of github.com, the segments of its paths before the owner.
_GITHUBS_HOSTS = {host.name: paths.before for host, paths in FILE_HOSTS.items()}
_GITHUBS_HOSTS[API_HOST.name] = ["repos"]
_FILES = (
    r"(archive|raw|blob|commit|compare|pull|merge_requests|releases|uploads|files|repository"
    r"|tar\.gz|zip|legacy\.tar\.gz|legacy\.zip)/.+|(tarball|zipball)(/.+)?"
)
_ON_ANY_HOST = (
    "/api/v4/projects/(?P<number>[0-9]{1,10})/(?P<rest>.+)",
    "/-/project/(?P<number>[0-9]{1,10})/(?P<rest>uploads/.+)",
    "/api/v4/projects/(?P<project>[^/]+)/(?P<rest>.+)",
    f"/api/v3/repos/{_OWNER_AND_NAME}/(?P<rest>.+)",
    "/(?P<project>.+?)/-/(?P<rest>.+)",
    "/(?P<project>.+?)/(?P<rest>uploads/[0-9a-f]{32}/[^/]+)",
    f"/(?P<project>[^/]+(/[^/]+)+?)/(?P<rest>{_FILES})",
    f"/(?P<project>[^/]+)/(?P<rest>{_FILES})",
)
_ON_GITHUB = (f"/{_OWNER_AND_NAME}/(?P<rest>{_FILES})",)
_UPLOADED = re.compile("(releases|uploads|files|packages|package_files|jobs)/")
_ASSET = re.compile("releases/download/(.+)/([^/]+)|releases/(.+?)/downloads/(.+)")
_COMMIT_ID = re.compile(r"\b[0-9a-f]{40}\b")
_MOST_COMMIT_IDS = 2  # a comparison has two ends


@dataclass(frozen=True)
class Link:
    address: WebAddress
    origin: str  # of the repository
    project: str  # its path, escaped; empty where the URL has only GitLab's number for it
    number: int | None
    rest: str  # the path below the repository

    @property
    def repository(self) -> str:
        return f"{self.origin}/{self.project or self.number}"

    @property
    def is_uploaded(self) -> bool:
        """Whether it is a file that someone uploaded, which no commit can give."""
        starts_with_ref = self.address.host.startswith(("raw.", "media.githubusercontent."))
        return not starts_with_ref and bool(_UPLOADED.match(self.rest))

    @property
    def path(self) -> str:
        """`rest`, unescaped."""
        return unquote(self.rest, errors="surrogateescape")

    @property
    def asset(self) -> tuple[str, str] | None:
        """The tag and the name, if it is a release's."""
        if not (self.is_uploaded and (match := _ASSET.fullmatch(self.path))):
            return None
        tag, name = filter(None, match.groups())
        return tag, name

    @property
    def commit_ids(self) -> list[str]:
        text = f"{self.path}?{without_tokens('?' + self.address.query)}"
        found = [] if self.is_uploaded else _COMMIT_ID.findall(text.lower())
        return [*dict.fromkeys(found)][:_MOST_COMMIT_IDS]

    @property
    def file_name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]


def without_tokens(url: str) -> str:
    """For storing or showing a URL as it was typed."""
    start, _, query = re.sub("(?<=://)[^/]*@", "", url).partition("?")
    kept = [pair for pair in query.split("&") if pair.partition("=")[0] not in TOKEN_ARGUMENTS]
    return f"{start}?{'&'.join(kept)}".removesuffix("?")


def link_of(url: str) -> Link:
    address = parse_web_address(url)
    origin = address.origin
    patterns: tuple[str, ...] = _ON_ANY_HOST
    if address.host in _GITHUBS_HOSTS:
        pattern = "/".join(["", *_GITHUBS_HOSTS[address.host], _OWNER_AND_NAME, "(?P<rest>.+)"])
        origin, patterns = "https://github.com", (pattern,)
    elif address.host.removeprefix("www.") == "github.com":
        origin, patterns = "https://github.com", _ON_GITHUB
    path = re.sub("/+", "/", address.path)
    for match in filter(None, (re.fullmatch(pattern, path) for pattern in patterns)):
        parts = match.groupdict()
        project = re.sub("%2[fF]", "/", parts.get("project") or "").removesuffix(".git")
        number = int(parts["number"]) if parts.get("number") else None
        return Link(address, origin, project, number, parts["rest"])
    raise InvalidInputError(
        "this is not the address of a repository's archive, patch, raw file, release asset, "
        "upload or package"
    )
