"""When a mirror's submodules are followed: after a change, and when a gap is to be tried again."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from forge.base.errors import SyncError
from forge.config.settings import Settings
from forge.db import aliases, forgotten, mirrors
from forge.db.engine import Connection
from forge.db.submodules import links as submodule_links
from forge.db.submodules import queries as submodules
from forge.db.submodules import states as submodule_states
from forge.mirror.schedule import RequestedTimetable, retry_time
from forge.records.mirrors import Mirror
from forge.records.submodule_links import Link, stem_of
from forge.records.submodules import GapReason
from forge.store.folder import Store


class SubmodulesTimetable(RequestedTimetable):
    ledger = submodule_states.LEDGER

    def _due_names(self, connection: Connection, now: int, mirror_id: int | None) -> list[str]:
        return submodule_states.due(connection, now, mirror_id)

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        if not (mirror := mirrors.find(connection, name)):
            return None
        retry_at = retry_time(mirror, settings, failures)
        self.ledger.note(connection, name, due_at=retry_at, error=str(error))
        return retry_at


def lock(store: Store, name: str) -> Path:
    return store.lock(f"{name}/-/submodules")


def request(connection: Connection, parent: Mirror) -> None:
    if parent.options.submodules:
        submodule_states.request(connection, parent.id, int(time.time()))


def retry_gaps(connection: Connection, parent: Mirror) -> None:
    """The operator asked, or changed an option, so neither back-off nor a hold counts."""
    if parent.options.submodules:
        submodule_links.retry_now(connection, parent.id)
        submodule_states.LEDGER.note(connection, parent.name, held_until=None)
        request(connection, parent)


def possible_parents(connection: Connection, children: Iterable[Mirror]) -> list[Mirror]:
    """Those with a submodule for which one of these mirrors may stand. Their work finds out."""
    names = []
    for child in children:
        names += [child.name, child.options.upstream.path]
        names += [alias.name for alias in aliases.of(connection, child.id)]
    return submodules.parents_naming(connection, set(map(stem_of, names)))


def note_arrival(connection: Connection, mirror: Mirror, added_by: Mirror | None = None) -> None:
    """A mirror is new, or has a new name or upstream, and so may close a gap."""
    for parent in possible_parents(connection, [mirror]):
        if not added_by or parent.id != added_by.id:
            request(connection, parent)


def note_new_tips(connection: Connection, mirror: Mirror) -> None:
    for parent in (mirror, *submodules.parents_lacking(connection, mirror.id)):
        request(connection, parent)
    if mirror.last_success_at is None and not mirror.pending:  # as one that forge.toml declares
        note_arrival(connection, mirror)


def note_removal(connection: Connection, mirror: Mirror) -> None:
    """Marks its links, so that their parents do not add it again."""
    _lose(connection, submodule_links.into(connection, mirror.id), lambda _: GapReason.REMOVED)


def note_destruction(connection: Connection, mirror: Mirror, exists: Callable[[str], bool]) -> None:
    """Some of the mirror's commits are gone. It may be a parent, a submodule, or both."""

    def reason_for(link: Link) -> GapReason:
        is_forgotten = forgotten.has(connection, mirror.id, link.commit_id)
        return GapReason.FORGOTTEN if is_forgotten else GapReason.NO_COMMIT

    submodule_links.erase_unless(connection, mirror.id, exists)
    lost = [
        (parent_id, link)
        for parent_id, link in submodule_links.into(connection, mirror.id)
        if link.is_held and not exists(link.commit_id)
    ]
    _lose(connection, lost, reason_for)


def _lose(
    connection: Connection, links: list[tuple[int, Link]], reason_for: Callable[[Link], GapReason]
) -> None:
    for parent_id, link in links:
        reason = reason_for(link)
        holder_id = None if reason is GapReason.REMOVED else link.holder_id
        gap = replace(link, holder_id=holder_id, reason=reason, children=(), retry_at=None)
        submodule_links.save(connection, parent_id, replace(gap, detail=""))
    for parent_id in {parent_id for parent_id, _ in links}:
        submodule_links.sweep(connection, parent_id)
        submodule_states.request(connection, parent_id, int(time.time()))
