"""GitHub's REST objects as our records."""

import re
from collections.abc import Iterator
from dataclasses import replace

from forge.records.pulls import (
    Check,
    Comment,
    Conversation,
    Details,
    Event,
    Kind,
    Label,
    Position,
    Review,
    State,
    Thread,
    User,
    Verdict,
)
from forge.upstreams.values import Value

_ROLES = ("owner", "member", "collaborator", "contributor")
_SAME_MOMENT_SECONDS = 2
_KINDS = {
    **{kind: Kind(kind) for kind in ("merged", "closed", "reopened", "labeled", "unlabeled")},
    **{kind: Kind(kind) for kind in ("assigned", "unassigned", "milestoned", "demilestoned")},
    **{kind: Kind(kind) for kind in ("review_requested", "review_dismissed", "locked", "unlocked")},
    "renamed": Kind.RETITLED,
    "base_ref_changed": Kind.RETARGETED,
    "review_request_removed": Kind.REVIEW_UNREQUESTED,
    "convert_to_draft": Kind.DRAFTED,
    "ready_for_review": Kind.READIED,
    "head_ref_force_pushed": Kind.FORCE_PUSHED,
    "head_ref_deleted": Kind.BRANCH_DELETED,
    "head_ref_restored": Kind.BRANCH_RESTORED,
    "cross-referenced": Kind.MENTIONED,
    "referenced": Kind.MENTIONED,
}
# Timeline entries to skip: other endpoints give them, or GitHub's own pages hide them.
_NOT_EVENTS = {
    "commented",
    "reviewed",
    "line-commented",
    "committed",
    "mentioned",
    "subscribed",
    "unsubscribed",
}


def user(item: Value) -> User:
    login = item["login"].line
    return User(login, id=item["id"].number, is_bot=item["type"].line == "Bot")


def _role(item: Value) -> str:
    role = item["author_association"].line.lower()
    return role if role in _ROLES else ""


def _label(item: Value) -> Label:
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
        labels=tuple(map(_label, item["labels"].each)),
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
        is_edited=updated_at > max(at, published_at) + _SAME_MOMENT_SECONDS,
        role=_role(item),
    )


def reviews(items: list[Value]) -> Iterator[Review]:
    for item in items:
        # A pending review is a draft that only the token's owner may see.
        if (state := item["state"].line.lower()) != "pending":
            is_known = state in list(Verdict)
            yield Review(comment(item), Verdict(state) if is_known else Verdict.COMMENTED)


def threads(items: list[Value], review_items: list[Value]) -> Iterator[Thread]:
    published = {each["id"].number: each["submitted_at"].time for each in review_items}
    pending = {each["id"].number for each in review_items if each["state"].line == "PENDING"}
    roots: dict[int, int] = {}
    grouped: dict[int, list[Value]] = {}
    for item in sorted(items, key=lambda each: (each["created_at"].time, each["id"].number)):
        if item["pull_request_review_id"].number not in pending:
            parent = item["in_reply_to_id"].number or item["id"].number
            roots[item["id"].number] = root = roots.get(parent, parent)
            grouped.setdefault(root, []).append(item)
    for group in grouped.values():
        review_ids = [each["pull_request_review_id"].number for each in group]
        yield Thread(
            comments=tuple(map(comment, group, (published.get(id, 0) for id in review_ids))),
            id=str(group[0]["id"].number),
            position=_position(group[0]),
            review_id=review_ids[0],
        )


def _position(item: Value) -> Position:
    is_of_file = item["subject_type"].line == "file"
    is_outdated = not (is_of_file or item["line" if "line" in item else "position"])
    last, first = (item[f"original_{key}"].number for key in ("line", "start_line"))
    if not last:
        last, first = item["line"].number, item["start_line"].number
    return Position(
        path=item["path"].text[:4096],
        side="old" if item["side"].line == "LEFT" else "new",
        line=None if is_of_file else item["line"].number or last or None,
        line_count=last - first + 1 if 0 < first <= last else 1,
        hunk="" if is_of_file else item["diff_hunk"].code,
        head_id=item["commit_id"].commit_id,
        is_outdated=is_outdated,
    )


def events(timeline: list[Value], project: str) -> Iterator[Event]:
    merged_at = {item["created_at"].time for item in timeline if item["event"].line == "merged"}
    merges = {item["commit_id"].line for item in timeline if item["event"].line == "merged"}
    at = 0
    for item in timeline:
        # Comments on a commit are nested in `comments`. An unknown event may have no time.
        first = next(iter(item["comments"].each), item)
        name, at = item["event"].line, item["created_at"].time or first["created_at"].time or at
        # A merge is also reported as a closing, and as a mention by its own commit.
        is_echo = name == "closed" and any(abs(at - t) <= _SAME_MOMENT_SECONDS for t in merged_at)
        is_echo |= name == "referenced" and item["commit_id"].line in merges
        if name in _NOT_EVENTS or is_echo or _may_be_secret(item, project):
            continue
        actor = item["assigner"] or item["review_requester"] or item["actor"] or first["user"]
        if event := _event(name, at, user(actor), item):
            yield event


def _may_be_secret(item: Value, project: str) -> bool:
    """A token also sees mentions from private repositories, which visitors must not see."""
    if item["event"].line == "referenced":  # from a commit, whose repository may be private
        return _home_of_commit(item).lower() not in ("", project.lower())
    source = item["source"]["issue"]["repository"]
    return source["private"].raw is True and source["full_name"].line != project


def _home_of_commit(item: Value) -> str:
    found = re.search("/repos/([^/]+/[^/]+)/commits/", item["commit_url"].line)
    return found[1] if found else ""


def _event(name: str, at: int, actor: User, item: Value) -> Event | None:
    kind, commit_id = _KINDS.get(name, Kind.OTHER), item["commit_id"].commit_id
    event = Event(kind, at, actor)
    match kind:
        case Kind.MERGED | Kind.FORCE_PUSHED:
            return replace(event, new=commit_id)
        case Kind.RETITLED:
            return replace(event, old=item["rename"]["from"].line, new=item["rename"]["to"].line)
        case Kind.LABELED | Kind.UNLABELED:
            return replace(event, label=_label(item["label"]))
        case Kind.ASSIGNED | Kind.UNASSIGNED:
            return replace(event, text=item["assignee"]["login"].line)
        case Kind.REVIEW_REQUESTED | Kind.REVIEW_UNREQUESTED:
            asked = item["requested_reviewer"]["login"] or item["requested_team"]["name"]
            return replace(event, text=asked.line)
        case Kind.REVIEW_DISMISSED:
            return replace(event, text=item["dismissed_review"]["dismissal_message"].line)
        case Kind.MILESTONED | Kind.DEMILESTONED:
            return replace(event, text=item["milestone"]["title"].line)
        case Kind.MENTIONED if commit_id:
            return replace(event, new=commit_id)
        case Kind.MENTIONED:
            return _cross_reference(event, item["source"]["issue"])
        case Kind.OTHER:
            return replace(event, text=name)
    return event


def _cross_reference(event: Event, source: Value) -> Event | None:
    place = re.search(r"/([^/]+/[^/]+)/(?:issues|pull)/([0-9]+)$", source["html_url"].url)
    return place and replace(event, new=f"{place[1]}#{place[2]}", text=source["title"].line)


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


CHECK_SYSTEMS = (("check-runs", "check_runs", _check_run), ("status", "statuses", _status))
