"""Stores the entries of a host's list, and decides which need their conversation read again."""

from dataclasses import replace
from typing import NamedTuple

from forge.db.engine import Connection
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.records.conversations import Conversation, Event, Kind
from forge.records.pulls import Details, Label


class News(NamedTuple):
    has_unread: bool
    has_renames: bool  # of something that other pull requests may show too


def store_entries(
    connection: Connection, mirror_id: int, listed: list[Details], known_until: int
) -> News:
    """`known_until` is the latest time of update that an earlier import saw in the list."""
    changed = pull_imports.changed_in_list(connection, mirror_id, listed)
    stored = _stored(connection, mirror_id, changed)
    has_unread = has_renames = False
    for new in changed:
        old = stored.get(new.number)
        is_renamed = bool(old and old.updated_at == new.updated_at and _names(old) != _names(new))
        has_renames |= is_renamed
        # Times are whole seconds, so in the last known second an equal time may hide real work.
        if old and new.updated_at < known_until and _has_same_conversation(old, new):
            said = pulls.conversation_of(connection, mirror_id, new.number) if is_renamed else None
            said = said and _with_new_names(said, old, new)
            pull_imports.store_amended(connection, mirror_id, _completed(new, old), new, said)
        else:
            pull_imports.store_listed(connection, mirror_id, [new])
            has_unread = True
    if changed:
        pull_states.recount(connection, mirror_id)
    return News(has_unread, has_renames)


def _stored(connection: Connection, mirror_id: int, listed: list[Details]) -> dict[int, Details]:
    """Where an earlier release did not store GitLab's count of notes, our own count stands in."""
    stored = pulls.details_of(connection, mirror_id, [each.number for each in listed])
    counted = (each.number for each in listed if each.note_count is not None)
    lacking = [
        number for number in counted if number in stored and stored[number].note_count is None
    ]
    for number, row in pulls.by_number(connection, mirror_id, lacking).items():
        stored[number] = replace(stored[number], note_count=row.comment_count)
    return stored


def _names(details: Details) -> tuple[object, ...]:
    return set(details.labels), details.milestone, details.author.login


def _has_same_conversation(old: Details, new: Details) -> bool:
    """Deleting a note on GitLab changes only the count."""
    fields = ("updated_at", "state", "is_draft", "title", "body", "head_id", "target_branch")
    return (
        all(getattr(old, name) == getattr(new, name) for name in fields)
        and old.note_count == new.note_count
        and old.author.login == new.author.login
        and not old.is_merge_from_git
    )


def _completed(listed: Details, old: Details) -> Details:
    """Keeps what only a full reading gives."""
    return replace(
        listed,
        ended_by=listed.ended_by or old.ended_by,
        base_id=listed.base_id or old.base_id,
        merge_id=listed.merge_id or old.merge_id,
        is_edited=old.is_edited,
    )


def _with_new_names(conversation: Conversation, old: Details, new: Details) -> Conversation:
    """Renames labels and the milestone in the events, to spare a reading of each pull request."""
    labels: dict[str, Label] = {each.name: each for each in new.labels}
    gone = {each.name for each in old.labels} - labels.keys()
    came = labels.keys() - {each.name for each in old.labels}
    if len(gone) == len(came) == 1:
        labels[gone.pop()] = labels[came.pop()]

    def renamed(event: Event) -> Event:
        if event.label and event.label.name in labels:
            return replace(event, label=labels[event.label.name])
        if event.kind in (Kind.MILESTONED, Kind.DEMILESTONED) and event.text == old.milestone:
            return replace(event, text=new.milestone or event.text)
        return event

    # If it is unclear what became of a label, the oldest edition makes a recheck read it again.
    edition = 0 if gone else conversation.edition
    return replace(conversation, events=tuple(map(renamed, conversation.events)), edition=edition)
