"""Fills the gaps of a new reading from the stored one, so that a refusal takes nothing away."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TypeVar

from forge.records.conversations import Conversation, Event, Kind, Part, Review, Thread

T = TypeVar("T")
_Keeper = Callable[[Conversation, Conversation], Conversation]


def with_part_kept(new: Conversation, old: Conversation, part: Part) -> Conversation:
    """Equal to `new` if the stored conversation has nothing of that part to add."""
    for keep in _KEEPERS[part]:
        new = keep(new, old)
    return new


def _united(
    new: tuple[T, ...], old: list[T], key: Callable[[T], Hashable], at: Callable[[T], int]
) -> tuple[T, ...]:
    known = set(map(key, new))
    missing = [each for each in old if key(each) not in known]
    return tuple(sorted([*new, *missing], key=at)) if missing else new


def _comments(new: Conversation, old: Conversation) -> Conversation:
    comments = _united(new.comments, list(old.comments), lambda c: c.id, lambda c: c.at)
    return replace(new, comments=comments)


def _reviews(new: Conversation, old: Conversation) -> Conversation:
    found = _united(new.reviews, list(old.reviews), lambda r: r.comment.id, lambda r: r.comment.at)
    return replace(new, reviews=found)


def _with_threads(new: Conversation, kept: list[Thread]) -> Conversation:
    return replace(
        new, threads=_united(new.threads, kept, lambda t: t.id, lambda t: t.comments[0].at)
    )


def _line_threads(new: Conversation, old: Conversation) -> Conversation:
    return _with_threads(new, [each for each in old.threads if each.position])


def _commit_threads(new: Conversation, old: Conversation) -> Conversation:
    """On GitHub these come with the events."""
    return _with_threads(
        new, [each for each in old.threads if each.on_commit and not each.position]
    )


def _event_key(event: Event) -> Hashable:
    subject = event.new if event.kind is Kind.MENTIONED else event.text
    return event.kind, event.at, subject, event.label and event.label.name


def _events(new: Conversation, old: Conversation) -> Conversation:
    return replace(new, events=_united(new.events, list(old.events), _event_key, lambda e: e.at))


def _branch_events(new: Conversation, old: Conversation) -> Conversation:
    """GitHub's timeline may lack these, and then only GraphQL gives them."""
    kept = [each for each in old.events if each.kind in (Kind.RETARGETED, Kind.FORCE_PUSHED)]
    return replace(new, events=_united(new.events, kept, _event_key, lambda e: e.at))


def _event_facts(new: Conversation, old: Conversation) -> Conversation:
    earlier = {_event_key(each): each for each in old.events}

    def filled(event: Event) -> Event:
        twin = earlier.get(_event_key(event), event)
        return replace(
            event,
            # GraphQL gives only a login, and GitLab's versions no one at all.
            actor=event.actor if event.actor and event.actor.id else twin.actor or event.actor,
            text=event.text or twin.text,
            old=event.old or twin.old,
            new=event.new or twin.new,
            item_state=event.item_state or twin.item_state,
        )

    return replace(new, events=tuple(map(filled, new.events)))


def _review_facts(new: Conversation, old: Conversation) -> Conversation:
    earlier = {each.comment.id: each for each in old.reviews}

    def filled(review: Review) -> Review:
        twin = earlier.get(review.comment.id, review)
        return replace(
            review,
            commit_id=review.commit_id or twin.commit_id,
            dismissed_verdict=review.dismissed_verdict or twin.dismissed_verdict,
        )

    return replace(new, reviews=tuple(map(filled, new.reviews)))


def _thread_facts(new: Conversation, old: Conversation) -> Conversation:
    earlier = {each.id: each for each in old.threads}

    def filled(thread: Thread) -> Thread:
        twin = earlier.get(thread.id, thread)
        # Telling an edit from other updates needs the reviews or GraphQL.
        edits = {(each.id, each.updated_at): each.is_edited for each in twin.comments}
        comments = (
            replace(each, is_edited=edits.get((each.id, each.updated_at), each.is_edited))
            for each in thread.comments
        )
        thread = replace(thread, comments=tuple(comments))
        if thread.is_resolved is None:
            thread = replace(thread, is_resolved=twin.is_resolved, resolved_by=twin.resolved_by)
        if thread.position and twin.position and not thread.position.hunk:
            is_same_place = thread.position.head_id == twin.position.head_id
            hunk = twin.position.hunk if is_same_place else ""
            thread = replace(thread, position=replace(thread.position, hunk=hunk))
        return thread

    return replace(new, threads=tuple(map(filled, new.threads)))


def _checks(new: Conversation, old: Conversation) -> Conversation:
    """The checks of an earlier head say nothing of the present one, so they are not kept."""
    names = {check.name for check in new.checks}
    kept = [check for check in old.checks if check.name not in names and not check.is_summary]
    if not kept or old.checked_id not in ("", new.checked_id):
        return new
    return replace(new, checks=(*kept, *(check for check in new.checks if not check.is_summary)))


_KEEPERS: dict[Part, tuple[_Keeper, ...]] = {
    Part.DETAILS: (),
    Part.COMMENTS: (_comments,),
    Part.REVIEWS: (_reviews, _event_facts, _thread_facts),
    Part.THREADS: (_line_threads,),
    Part.EVENTS: (_events, _event_facts, _commit_threads, _review_facts, _thread_facts),
    Part.CHECKS: (_checks,),
    Part.EXTRAS: (_branch_events, _event_facts, _thread_facts),
}
