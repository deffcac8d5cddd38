"""Commits, branches, tags, and the history of their changes."""

import re
from enum import IntFlag, StrEnum
from typing import NamedTuple

HEADS = "refs/heads/"
TAGS = "refs/tags/"
KEPT = "refs/kept/"


_CO_AUTHOR = re.compile(r"^co-authored-by:([^<\n]{1,200})<", re.IGNORECASE | re.MULTILINE)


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
    # The number of commits in common with the default branch. It is stored in place of "behind"
    # because it stays the same when the default branch gains a commit, so only that branch's row
    # has to be rewritten.
    shared: int
    ahead: int
    has_earlier_tips: bool = False  # it was force-pushed, or deleted and created again


class Drift(NamedTuple):
    """How the upstream's tag differs from the frozen one."""

    target: str | None  # None if the upstream has deleted it
    at: int


class Tag(NamedTuple):
    name: str
    object_id: str
    commit: Commit | None  # None for a tag of a tree or a blob
    message: str
    updated_at: int
    moved_at: int | None = None
    drift: Drift | None = None

    @property
    def upstream_target(self) -> str | None:
        """Where the upstream's tag pointed at the last sync."""
        return self.drift.target if self.drift else self.object_id


class Action(StrEnum):
    CREATED = "created"
    ADVANCED = "advanced"  # a branch that only gained commits
    REWRITTEN = "rewritten"
    DELETED = "deleted"

    @classmethod
    def between(cls, old_id: str | None, new_id: str | None) -> "Action":
        if not old_id:
            return cls.CREATED
        return cls.REWRITTEN if new_id else cls.DELETED


LOSSES = (Action.REWRITTEN, Action.DELETED)  # the actions that leave an old tip behind


class RefChange(NamedTuple):
    """One line of a mirror's history."""

    ref: str  # the full name
    action: Action
    old_id: str | None
    new_id: str | None
    commit: Commit | None  # the old tip's commit if the action is a loss, or else the new one's
    at: int
    kept: bool = True  # False once the old tip has expired or was forgotten
    frozen: bool = False  # it happened on the upstream only: the tag here is frozen
    excluded: bool = False  # it was deleted here because the mirror's filter leaves it out
    new_commit_id: str | None = None  # the commit behind a tag's `new_id`
    is_back: bool = False  # it was deleted, and the mirror has a ref of that name again

    @property
    def is_reannotated(self) -> bool:
        """Whether a tag was made anew on the commit that it had."""
        is_same = self.commit is not None and self.commit.id == self.new_commit_id
        return is_same and self.action is Action.REWRITTEN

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
