"""GitHub's timeline as our records."""

import re
from collections.abc import Iterator
from dataclasses import replace

from forge.records.conversations import Event, ItemState, Kind, OnCommit, Review, Thread, Verdict
from forge.records.pull_events import recognised
from forge.upstreams.github.fields import comment, label, user
from forge.upstreams.values import SAME_MOMENT_SECONDS, Value

# Timeline entries to skip: they are read as comments, git has them, or GitHub's pages hide them.
_NOT_EVENTS = {
    "commented",
    "commit-commented",
    "reviewed",
    "line-commented",
    "committed",
    "mentioned",
    "subscribed",
    "unsubscribed",
}
_LOCK_REASONS = ("off-topic", "too heated", "resolved", "spam")


def events(timeline: list[Value], project: str) -> Iterator[Event]:
    merged_at = {item["created_at"].time for item in timeline if item["event"].line == "merged"}
    merges = {item["commit_id"].line for item in timeline if item["event"].line == "merged"}
    at = 0
    for item in timeline:
        # An unknown event may have no time. It then stays after the entry before it.
        name, at = item["event"].line, item["created_at"].time or item["submitted_at"].time or at
        # A merge is also reported as a closing, and as a mention by its own commit.
        is_echo = name == "closed" and any(abs(at - t) <= SAME_MOMENT_SECONDS for t in merged_at)
        is_echo |= name == "referenced" and item["commit_id"].line in merges
        if name in _NOT_EVENTS or is_echo or _may_be_secret(item, project):
            continue
        actor = item["assigner"] or item["review_requester"] or item["actor"] or item["user"]
        if event := _filled(recognised(Event(Kind.OTHER, at, user(actor), name)), item, project):
            yield event


def _may_be_secret(item: Value, project: str) -> bool:
    """A token also sees mentions from private repositories, which visitors must not see."""
    if item["event"].line == "referenced":
        return _is_foreign_commit(item, project)
    source = item["source"]["issue"]["repository"]
    return source["private"].raw is True and source["full_name"].line != project


def _is_foreign_commit(item: Value, project: str) -> bool:
    """The API does not say whether another repository's commit is private."""
    found = re.search("/repos/([^/]+/[^/]+)/commits/", item["commit_url"].line)
    return bool(found and found[1].lower() != project.lower())


def _filled(event: Event, item: Value, project: str) -> Event | None:
    commit_id = item["commit_id"].commit_id
    match event.kind:
        case Kind.MERGED | Kind.FORCE_PUSHED:
            return replace(event, new=commit_id)
        case Kind.CLOSED if not _is_foreign_commit(item, project):
            return replace(event, new=commit_id)
        case Kind.RETITLED:
            return replace(event, old=item["rename"]["from"].line, new=item["rename"]["to"].line)
        case Kind.LABELED | Kind.UNLABELED:
            return replace(event, label=label(item["label"]))
        case Kind.ASSIGNED | Kind.UNASSIGNED:
            return replace(event, text=item["assignee"]["login"].line)
        case Kind.REVIEW_REQUESTED | Kind.REVIEW_UNREQUESTED:
            asked = item["requested_reviewer"]["login"] or item["requested_team"]["name"]
            return replace(event, text=asked.line)
        case Kind.REVIEW_DISMISSED:
            review = item["dismissed_review"]
            reason = review["dismissal_message"].line
            return replace(event, text=reason, review_id=review["review_id"].number)
        case Kind.MILESTONED | Kind.DEMILESTONED:
            return replace(event, text=item["milestone"]["title"].line)
        case Kind.LOCKED if item["lock_reason"].line in _LOCK_REASONS:
            return replace(event, text=item["lock_reason"].line)
        case Kind.MENTIONED if commit_id:
            return replace(event, new=commit_id)
        case Kind.MENTIONED:
            return _cross_reference(event, item["source"]["issue"])
    return event


def _cross_reference(event: Event, source: Value) -> Event | None:
    place = re.search(r"/([^/]+/[^/]+)/(issues|pull)/([0-9]+)$", source["html_url"].url)
    if not place:
        return None
    return replace(
        event,
        new=f"{place[1]}#{place[3]}",
        text=source["title"].line,
        item_state=_state(source),
        is_pull=place[2] == "pull" or bool(source["pull_request"]),
    )


def _state(issue: Value) -> ItemState:
    if issue["pull_request"]["merged_at"]:
        return "merged"
    match issue["state"].line:
        case "open":
            return "draft" if issue["draft"].raw is True else "open"
        case "closed":
            is_dropped = issue["state_reason"].line in ("not_planned", "duplicate")
            return "not_planned" if is_dropped else "closed"
    return ""


def with_reviewers(told: tuple[Event, ...], reviews: tuple[Review, ...]) -> tuple[Event, ...]:
    """A dismissal gives only the id of its review, so look up who wrote that."""
    authors = {review.comment.id: review.comment.author.login for review in reviews}
    return tuple(
        replace(event, old=authors.get(event.review_id, "")) if event.review_id else event
        for event in told
    )


def with_dismissals(reviews: tuple[Review, ...], timeline: list[Value]) -> tuple[Review, ...]:
    """Only the timeline says what a dismissed review's verdict was."""
    dismissed = (item["dismissed_review"] for item in timeline)
    verdicts = {
        each["review_id"].number: Verdict(state)
        for each in dismissed
        if (state := each["state"].line.lower()) in (Verdict.APPROVED, Verdict.CHANGES_REQUESTED)
    }
    return tuple(
        replace(review, verdict=Verdict.DISMISSED, dismissed_verdict=verdicts[review.comment.id])
        if review.comment.id in verdicts
        else review
        for review in reviews
    )


def commit_threads(timeline: list[Value]) -> Iterator[Thread]:
    """Comments on the pull request's commits, with one thread for each commit and line."""
    grouped: dict[OnCommit, list[Value]] = {}
    for entry in timeline:
        if entry["event"].line != "commit-commented":
            continue
        for item in entry["comments"].each:
            commit_id = (item["commit_id"] or entry["commit_id"]).commit_id
            place = OnCommit(commit_id, item["path"].path, item["line"].number or None)
            grouped.setdefault(place, []).append(item)
    for place, items in grouped.items():
        comments = tuple(map(comment, items))
        yield Thread(comments, f"commit-{comments[0].id}", on_commit=place)
