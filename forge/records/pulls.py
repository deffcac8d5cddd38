"""The plain values that describe pull requests, whichever host they came from.

`Details` is stored as JSON, so a field may be added, with a default, but never renamed. Times are
seconds since 1970, UTC.
"""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from forge.base.errors import Cause

GITHUB_REFS = "refs/pull/"
GITLAB_REFS = "refs/merge-requests/"
PULL_REFS = (GITHUB_REFS, GITLAB_REFS)
PULL_REF = re.compile("(?:refs/)?(?:pull|merge-requests)/([1-9][0-9]{0,8})/head")
MAX_NUMBER = 999_999_999


class HostKind(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"


class State(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"
    UNKNOWN = "unknown"  # git alone cannot tell open from closed, or from squashed


@dataclass(frozen=True)
class User:
    login: str = ""  # empty for an account that was deleted
    name: str = ""
    id: int = 0
    is_bot: bool = False


@dataclass(frozen=True)
class Label:
    name: str
    color: str = ""  # six hexadecimal digits
    description: str = ""


@dataclass(frozen=True)
class Details:
    """What an upstream's API says of a pull request itself."""

    number: int
    id: int = 0
    title: str = ""
    body: str = ""
    state: State = State.OPEN
    is_draft: bool = False
    author: User = User()
    role: str = ""  # the author's: owner, member, collaborator or contributor
    created_at: int = 0
    updated_at: int = 0
    ended_at: int | None = None  # merged or closed
    ended_by: User | None = None
    source_branch: str = ""
    is_from_fork: bool = False
    fork_owner: str = ""
    target_branch: str = ""
    head_id: str = ""
    base_id: str = ""
    merge_id: str = ""
    squash_id: str = ""
    labels: tuple[Label, ...] = ()
    assignees: tuple[User, ...] = ()
    reviewers: tuple[User, ...] = ()
    milestone: str = ""
    url: str = ""
    is_edited: bool = False
    note_count: int | None = None  # GitLab gives the number of comments even without a token
    is_merge_from_git: bool = False  # git showed the merge, so nobody is known to have made it


class Rewrite(NamedTuple):
    """A force-push that a sync noticed: the head `old_id` was replaced by `new_id`."""

    old_id: str
    new_id: str
    at: int


class Head(NamedTuple):
    """What git alone says of a pull request."""

    ref: str
    commit_id: str
    is_dropped: bool = False  # the upstream no longer lists the ref
    landed_by: str | None = None  # the commit that brought the head into the default branch
    landed_after: str | None = None  # the default branch's tip before that, if git can tell
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def is_merged(self) -> bool:
        """Being in the default branch is no proof: a head may be one of that branch's commits."""
        return self.landed_after is not None


class Pull(NamedTuple):
    """A row of the list. Until it is imported, its head commit gives title, author and dates."""

    number: int
    state: State
    title: str
    author: str
    created_at: int
    updated_at: int
    ended_at: int | None
    is_imported: bool
    is_withdrawn: bool  # imported earlier, but since deleted upstream
    is_draft: bool
    comment_count: int
    labels: tuple[Label, ...]
    head: Head | None


@dataclass(frozen=True)
class PullsState:
    """How many pull requests a mirror has, and how fresh they are."""

    counts: dict[State, int] = field(default_factory=dict)
    labels: tuple[Label, ...] = ()  # the most used
    unread: int = 0  # conversations that wait to be read
    heads_error: str | None = None
    is_listing: bool = False  # the import has not yet reached the end of the upstream's list
    imported_at: int | None = None
    paused_until: int | None = None
    import_error: str | None = None
    import_cause: Cause | None = None
