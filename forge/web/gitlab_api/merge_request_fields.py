"""Pull requests and their comments as the JSON that GitLab gives for merge requests."""

import hashlib
from typing import TypedDict

from forge.records.conversations import Comment, Conversation, Position, Thread, Verdict
from forge.records.mirrors import Mirror
from forge.records.pulls import Details, Label, Pull, State, User
from forge.web.api.values import Json
from forge.web.display.upstream import is_on_gitlab
from forge.web.gitlab_api.fields import project_id, project_path, time
from forge.web.pulls.lookup import Found
from forge.web.urls import Links, absolute

# GitLab has no state `unknown`, but calling such a pull request open or closed would be a guess.
STATES = {
    State.OPEN: "opened",
    State.MERGED: "merged",
    State.CLOSED: "closed",
    State.UNKNOWN: "unknown",
}
_NOT_MIRRORED = (
    "blocking_discussions_resolved",
    "detailed_merge_status",
    "discussion_locked",
    "force_remove_source_branch",
    "has_conflicts",
    "imported",
    "imported_from",
    "merge_after",
    "merge_status",
    "merge_when_pipeline_succeeds",
    "prepared_at",
    "should_remove_source_branch",
    "task_completion_status",
    "time_stats",
)
_VERDICTS = {
    Verdict.APPROVED: "approved this merge request",
    Verdict.CHANGES_REQUESTED: "requested changes",
}


class Discussion(TypedDict):
    id: str
    individual_note: bool
    notes: list[Json]


def _user(user: User | None) -> Json | None:
    if user is None:
        return None
    login = user.login or "ghost"
    return {
        "id": user.id,
        "username": login,
        "name": user.name or login,
        "state": "active",
        "locked": False,
        **dict.fromkeys(("avatar_url", "web_url")),
    }


def _label(label: Label) -> Json:
    return {
        "name": label.name,
        "color": f"#{label.color or 'cccccc'}",
        "description": label.description,
    }


def merge_request(mirror: Mirror, pull: Pull, known: Details | None, with_labels: bool) -> Json:
    details = known or Details(pull.number, author=User(pull.author))
    is_merged, is_closed = pull.state is State.MERGED, pull.state is State.CLOSED
    landed_by = pull.head.landed_by if pull.head and pull.head.landed_after and not known else None
    assignees = list(map(_user, details.assignees))
    return {
        "id": _own_id(mirror, pull),
        "iid": pull.number,
        **dict.fromkeys(("project_id", "target_project_id"), project_id(mirror)),
        "source_project_id": project_id(mirror) if known and not known.is_from_fork else None,
        "title": pull.title,
        "description": details.body,
        "state": STATES[pull.state],
        "created_at": time(pull.created_at),
        "updated_at": time(pull.updated_at),
        "merged_at": time(details.ended_at) if is_merged else None,
        "closed_at": time(details.ended_at) if is_closed else None,
        **dict.fromkeys(
            ("merge_user", "merged_by"), _user(details.ended_by if is_merged else None)
        ),
        "closed_by": _user(details.ended_by if is_closed else None),
        "author": _user(details.author),
        "assignee": assignees[0] if assignees else None,
        "assignees": assignees,
        "reviewers": list(map(_user, details.reviewers)),
        "source_branch": details.source_branch or None,
        "target_branch": details.target_branch or None,
        "labels": [_label(label) if with_labels else label.name for label in pull.labels],
        **dict.fromkeys(("draft", "work_in_progress"), pull.is_draft),
        "milestone": {"title": details.milestone} if details.milestone else None,
        "sha": pull.head.commit_id if pull.head else details.head_id or None,
        "merge_commit_sha": details.merge_id or landed_by,
        "squash_commit_sha": details.squash_id or None,
        "user_notes_count": pull.comment_count,
        **dict.fromkeys(("squash", "squash_on_merge"), bool(details.squash_id)),
        **dict.fromkeys(("upvotes", "downvotes"), 0),
        **dict.fromkeys(_NOT_MIRRORED),
        "reference": f"!{pull.number}",
        "references": {
            **dict.fromkeys(("short", "relative"), f"!{pull.number}"),
            "full": f"{project_path(mirror)}!{pull.number}",
        },
        "web_url": absolute(Links(mirror).pull(pull.number)),
    }


def _own_id(mirror: Mirror, pull: Pull) -> int:
    """Unique on this server, and the same before and after an import."""
    return mirror.id * 10**9 + pull.number


def discussions(mirror: Mirror, found: Found) -> list[Discussion]:
    said = found.conversation or Conversation()

    def note(comment: Comment, **more: object) -> Json:
        return {
            "id": comment.id,
            "type": None,
            "body": comment.body,
            "author": _user(comment.author),
            "created_at": time(comment.at),
            "updated_at": time(comment.updated_at or comment.at),
            **dict.fromkeys(("system", "resolvable", "confidential", "internal"), False),
            "noteable_type": "MergeRequest",
            "noteable_id": _own_id(mirror, found.pull),
            "noteable_iid": found.pull.number,
            "project_id": project_id(mirror),
            **more,
        }

    alone = [note(comment) for comment in said.comments]
    alone += [note(comment, system=True) for comment in said.system_notes]
    reviews = () if is_on_gitlab(mirror) else said.reviews  # GitLab's are among the system notes
    for review in reviews:
        if review.comment.body:
            alone.append(note(review.comment))
        if review.verdict in _VERDICTS:  # a second note of one review needs an id of its own
            note_id = review.comment.id + (10**15 if review.comment.body else 0)
            alone.append(
                note(review.comment, id=note_id, body=_VERDICTS[review.verdict], system=True)
            )
    listed = [Discussion(id=_digest(n["id"]), individual_note=True, notes=[n]) for n in alone]
    listed += [
        Discussion(
            id=thread.id if is_on_gitlab(mirror) else _digest(f"thread {thread.id}"),
            individual_note=False,
            notes=[note(comment, **_thread_fields(thread)) for comment in thread.comments],
        )
        for thread in said.threads
    ]
    return sorted(listed, key=lambda discussion: moment_of(discussion["notes"][0]))


def moment_of(note: Json, field: str = "created_at") -> tuple[object, object]:
    """Times are whole seconds, so the id orders the notes within one."""
    return note[field], note["id"]


def _digest(key: object) -> str:
    return hashlib.sha256(str(key).encode()).hexdigest()[:40]


def _thread_fields(thread: Thread) -> Json:
    described: Json = {"type": "DiffNote" if thread.position else "DiscussionNote"}
    if thread.position:
        described |= {"position": _position(thread.position), "commit_id": None}
    if thread.is_resolved is not None:
        described |= {
            "resolvable": True,
            "resolved": thread.is_resolved,
            "resolved_by": _user(thread.resolved_by),
            "resolved_at": None,
        }
    return described


def _position(position: Position) -> Json:
    return {
        **dict.fromkeys(("base_sha", "start_sha"), position.base_id or None),
        "head_sha": position.head_id or None,
        "old_path": position.old_path or position.path,
        "new_path": position.path,
        "position_type": "text" if position.line else "file",
        **_line(position, 0),
        "line_range": _line_range(position) if position.line and position.line_count > 1 else None,
    }


def _line_range(position: Position) -> Json:
    return {
        "start": {"type": position.side, **_line(position, position.line_count - 1)},
        "end": {"type": position.side, **_line(position, 0)},
    }


def _line(position: Position, above: int) -> Json:
    number = position.line and position.line - above
    return {f"{side}_line": number if side == position.side else None for side in ("old", "new")}
