"""The plain values that pass between layers. Times are seconds since 1970, UTC."""

import re
from dataclasses import dataclass
from enum import IntFlag, StrEnum
from typing import Generic, NamedTuple, TypeVar

from forge.errors import Cause
from forge.pulls import HostKind

HEADS = "refs/heads/"
TAGS = "refs/tags/"
KEPT = "refs/kept/"

MAX_NAME_SEGMENTS = 20

_LEAST_GRACE = 600
_CO_AUTHOR = re.compile(r"^co-authored-by:([^<\n]{1,200})<", re.IGNORECASE | re.MULTILINE)

T = TypeVar("T")


class Omission(IntFlag):
    """Content that lives outside the repository, and so outside its archives."""

    SUBMODULES = 1
    LFS = 2


class Commit(NamedTuple):
    """What a list shows of a commit."""

    id: str
    subject: str
    author: str
    authored_at: int
    committed_at: int
    omits: int = 0  # `Omission` flags; worked out only for the tips of refs


class Person(NamedTuple):
    name: str
    email: str
    at: int
    utc_offset_minutes: int


class FullCommit(NamedTuple):
    summary: Commit
    parents: list[str]
    message: str
    author: Person
    committer: Person

    @property
    def body(self) -> str:
        return self.message.strip().partition("\n")[2].strip("\r\n").replace("\r\n", "\n")

    @property
    def co_authors(self) -> list[str]:
        names = (name.strip() for name in _CO_AUTHOR.findall(self.body))
        return [name for name in dict.fromkeys(names) if name and name != self.author.name][:20]


class Branch(NamedTuple):
    name: str
    commit: Commit
    # Commits in common with the default branch. Unlike "behind", this number stays the same
    # when the default branch moves on, so one new commit there rewrites one row, not all.
    shared: int
    ahead: int


class Tag(NamedTuple):
    name: str
    object_id: str
    commit: Commit | None  # None for a tag of a tree or a blob
    message: str
    updated_at: int
    moved_at: int | None = None


class Action(StrEnum):
    CREATED = "created"
    REWRITTEN = "rewritten"
    DELETED = "deleted"


class RefChange(NamedTuple):
    """One line of a mirror's history."""

    ref: str  # the full name
    action: Action
    old_id: str | None
    new_id: str | None
    commit: Commit | None  # the old tip's commit, or the new one's for a created ref
    at: int
    kept: bool = True  # False once the old tip has expired or was forgotten

    @property
    def is_tag(self) -> bool:
        return self.ref.startswith(TAGS)

    @property
    def name(self) -> str:
        return self.ref.removeprefix(TAGS if self.is_tag else HEADS)


class SyncSummary(NamedTuple):
    """How many refs one sync changed. `advanced` counts branches that only gained commits."""

    at: int
    first: bool = False
    created: int = 0
    advanced: int = 0
    rewritten: int = 0
    deleted: int = 0
    id: int = 0


@dataclass(frozen=True)
class MirrorOptions:
    """What the operator chooses for a mirror."""

    upstream: str
    description: str = ""
    interval: int | None = None  # None follows the `sync_interval` setting
    branches: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    credential: str | None = None
    private: bool = False
    pulls: bool = False
    api: str | None = None  # github, gitlab or none; None goes by the addresses
    api_url: str | None = None
    api_credential: str | None = None


@dataclass(frozen=True)
class Mirror:
    id: int
    name: str
    options: MirrorOptions
    pending: bool  # being added or removed, and so shown to nobody
    created_at: int
    default_branch: str | None
    default_commit_count: int
    branch_count: int
    tag_count: int
    refs_digest: str | None
    last_attempt_at: int | None
    last_success_at: int | None
    last_error: str | None
    last_cause: Cause | None
    failure_count: int
    next_sync_at: int
    sync_requests: int
    host_kind: HostKind | None  # as its refs or its API have shown
    web_url: str | None  # the upstream's home page, as its API gives it
    pull_count: int
    open_pull_count: int

    def interval(self, default: int) -> int:
        return self.options.interval or default

    def is_overdue(self, now: int, default_interval: int) -> bool:
        """Whether a whole further interval has passed with no run, as when cron has stopped."""
        return now - self.next_sync_at > max(self.interval(default_interval), _LEAST_GRACE)


class Checksum(NamedTuple):
    """What an exact archive hashed to when it was first built, and when it was last built."""

    key: str
    file_name: str
    first_sha256: str
    first_built_at: int
    sha256: str
    size: int

    @property
    def changed(self) -> bool:
        return self.sha256 != self.first_sha256


class Token(NamedTuple):
    """A visitor's right to see private mirrors."""

    id: int
    name: str
    all_mirrors: bool
    created_at: int


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    number: int
    size: int
    total: int

    @classmethod
    def of(cls, everything: list[T], number: int, size: int) -> "Page[T]":
        number = min(number, cls([], 1, size, len(everything)).last)
        return cls(everything[(number - 1) * size : number * size], number, size, len(everything))

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def nearby(self) -> list[int | None]:
        """The page numbers worth a link, with None for each gap."""
        wanted = {1, self.number - 1, self.number, self.number + 1, self.last}
        numbers: list[int | None] = []
        for number in sorted(each for each in wanted if 1 <= each <= self.last):
            numbers += [number] if number == 1 or number - 1 in wanted else [None, number]
        return numbers
