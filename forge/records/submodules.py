"""A commit's submodules, and what their addresses mean."""

import re
from enum import StrEnum
from typing import NamedTuple

from forge.records.addresses import Address, AddressKind, split_address, without_login

MAX_DEPTH = 10  # of submodules within submodules; PyTorch has 5
MAX_SUBMODULES = 2000  # of one commit, at all depths together; Boost has about 170


class Submodule(NamedTuple):
    path: str
    commit_id: str
    url: str  # untrusted, as `.gitmodules` gives it; empty if it gives none

    @property
    def is_relative(self) -> bool:
        return self.url.startswith(("./", "../"))

    def address(self, parent: Address) -> Address | None:
        """For looking a mirror up, and for showing. It has not been judged fit for fetching."""
        url = _resolved(self.url, parent) if self.is_relative else self.url
        if url and split_address(url).is_web:
            url = without_login(url)
        return split_address(url) if url else None


class GapReason(StrEnum):
    """Why a submodule is not here, in terms that reveal nothing private. Stored in the database."""

    BAD_ADDRESS = "bad_address"  # none, a path on a disk, or one that is unsafe to fetch
    OTHER_HOST = "other_host"  # not the host of the parent's upstream
    FOLDER = "folder"  # the parent's upstream is a folder, so it has no host to fetch from
    UNAVAILABLE = "unavailable"  # the host refuses it, or has no such repository
    UNREACHABLE = "unreachable"
    NO_COMMIT = "no_commit"  # the submodule's upstream lacks the commit
    FORGOTTEN = "forgotten"  # `forge forget` has destroyed the commit
    REMOVED = "removed"  # `forge remove` has deleted its mirror
    UNEXPORTED = "unexported"  # the parent is imported, and no export has brought the commit
    UNREADABLE = "unreadable"  # the `.gitmodules` at this path is malformed, or too large
    TOO_DEEP = "too_deep"
    TOO_MANY = "too_many"
    FAILED = "failed"  # for any other cause


class Gap(NamedTuple):
    """A submodule of a branch, tag or pin that could not be had."""

    path: str  # from the top of the parent
    address: str  # fit to show; empty if there is none such
    reason: GapReason
    cure: str  # a command, quoted for a shell; empty if none would help
    commit_id: str  # one of the commits that are lacking; empty for a `.gitmodules`
    detail: str = ""  # for the operator alone


def beside(path: str, relative: str) -> str | None:
    """Where a relative address leads from a repository's path. None if that is above the top."""
    segments = [each for each in path.split("/") if each]
    while relative.startswith(("./", "../")):
        step, _, relative = relative.partition("/")
        if step == "..":
            if not segments:
                return None
            segments.pop()
    return "/".join([*segments, relative]).rstrip("/")


def _resolved(relative: str, parent: Address) -> str | None:
    """Resolves a relative address as git does, except that it never leaves the parent's host."""
    if "://" in parent.url:
        before_path = "[^/]*//[^/]*/?"
    elif parent.kind is AddressKind.FOLDER:
        before_path = "/"
    else:  # `HOST:PATH`, where the colons of an IPv6 address in brackets do not count
        before_path = r".*?:(?![^\[]*\])/?"
    match = re.match(before_path, parent.url)
    if not match or not (path := beside(parent.url[match.end() :], relative)):
        return None
    start = match[0]
    if "://" in start and not start.endswith("/"):
        start += "/"
    return start + path
