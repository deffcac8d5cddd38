"""Brings the mentions of a pull request up to date with what this mirror knows."""

from collections.abc import Iterable
from dataclasses import replace

from forge.db.pulls import queries as pulls
from forge.records.conversations import Event, ItemState, Kind
from forge.records.mirrors import Mirror
from forge.records.pulls import Pull, State
from forge.web.display.references import References
from forge.web.site import site
from forge.web.urls import Links

_STATES: dict[State, ItemState] = {
    State.OPEN: "open",
    State.MERGED: "merged",
    State.CLOSED: "closed",
}


def current_mentions(
    mirror: Mirror, references: References, events: Iterable[Event]
) -> dict[Event, Event]:
    """Each mention by another of the mirror's pull requests, with its title and state of today."""
    mentions = [event for event in events if event.kind is Kind.MENTIONED]
    targets = references.prepare(event.new for event in mentions)
    ours = Links(mirror).page("merge_requests/")
    numbers = {
        text: int(number)
        for text, (url, _label) in targets.items()
        if (number := url.removeprefix(ours)).isdecimal()
    }
    if not numbers:
        return {}
    with site().store.db.reading() as connection:
        rows = pulls.by_number(connection, mirror.id, set(numbers.values()))
    found = ((event, rows.get(numbers.get(event.new, 0))) for event in mentions)
    return {event: _as_now(event, pull) for event, pull in found if pull and pull.is_imported}


def _as_now(event: Event, pull: Pull) -> Event:
    is_draft = pull.is_draft and pull.state is State.OPEN
    state = "draft" if is_draft else _STATES.get(pull.state, "")
    return replace(event, text=pull.title, item_state=state, is_pull=True)
