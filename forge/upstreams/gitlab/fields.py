"""GitLab's merge requests, events and jobs as our records."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from forge.records.conversations import Check, Event, ItemState, Kind, Review
from forge.records.pulls import MAX_NUMBER, Details, Label, State, User
from forge.upstreams.values import Value

_STATES = {"merged": State.MERGED, "closed": State.CLOSED}
_ENDINGS = {"merged": Kind.MERGED, "closed": Kind.CLOSED, "reopened": Kind.REOPENED}
_BOT = re.compile(r"(project|group)_\d+_bot.*|service_account_.*")


def iso_time(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def project_id(merge_requests: list[Value]) -> int | None:
    """The number of the project whose list this is."""
    return next(filter(None, (item["project_id"].number for item in merge_requests)), None)


def user(item: Value) -> User:
    login = item["username"].line
    if login.startswith("ghost") and item["name"].line == "Ghost User":  # a deleted account
        return User()
    is_bot = item["bot"].raw is True or bool(_BOT.fullmatch(login))
    return User(login, item["name"].line, item["id"].number, is_bot)


def _label(item: Value) -> Label:
    """A list gives each label as an object, but a single merge request gives only its name."""
    return Label(item["name"].line or item.line, item["color"].color, item["description"].line)


def details(item: Value) -> Details:
    state = _STATES.get(item["state"].line, State.OPEN)
    if state is State.MERGED:
        ended_at, ended_by = item["merged_at"].time, item["merge_user"] or item["merged_by"]
    else:
        ended_at, ended_by = item["closed_at"].time, item["closed_by"]
    has_ended = state is not State.OPEN
    return Details(
        number=item["iid"].number,
        id=item["id"].number,
        title=item["title"].line,
        body=item["description"].text,
        state=state,
        is_draft=(item["draft"] or item["work_in_progress"]).raw is True,
        author=user(item["author"]),
        created_at=item["created_at"].time,
        updated_at=item["updated_at"].time,
        ended_at=ended_at if has_ended and ended_at else None,
        ended_by=user(ended_by) if has_ended and ended_by else None,
        source_branch=item["source_branch"].line,
        is_from_fork=item["source_project_id"].number != item["target_project_id"].number,
        target_branch=item["target_branch"].line,
        head_id=item["sha"].commit_id,
        base_id=item["diff_refs"]["base_sha"].commit_id,
        merge_id=item["merge_commit_sha"].commit_id,
        squash_id=item["squash_commit_sha"].commit_id,
        labels=tuple(map(_label, item["labels"].each)),
        assignees=tuple(map(user, item["assignees"].each)),
        reviewers=tuple(map(user, item["reviewers"].each)),
        milestone=item["milestone"]["title"].line,
        url=item["web_url"].url,
        note_count=min(item["user_notes_count"].number, MAX_NUMBER),
    )


def _event(kind: Kind, item: Value) -> Event:
    return Event(kind, item["created_at"].time, user(item["user"]))


def label_events(items: list[Value]) -> Iterator[Event]:
    for item in items:
        if item["label"]:  # null once the label is deleted
            kind = Kind.LABELED if item["action"].line == "add" else Kind.UNLABELED
            yield replace(_event(kind, item), label=_label(item["label"]))


def state_events(items: list[Value], request: Details) -> Iterator[Event]:
    for item in items:
        state = item["state"].line
        if kind := _ENDINGS.get(state):
            merge = request.merge_id or request.squash_id
            yield replace(_event(kind, item), new=merge if kind is Kind.MERGED else "")
        elif state not in ("opened", "locked"):
            yield replace(_event(Kind.OTHER, item), text=state)


def milestone_events(items: list[Value]) -> Iterator[Event]:
    for item in items:
        kind = Kind.MILESTONED if item["action"].line == "add" else Kind.DEMILESTONED
        yield replace(_event(kind, item), text=item["milestone"]["title"].line)


def pushes(versions: list[Value]) -> Iterator[Event]:
    for before, after in pairwise(sorted(versions, key=lambda each: each["id"].number)):
        old, new = (each["head_commit_sha"].commit_id for each in (before, after))
        if old != new:
            yield Event(Kind.PUSHED, after["created_at"].time, old=old, new=new)


def with_commit(review: Review, versions: list[Value]) -> Review:
    """A review does not name a commit, so take the version of the diff that was current then."""
    earlier = (each for each in versions if each["created_at"].time <= review.comment.at)
    current = max(earlier, key=lambda each: each["id"].number, default=Value(None))
    return replace(review, commit_id=current["head_commit_sha"].commit_id)


def with_issue(event: Event, issues: list[Value]) -> Event:
    """Adds the title and state of the issue that a mention names, unless it is confidential."""
    if event.kind is not Kind.MENTIONED:
        return event
    for issue in issues:
        if event.new == f"#{issue['iid'].number}" and not issue["confidential"]:
            state: ItemState = "closed" if issue["state"].line == "closed" else "open"
            return replace(event, text=issue["title"].line, item_state=state)
    return event


def _check(name: str, item: Value, url: str) -> Check:
    check = Check(name, "running", item["description"].line, url)
    match item["status"].line:
        case "success":
            return replace(check, outcome="passed")
        case "failed" | "canceled":
            return replace(check, outcome="failed")
        case "skipped" | "manual":
            return replace(check, outcome="skipped")
    return check


def job(item: Value) -> Check:
    return _check(item["name"].line, item, item["target_url"].url)


def pipeline(request: Value) -> tuple[Check, ...]:
    if item := request["head_pipeline"]:
        check = _check(f"Pipeline #{item['id'].number}", item, item["web_url"].url)
        return (replace(check, is_summary=True),)
    return ()
