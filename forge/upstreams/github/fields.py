"""GitHub's REST objects as our records."""

from collections.abc import Iterator
from dataclasses import replace

from forge.records.conversations import (
    Check,
    Comment,
    Conversation,
    Kind,
    Position,
    Review,
    Thread,
    Verdict,
)
from forge.records.pulls import Details, Label, State, User
from forge.upstreams.values import SAME_MOMENT_SECONDS, Value

_ROLES = ("owner", "member", "collaborator", "contributor")


def user(item: Value) -> User:
    login = item["login"].line
    return User(login, id=item["id"].number, is_bot=item["type"].line == "Bot")


def _role(item: Value) -> str:
    role = item["author_association"].line.lower()
    return role if role in _ROLES else ""


def label(item: Value) -> Label:
    return Label(item["name"].line, item["color"].color, item["description"].line)


def details(item: Value) -> Details:
    head, base, merged_at = item["head"], item["base"], item["merged_at"].time
    state = State.OPEN if item["state"].line == "open" else State.CLOSED
    # The head's `repo` is null once its fork is deleted.
    source, target = (end["repo"]["full_name"].line for end in (head, base))
    teams = (User(team["name"].line) for team in item["requested_teams"].each)
    return Details(
        number=item["number"].number,
        id=item["id"].number,
        title=item["title"].line,
        body=item["body"].text,
        state=State.MERGED if merged_at else state,
        is_draft=item["draft"].raw is True,
        author=user(item["user"]),
        role=_role(item),
        created_at=item["created_at"].time,
        updated_at=item["updated_at"].time,
        ended_at=merged_at or item["closed_at"].time or None,
        ended_by=user(item["merged_by"]) if item["merged_by"] else None,
        source_branch=head["ref"].line,
        is_from_fork=not source or source != target,
        fork_owner=source.partition("/")[0] or head["label"].line.rpartition(":")[0],
        target_branch=base["ref"].line,
        head_id=head["sha"].commit_id,
        base_id=base["sha"].commit_id,
        # Until the merge, this field names the commit of a test merge.
        merge_id=item["merge_commit_sha"].commit_id if merged_at else "",
        labels=tuple(map(label, item["labels"].each)),
        assignees=tuple(map(user, item["assignees"].each)),
        reviewers=(*map(user, item["requested_reviewers"].each), *teams),
        milestone=item["milestone"]["title"].line,
        url=item["html_url"].url,
    )


def completed(pull: Details, conversation: Conversation) -> Details:
    """Adds what only the timeline has: who closed it and, in newer APIs, the merge commit."""
    ending = {State.MERGED: Kind.MERGED, State.CLOSED: Kind.CLOSED}.get(pull.state)
    for event in reversed(conversation.events):
        if event.kind is ending:
            merge_id = pull.merge_id or (event.new if ending is Kind.MERGED else "")
            return replace(pull, ended_by=pull.ended_by or event.actor, merge_id=merge_id)
    return pull


def comment(item: Value, published_at: int = 0) -> Comment:
    """Publishing a review updates its comments' times, which does not count as an edit."""
    at, updated_at = item["created_at"].time or item["submitted_at"].time, item["updated_at"].time
    return Comment(
        id=item["id"].number,
        author=user(item["user"]),
        at=at,
        body=item["body"].text,
        updated_at=updated_at,
        is_edited=updated_at > max(at, published_at) + SAME_MOMENT_SECONDS,
        role=_role(item),
    )


def reviews(items: list[Value]) -> Iterator[Review]:
    for item in items:
        # A pending review is a draft that only the token's owner may see.
        if (state := item["state"].line.lower()) != "pending":
            verdict = Verdict(state) if state in list(Verdict) else Verdict.COMMENTED
            yield Review(comment(item), verdict, item["commit_id"].commit_id)


def threads(items: list[Value], review_items: list[Value]) -> Iterator[Thread]:
    published = {each["id"].number: each["submitted_at"].time for each in review_items}
    pending = {each["id"].number for each in review_items if each["state"].line == "PENDING"}
    roots: dict[int, int] = {}
    grouped: dict[int, list[Value]] = {}
    for item in sorted(items, key=lambda each: (each["created_at"].time, each["id"].number)):
        if item["pull_request_review_id"].number not in pending:
            parent = item["in_reply_to_id"].number or item["id"].number
            root = roots.get(parent, parent)
            roots[item["id"].number] = root
            grouped.setdefault(root, []).append(item)
    for group in grouped.values():
        review_ids = [each["pull_request_review_id"].number for each in group]
        comments = (
            comment(item, published.get(review_id, 0))
            for item, review_id in zip(group, review_ids, strict=True)
        )
        yield Thread(
            comments=tuple(comments),
            id=str(group[0]["id"].number),
            position=_position(group[0]),
            review_id=review_ids[0],
        )


def _position(item: Value) -> Position:
    is_of_file = item["subject_type"].line == "file"
    is_outdated = not (is_of_file or item["line" if "line" in item else "position"])
    last, first = item["original_line"].number, item["original_start_line"].number
    if not last:
        last, first = item["line"].number, item["start_line"].number
    return Position(
        path=item["path"].path,
        side="old" if item["side"].line == "LEFT" else "new",
        line=None if is_of_file else item["line"].number or last or None,
        line_count=last - first + 1 if 0 < first <= last else 1,
        hunk="" if is_of_file else item["diff_hunk"].code,
        head_id=item["commit_id"].commit_id,
        is_outdated=is_outdated,
    )


def _check_run(item: Value) -> Check:
    check = Check(item["name"].line, "failed", item["output"]["title"].line, item["html_url"].url)
    if item["status"].line != "completed":
        return replace(check, outcome="running")
    if item["conclusion"].line in ("neutral", "skipped", "stale"):
        return replace(check, outcome="skipped")
    return replace(check, outcome="passed") if item["conclusion"].line == "success" else check


def _status(item: Value) -> Check:
    check = Check(item["context"].line, "failed", item["description"].line, item["target_url"].url)
    if item["state"].line == "pending":
        return replace(check, outcome="running")
    return replace(check, outcome="passed") if item["state"].line == "success" else check


# GitHub has two. For each: its endpoint below a commit, the key of its list, and its reader.
CHECK_SYSTEMS = (("check-runs", "check_runs", _check_run), ("status", "statuses", _status))
