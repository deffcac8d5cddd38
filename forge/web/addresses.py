"""What a request's path may mean: which mirror, and which of the views' routes.

A mirror's name has any number of segments and may look like a host, so a path can have several
meanings. They are listed best first, and `routing` takes the first one that has a view.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from forge.base.text import fold, from_bytes
from forge.records.github_hosts import API_HOST, FILE_HOSTS, GITHUB
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.store.finding import Finder, Found

MIRROR = "/:mirror"
API = "/api/v4"
PROJECT = f"{API}/projects/:mirror"
GITHUB_API = "/api/v3"
REPO = f"{GITHUB_API}/repos/:mirror"

_NUMBER = re.compile("[0-9]{1,10}")
# What git's insteadOf makes of git@HOST:PATH, and of ssh://USER@HOST:PORT/PATH.
_SCP_STYLE = re.compile(r"([\w.-]+):(?![0-9]+$)(.*)")
_WITH_USER = re.compile(r"[\w.+-]+@([\w.-]+)(?::[0-9]+)?")


@dataclass(frozen=True)
class ApiEntry:
    """The way by which a request came into an API."""

    api: str  # API or GITHUB_API
    root: str  # what the client wrote for that, such as /gitlab.com/api/v4
    host: Host | None = None

    @property
    def length(self) -> int:
        """How many of the path's segments `root` takes."""
        return self.root.count("/")


@dataclass(frozen=True)
class Meaning:
    """One way to read a path: a mirror, and the address of a view below it."""

    mirror: Mirror | None  # None for a route of an API that is about no mirror
    placeholder: str  # what the view's route starts with, such as MIRROR
    rest: Sequence[str]
    spelling: Sequence[str] = ()  # the path's segments up to the end of the mirror's name
    entry: ApiEntry | None = None
    file_host: Host | None = None  # the one of FILE_HOSTS that the path starts with

    @property
    def address(self) -> str:
        return "/".join([self.placeholder, *self.rest])


def decode(segment: str | bytes) -> str:
    return from_bytes(unquote_to_bytes(segment))


def api_entry(segments: Sequence[str]) -> ApiEntry | None:
    """The API that the path leads into, unless it turns out to be a mirror's name."""
    if not segments:
        return None
    if segments[0] == "api":
        api = GITHUB_API if "/".join(segments[:2]) == GITHUB_API[1:] else API
        return ApiEntry(api, api)
    host = Host.parse(segments[0])
    if host == API_HOST:
        return ApiEntry(GITHUB_API, f"/{segments[0]}", GITHUB)
    api = "/" + "/".join(segments[1:3])
    if host and api in (API, GITHUB_API):
        return ApiEntry(api, f"/{segments[0]}{api}", host)
    return None


def is_upload_by_id(segments: Sequence[str]) -> bool:
    """Whether the path is GitLab's `/-/project/N/uploads/...`."""
    match segments:
        case ["-", "project", number, "uploads", *_]:
            return bool(_NUMBER.fullmatch(number))
    return False


def meanings(finder: Finder, segments: list[str], raw_segments: list[str]) -> Iterator[Meaning]:
    """In `raw_segments`, `%2F` is not yet a slash, which GitLab's API depends on."""
    if is_upload_by_id(segments):
        yield from _upload_by_id(finder, None, segments, 0)
        return
    if segments[0] != "api":
        yield from _below(MIRROR, segments, 0, finder.named(segments))
    if entry := api_entry(segments):
        if entry.api == GITHUB_API:
            yield from _in_github_api(finder, entry, segments)
        else:
            yield from _in_gitlab_api(finder, entry, raw_segments)
        return
    if scp := _SCP_STYLE.fullmatch(segments[0]):
        hostname, after_colon = scp.groups()
        path = [after_colon, *segments[1:]] if after_colon else segments[1:]
        yield from _over_ssh(finder, hostname, path)
    elif ssh := _WITH_USER.fullmatch(segments[0]):
        yield from _over_ssh(finder, ssh[1], segments[1:])
    elif host := Host.parse(segments[0]):
        yield from _on_host(finder, host, segments)


def _below(
    placeholder: str,
    segments: Sequence[str],
    start: int,
    found: Iterable[Found],
    entry: ApiEntry | None = None,
) -> Iterator[Meaning]:
    """A meaning for each mirror that was found in the segments from `start` on."""
    for mirror, length in found:
        end = start + length
        yield Meaning(mirror, placeholder, segments[end:], segments[:end], entry=entry)


def _exactly(length: int, found: Iterable[Found]) -> Iterator[Found]:
    return (each for each in found if each.length == length)


def _on_host(finder: Finder, host: Host, segments: list[str]) -> Iterator[Meaning]:
    if is_upload_by_id(segments[1:]):
        yield from _upload_by_id(finder, host, segments, 1)
    elif host in FILE_HOSTS:
        before, view = FILE_HOSTS[host]
        start = 1 + len(before)
        if segments[1:start] == before:
            spelling, rest = segments[: start + 2], segments[start + 2 :]
            for mirror, _ in _exactly(2, finder.on_host(GITHUB, spelling[start:])):
                yield Meaning(mirror, MIRROR, [*view, *rest], spelling, file_host=host)
    else:
        yield from _below(MIRROR, segments, 1, finder.on_host(host, segments[1:]))


def _over_ssh(finder: Finder, hostname: str, path: list[str]) -> Iterator[Meaning]:
    """An SSH address does not tell the port of the host's pages, so any port is the last resort."""
    if host := Host.parse(hostname):
        yield from _on_host(finder, host, [hostname, *path])
        # Spelled so that a link which is made from it, such as to an LFS object, leads here again.
        yield from _below(MIRROR, [f"git@{hostname}", *path], 1, finder.on_any_port(host, path))


def _upload_by_id(
    finder: Finder, host: Host | None, segments: list[str], start: int
) -> Iterator[Meaning]:
    """The three segments `-/project/N`, from `start` on, stand for the mirror's name."""
    if mirror := finder.with_upstream_id(host, int(segments[start + 2])):
        yield from _below(MIRROR, segments, start, [Found(mirror, 3)])


def _in_github_api(finder: Finder, entry: ApiEntry, segments: list[str]) -> Iterator[Meaning]:
    rest = segments[entry.length :]
    if rest[:1] != ["repos"] or not rest[1:]:
        yield Meaning(None, GITHUB_API, rest, entry=entry)
        return
    found = finder.on_host(entry.host, rest[1:]) if entry.host else finder.anywhere(rest[1:])
    yield from _below(REPO, segments, entry.length + 1, found, entry)


def _in_gitlab_api(finder: Finder, entry: ApiEntry, raw_segments: list[str]) -> Iterator[Meaning]:
    rest = raw_segments[entry.length :]
    if raw_segments[entry.length - 2 : entry.length] != ["api", "v4"]:  # another version
        yield Meaning(None, "/api", [], entry=entry)
    elif rest[:1] != ["projects"] or not rest[1:]:
        yield Meaning(None, API, rest, entry=entry)
    elif mirror := _project(finder, entry.host, decode(rest[1]), rest[2:]):
        spelling = [decode(segment) for segment in raw_segments[: entry.length + 2]]
        yield Meaning(mirror, PROJECT, rest[2:], spelling, entry=entry)


def _project(finder: Finder, host: Host | None, id_or_name: str, rest: list[str]) -> Mirror | None:
    if _NUMBER.fullmatch(id_or_name):
        number = int(id_or_name)
        if host:
            return finder.with_upstream_id(host, number)
        # Recipes copy a file's address from the upstream, and it holds the upstream's id. A client
        # that looked the project up here uses ours.
        is_file = rest[:1] in (["packages"], ["uploads"])
        copied = finder.with_upstream_id(None, number) if is_file else None
        return copied or finder.with_id(number)
    segments = fold(id_or_name).split("/")
    found = finder.on_host(host, segments) if host else finder.anywhere(segments)
    return next((each.mirror for each in _exactly(len(segments), found)), None)
