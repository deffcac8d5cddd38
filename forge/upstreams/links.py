"""Which repository a download's URL belongs to, on GitHub, GitLab and hosts that copy them."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from forge.base.errors import InvalidInputError
from forge.upstreams.strangers import WebAddress

_OWNER_AND_NAME = "(?P<project>[^/]+/[^/]+)"
# Each of these is a view of github.com.
_GITHUBS_HOSTS = {
    "codeload.github.com": f"/{_OWNER_AND_NAME}/(?P<rest>.+)",
    "raw.githubusercontent.com": f"/{_OWNER_AND_NAME}/(?P<rest>.+)",
    "raw.github.com": f"/{_OWNER_AND_NAME}/(?P<rest>.+)",
    "patch-diff.githubusercontent.com": f"/raw/{_OWNER_AND_NAME}/(?P<rest>.+)",
    "api.github.com": f"/repos/{_OWNER_AND_NAME}/(?P<rest>.+)",
}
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
_COMMIT_ID = re.compile("(?<![0-9a-f])[0-9a-f]{40}(?![0-9a-f])")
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
        return not self.address.host.startswith("raw.") and bool(_UPLOADED.match(self.rest))

    @property
    def commit_ids(self) -> list[str]:
        found = _COMMIT_ID.findall(f"{self.rest}?{self.address.query}".lower())
        return [] if self.is_uploaded else [*dict.fromkeys(found)][:_MOST_COMMIT_IDS]

    @property
    def file_name(self) -> str:
        return unquote(self.rest.rstrip("/").rpartition("/")[2], errors="surrogateescape")


def parse_link(address: WebAddress) -> Link:
    origin = address.origin
    patterns: tuple[str, ...] = _ON_ANY_HOST
    if pattern := _GITHUBS_HOSTS.get(address.host):
        origin, patterns = "https://github.com", (pattern,)
    elif address.host.removeprefix("www.") == "github.com":
        origin, patterns = "https://github.com", _ON_GITHUB
    path = re.sub("/+", "/", address.path)
    for match in filter(None, (re.fullmatch(pattern, path) for pattern in patterns)):
        parts = match.groupdict()
        project = re.sub("%2[fF]", "/", parts.get("project") or "")
        number = int(parts["number"]) if parts.get("number") else None
        return Link(address, origin, project, number, parts["rest"])
    raise InvalidInputError(
        "this is not the address of a repository's archive, patch, raw file, release asset, "
        "upload or package"
    )
