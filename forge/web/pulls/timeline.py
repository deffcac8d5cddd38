"""Puts a pull request's comments, reviews, events and commits into one order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from forge.records.conversations import Comment, Conversation, Event, Kind, Review, Thread, Verdict
from forge.records.pull_events import awaited_reviewers
from forge.records.pulls import Rewrite, State, User
from forge.records.refs import FullCommit
from forge.web.pulls.lookup import Found

_ONE_ACTION_SECONDS = 120
_LABELS = (Kind.LABELED, Kind.UNLABELED)
_ABOUT_PEOPLE = (Kind.ASSIGNED, Kind.UNASSIGNED, Kind.REVIEW_REQUESTED, Kind.REVIEW_UNREQUESTED)
# The order of items that have the same time: commits, then comments and reviews, then events.
_RANKS = {"commits": 0, "review": 1, "thread": 1, "comment": 1, "events": 2}


@dataclass
class Item:
    form: Literal["comment", "review", "thread", "commits", "events"]
    at: int
    comment: Comment | None = None
    review: Review | None = None
    threads: list[Thread] = field(default_factory=list)
    commits: list[FullCommit] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)  # one, or several that were one action


def timeline(
    found: Found, commits: list[FullCommit], was_forced: Callable[[Event], bool]
) -> list[Item]:
    """`commits` come oldest first."""
    conversation = found.known_conversation
    items = [Item("comment", each.at, each) for each in conversation.comments]
    items += _reviews(conversation)
    items += (Item("events", e.at, events=[e]) for e in _events(found, conversation, was_forced))
    ended_at = found.details and found.details.ended_at
    latest = 0
    for commit in commits:
        # Commit dates can be wrong, so place no commit before an earlier one in the list, or after
        # the pull request ended.
        latest = max(latest, commit.committer.at)
        items.append(Item("commits", min(latest, ended_at or latest), commits=[commit]))
    merged: list[Item] = []
    for item in sorted(items, key=lambda item: (item.at, _RANKS[item.form])):
        if merged and _continues(merged[-1], item):
            merged[-1].commits += item.commits
            merged[-1].events += item.events
        else:
            merged.append(item)
    return merged


def _continues(last: Item, item: Item) -> bool:
    """Whether the two are shown as one: commits in a row, or events that were one action."""
    if last.form != item.form:
        return False
    if item.form != "events":
        return item.form == "commits"
    one, other = last.events[0], item.events[0]
    is_alike = one.kind is other.kind and one.kind in (*_LABELS, *_ABOUT_PEOPLE)
    return is_alike and one.actor == other.actor and other.at - one.at <= _ONE_ACTION_SECONDS


def reply_wrappers(conversation: Conversation) -> list[Review]:
    """GitHub wraps each reply to a thread in an empty review. Those reviews are not shown."""
    with_threads = {thread.review_id for thread in conversation.threads} - {0}
    return [
        review
        for review in conversation.reviews
        if review.verdict is Verdict.COMMENTED
        and not (review.comment.body or review.comment.id in with_threads)
    ]


def _reviews(conversation: Conversation) -> Iterator[Item]:
    by_review: dict[int, list[Thread]] = {}
    for thread in conversation.threads:
        by_review.setdefault(thread.review_id, []).append(thread)
    hidden = set(reply_wrappers(conversation))
    for review in conversation.reviews:
        if review not in hidden:
            # The id 0 stands for none, so such a review must not take the threads without one.
            threads = by_review.pop(review.comment.id, []) if review.comment.id else []
            yield Item("review", review.comment.at, review.comment, review, threads)
    for threads in by_review.values():
        yield from (Item("thread", each.comments[0].at, threads=[each]) for each in threads)


def _events(
    found: Found, conversation: Conversation, was_forced: Callable[[Event], bool]
) -> list[Event]:
    events = [
        replace(event, kind=Kind.FORCE_PUSHED) if event.kind is Kind.PUSHED else event
        for event in conversation.events
        if event.kind is not Kind.PUSHED or was_forced(event)
    ]
    for rewrite in found.rewrites:
        _add_rewrite(events, rewrite)
    details = found.details
    if details and details.ended_at:
        ending = Kind.MERGED if details.state is State.MERGED else Kind.CLOSED
        if all(event.kind is not ending for event in events):
            merge = details.merge_id or details.squash_id
            events.append(Event(ending, details.ended_at, details.ended_by, new=merge))
    return events


def _add_rewrite(events: list[Event], rewrite: Rewrite) -> None:
    """Adds a forced push that a sync saw. If the host reported it too, completes that event."""
    old, new, at = rewrite
    pushes = [(n, event) for n, event in enumerate(events) if event.kind is Kind.FORCE_PUSHED]
    alike = [n for n, push in pushes if push.new == new or push.old == old]
    unnamed = [n for n, push in reversed(pushes) if not push.new and push.at <= at]
    if candidates := alike + unnamed:
        same = events[candidates[0]]
        events[candidates[0]] = replace(same, old=same.old or old, new=same.new or new)
    else:
        events.append(Event(Kind.FORCE_PUSHED, at, old=old, new=new))


def reviewers(found: Found, *, is_gitlab: bool) -> list[tuple[User, Verdict | None]]:
    """Each reviewer with their current verdict, or with None while their review is awaited."""
    details, said = found.details, found.known_conversation
    if details is None:
        return []
    people = [*details.reviewers, *(review.comment.author for review in said.reviews)]
    verdicts, awaited = _verdicts(said), awaited_reviewers(details, said, is_gitlab=is_gitlab)
    listed = {user.login for user in details.reviewers}
    return [
        (user, None if login in awaited else verdicts.get(login))
        for login, user in {user.login: user for user in people}.items()
        if login in listed or login not in ("", details.author.login)
    ]


def _verdicts(conversation: Conversation) -> dict[str, Verdict]:
    """Each reviewer's last. A review that only comments leaves an earlier verdict standing."""
    verdicts: dict[str, Verdict] = {}
    for review in sorted(conversation.reviews, key=lambda each: each.comment.at):
        login = review.comment.author.login
        if login not in verdicts or review.verdict is not Verdict.COMMENTED:
            verdicts[login] = review.verdict
    return verdicts


def participants(found: Found) -> list[User]:
    said = found.known_conversation
    comments = [*said.comments, *(review.comment for review in said.reviews)]
    comments += [comment for thread in said.threads for comment in thread.comments]
    users = [found.details.author] if found.details else []
    users += [comment.author for comment in sorted(comments, key=lambda each: each.at)]
    users += [found.details.ended_by] if found.details and found.details.ended_by else []
    return list({user.login: user for user in users if user.login and not user.is_bot}.values())
