"""Splits a web address into a project on a host, and the page of that project that it names."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlsplit

from forge.base.text import fold, to_bytes
from forge.records.github_hosts import FILE_HOSTS, GITHUB
from forge.records.hosts import Host
from forge.records.mirrors import MAX_NAME_SEGMENTS
from forge.store.finding import Project
from forge.web.addresses import decode, is_upload_by_id

CODE_VIEWS = ("tree", "blob", "blame", "commits", "raw")
ARCHIVE_VIEWS = ("archive", "tarball", "zipball", "tar.gz", "zip", "legacy.tar.gz", "legacy.zip")
LISTS = ("branches", "tags", "releases", "tags.atom", "releases.atom", "commits.atom")
PULL_VIEWS = ("pull", "pulls", "merge_requests", "issues")

_OTHER_VIEWS = ("commit", "compare", "uploads", "search", "find", "activity")
_VIEWS = {*CODE_VIEWS, *ARCHIVE_VIEWS, *LISTS, *PULL_VIEWS, *_OTHER_VIEWS}
_MOST_READINGS = 3


class ProjectUrl(NamedTuple):
    project: Project
    has_dash: bool  # GitLab puts `/-` after the project
    view: str  # such as `blob`; empty for the project's home
    detail: str  # the rest of the path, unescaped
    query: str
    fragment: str

    @property
    def path(self) -> str:
        """Below the project."""
        parts = ("-" if self.has_dash else "", self.view, self.detail)
        return "".join(f"/{part}" for part in parts if part)


def readings_of(url: str) -> list[ProjectUrl]:
    """Best first. There may be several, since a project's path may have any length."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return []
    segments = [each for each in decode(to_bytes(parts.path)).split("/") if each]
    host = Host.parse(parts.netloc) if parts.scheme in ("https", "http") else None
    if host is None or not {".", ".."}.isdisjoint(segments) or "\0" in "".join(segments):
        return []
    if host in FILE_HOSTS:
        before, file_view = FILE_HOSTS[host]
        if segments[: len(before)] != before:
            return []
        segments = segments[len(before) :]
        host, segments = GITHUB, [*segments[:2], *file_view, *segments[2:]]
    readings = []
    for length in islice(_lengths(host, segments), _MOST_READINGS):
        project = Project(host, fold("/".join(segments[:length])).removesuffix(".git"))
        below = segments[length:]
        has_dash = below[:1] == ["-"]
        if has_dash:
            below = below[1:]
        view, detail = below[0] if below else "", "/".join(below[1:])
        readings.append(ProjectUrl(project, has_dash, view, detail, parts.query, parts.fragment))
    return readings


def possible_refs(ref_and_path: str, most_segments: int) -> list[str]:
    """The names that `REF/PATH` may start with, longest first. Any slash may end the ref."""
    segments = ref_and_path.split("/")[:most_segments]
    return ["/".join(segments[:count]) for count in range(len(segments), 0, -1)]


def _lengths(host: Host, segments: list[str]) -> Iterator[int]:
    """How many of the segments may be the project's path."""
    if host == GITHUB:
        if len(segments) >= 2:
            yield 2
    elif is_upload_by_id(segments):
        yield 3  # `-/project/N` stands for the path
    elif "-" in segments[1 : MAX_NAME_SEGMENTS + 1]:
        yield segments.index("-", 1)
    else:
        if 0 < len(segments) <= MAX_NAME_SEGMENTS:
            yield len(segments)
        yield from (n for n in range(1, len(segments))[:MAX_NAME_SEGMENTS] if segments[n] in _VIEWS)
