"""What was said and done in a pull request, whichever host it came from.

`Conversation` is stored as JSON, so a field may be added, with a default, but never renamed. Times
are seconds since 1970, UTC.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from forge.records.pulls import Details, Label, User


@dataclass(frozen=True)
class Comment:
    id: int
    author: User
    at: int
    body: str = ""
    updated_at: int = 0
    is_edited: bool = False
    role: str = ""


class Verdict(StrEnum):
    APPROVED = "approved"
    CHANGES_REQUESTED = "changes_requested"
    COMMENTED = "commented"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class Review:
    comment: Comment
    verdict: Verdict
    commit_id: str = ""  # the head that was reviewed
    dismissed_verdict: Verdict | None = None  # what it said before it was dismissed


@dataclass(frozen=True)
class Position:
    """The lines of a diff that a thread is about."""

    path: str
    old_path: str = ""
    side: Literal["old", "new"] = "new"
    line: int | None = None  # None for a whole file
    line_count: int = 1
    hunk: str = ""  # as it was then, down to the last of those lines; GitLab gives none
    base_id: str = ""
    head_id: str = ""
    is_outdated: bool = False


@dataclass(frozen=True)
class OnCommit:
    """The commit that a thread is about, and the line in it, if any."""

    id: str
    path: str = ""
    line: int | None = None


@dataclass(frozen=True)
class Thread:
    comments: tuple[Comment, ...]
    id: str = ""
    position: Position | None = None
    review_id: int = 0
    is_resolved: bool | None = None  # None where the upstream does not say
    resolved_by: User | None = None
    on_commit: OnCommit | None = None


class Kind(StrEnum):
    """The kind of an event, which decides what its `text`, `old` and `new` hold."""

    MERGED = "merged"  # new: the commit
    CLOSED = "closed"  # new: the commit that closed it, if any
    REOPENED = "reopened"
    RETITLED = "retitled"  # old and new titles
    RETARGETED = "retargeted"  # old and new branches, if known
    LABELED = "labeled"
    UNLABELED = "unlabeled"
    ASSIGNED = "assigned"  # text: a login or a team, as for the next three
    UNASSIGNED = "unassigned"
    REVIEW_REQUESTED = "review_requested"
    REVIEW_UNREQUESTED = "review_unrequested"
    REVIEW_DISMISSED = "review_dismissed"  # text: the reason; old: the reviewer's login
    MILESTONED = "milestoned"  # text: its title
    DEMILESTONED = "demilestoned"
    DRAFTED = "drafted"
    READIED = "readied"
    FORCE_PUSHED = "force_pushed"  # old and new commits, if known
    PUSHED = "pushed"  # like FORCE_PUSHED, but the upstream does not say whether it was forced
    BRANCH_DELETED = "branch_deleted"
    BRANCH_RESTORED = "branch_restored"
    MENTIONED = "mentioned"  # new: a reference such as owner/repo#1; text: that one's title
    LOCKED = "locked"  # text: GitHub's name for the reason, if any
    UNLOCKED = "unlocked"
    AUTO_MERGE_ENABLED = "auto_merge_enabled"  # text: squash, rebase or nothing
    AUTO_MERGE_DISABLED = "auto_merge_disabled"  # text: the reason, if any
    QUEUED = "queued"  # for GitHub's merge queue or GitLab's merge train
    DEQUEUED = "dequeued"  # text: the reason, if any
    RETARGET_FAILED = "retarget_failed"
    TARGET_FORCE_PUSHED = "target_force_pushed"
    TARGET_DELETED = "target_deleted"  # text: the branch, if known, as for the next
    TARGET_RESTORED = "target_restored"
    CONNECTED = "connected"  # to an issue that it may close
    DISCONNECTED = "disconnected"
    DEPLOYED = "deployed"
    ENVIRONMENT_CHANGED = "environment_changed"
    DUPLICATE_MARKED = "duplicate_marked"
    DUPLICATE_UNMARKED = "duplicate_unmarked"
    USER_BLOCKED = "user_blocked"
    COMMENT_DELETED = "comment_deleted"
    COMMIT_COMMENTED = "commit_commented"  # only from an import that did not store the text
    PINNED = "pinned"
    UNPINNED = "unpinned"
    TRANSFERRED = "transferred"
    CONVERTED_TO_DISCUSSION = "converted_to_discussion"
    ADDED_TO_PROJECT = "added_to_project"  # a board, whose name may be private
    MOVED_IN_PROJECT = "moved_in_project"
    REMOVED_FROM_PROJECT = "removed_from_project"
    AGENT_STARTED = "agent_started"  # GitHub's Copilot, on behalf of the actor
    AGENT_FINISHED = "agent_finished"
    AGENT_FAILED = "agent_failed"
    DESCRIPTION_CHANGED = "description_changed"
    THREADS_RESOLVED = "threads_resolved"
    UNAPPROVED = "unapproved"
    APPROVALS_RESET = "approvals_reset"  # text: logins, joined by commas
    TASK_DONE = "task_done"  # text: the checklist's item, as for the next
    TASK_UNDONE = "task_undone"
    TIME_ESTIMATED = "time_estimated"  # text: a duration, or nothing if removed, as for the next
    TIME_SPENT = "time_spent"
    CHERRY_PICKED = "cherry_picked"  # text: the branch; new: the commit
    CONTINUED_IN_ISSUE = "continued_in_issue"  # new: a reference such as #1
    NOTED = "noted"  # text: GitLab's own sentence, in Markdown
    OTHER = "other"  # text: the upstream's name for a kind that is new to us


ItemState = Literal["", "open", "draft", "merged", "closed", "not_planned"]


@dataclass(frozen=True)
class Event:
    kind: Kind
    at: int
    actor: User | None = None  # None if the event is known only from git
    text: str = ""
    old: str = ""
    new: str = ""
    label: Label | None = None
    review_id: int = 0  # of the review that was dismissed
    item_state: ItemState = ""  # of the issue or pull request that mentions this one
    is_pull: bool = False  # whether that is a pull request


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["passed", "failed", "running", "skipped"]
    description: str = ""
    url: str = ""
    is_summary: bool = False  # a whole pipeline, in place of its jobs


class Part(StrEnum):
    """A part of a pull request that an API may refuse while it gives the rest."""

    DETAILS = "details"
    COMMENTS = "comments"
    REVIEWS = "reviews"
    THREADS = "threads"
    EVENTS = "events"
    CHECKS = "checks"
    EXTRAS = "extras"  # facts that complete the other parts, such as which threads are resolved


class Refusal(NamedTuple):
    """An API's refusal to give a part."""

    part: Part
    path: str  # what to ask for, to learn whether it still refuses
    status: int
    message: str
    is_failure: bool = False  # the API used to give this part, so the operator should know


# Raise this when an import starts to store more. Rechecks then read older conversations again.
EDITION = 1


@dataclass(frozen=True)
class Conversation:
    comments: tuple[Comment, ...] = ()
    reviews: tuple[Review, ...] = ()
    threads: tuple[Thread, ...] = ()
    events: tuple[Event, ...] = ()
    checks: tuple[Check, ...] = ()
    system_notes: tuple[Comment, ...] = ()  # GitLab's own words for some events, for its API
    needs_token: bool = False  # GitLab's API gives no comments without a token
    refused: tuple[Part, ...] = ()  # at the last reading, so these are as they were before
    checked_id: str = ""  # the head that the checks are of
    edition: int = 0

    @property
    def comment_count(self) -> int:
        in_reviews = sum(1 for review in self.reviews if review.comment.body)
        return len(self.comments) + in_reviews + sum(len(each.comments) for each in self.threads)

    @property
    def has_running_checks(self) -> bool:
        return any(check.outcome == "running" for check in self.checks)


class Snapshot(NamedTuple):
    """A pull request as it was read from an API."""

    details: Details
    conversation: Conversation
    # A fingerprint that a cheaper request can recompute, to tell whether anything changed.
    mark: str
