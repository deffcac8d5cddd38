"""Builds the archives of new tags before anyone asks for them.

Such a file has a name of its own in the cache, and no row. So it promises nothing, it does not
count as a download, and no request waits for its build. `promotion.py` takes it over.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from enum import StrEnum
from typing import NamedTuple

from forge.archives import forms
from forge.archives.exact import exact_bytes
from forge.archives.service import Archives, Order
from forge.archives.tarstream import BadTarError
from forge.base.errors import ForgeError
from forge.base.text import printable
from forge.cache.ahead import idle_before, share_left
from forge.db import new_tags, tags
from forge.db.engine import Connection
from forge.records.mirrors import Mirror
from forge.store.building import is_current
from forge.store.folder import Store
from forge.store.revisions import Revision

MOST_TAGS = 3  # of one sync
MOST_HOURS = 24  # after which a sync's tags are no longer new

log = logging.getLogger(__name__)


class Outcome(StrEnum):
    BUILT = "built"
    OVERTAKEN = "overtaken"  # a request or another server has built it, or is building it
    NO_ROOM = "no_room"
    EXPORT_SUBST = "export_subst"
    FAILURE = "failure"


class Arrival(NamedTuple):
    """A sync that brought tags to a mirror whose tags have been downloaded."""

    mirror: Mirror
    sync_id: int


class _GivenUpError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def arrivals(connection: Connection, sync_ids: range) -> list[Arrival]:
    since = int(time.time()) - MOST_HOURS * 3600
    return [
        Arrival(mirror, sync_id)
        for sync_id, mirror in new_tags.bringing_tags(connection, sync_ids, since)
        if forms.downloads(connection, mirror)
    ]


class AheadBuilder:
    def __init__(self, store: Store, archives: Archives) -> None:
        self._store = store
        self._cache = store.cache
        self._archives = archives

    def build(self, arrival: Arrival) -> Iterator[Outcome]:
        for order in self._orders(arrival):
            try:
                outcome = self._build(order)
            except _GivenUpError as given_up:
                outcome = given_up.outcome
            except (ForgeError, BadTarError, OSError) as error:
                log.warning("cannot build %s ahead: %s", printable(order.archive.file_name), error)
                outcome = Outcome.FAILURE
            yield outcome

    def _orders(self, arrival: Arrival) -> list[Order]:
        mirror = arrival.mirror
        with self._store.db.reading() as connection:
            wanted = forms.asked_for(connection, mirror)
            names = new_tags.brought_by(connection, mirror.id, arrival.sync_id, MOST_TAGS)
            found = tags.by_name(connection, mirror.id, names)
        revisions = [
            Revision(name, "tag", tag.commit.id, tag.object_id)
            for name in names
            if (tag := found.get(name)) and tag.commit
        ]
        archives = (each for tag in revisions for each in forms.archives_in(mirror, tag, wanted))
        built = (self._archives.as_built(mirror, archive) for archive in archives)
        # The Git LFS objects of a new tag may not be here yet.
        return [self._archives.order(mirror, each) for each in built if not each.with_lfs]

    def _build(self, order: Order) -> Outcome:
        key = order.ahead_key
        with self._cache.replacing(key, lambda shelf: is_current(self._store, shelf)) as draft:
            if draft is None or self._cache.last_used(key) or self._archives.record_of(order):
                raise _GivenUpError(Outcome.OVERTAKEN)
            source = self._archives.source(order.archive)
            if source.survey.substitutes:  # the refs at the first request must decide its bytes
                raise _GivenUpError(Outcome.EXPORT_SUBST)
            with closing(exact_bytes(source, order.archive.recipe)) as chunks:
                draft.write_and_hash(self._giving_way(order, chunks))
        return Outcome.BUILT

    def _giving_way(self, order: Order, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Ends the build once a request wants the same archive, or once its room is used up."""
        cache, left = self._cache, share_left(self._cache)
        for chunk in chunks:
            if cache.is_being_built(order.cache_key) or cache.last_used(order.cache_key):
                raise _GivenUpError(Outcome.OVERTAKEN)
            left -= len(chunk)
            # A draft asks for a step more than it writes, and would evict anything to get that.
            wanted = len(chunk) + cache.space.step()
            if left < 0 or not cache.space.make_room_from_idle(wanted, idle_before()):
                raise _GivenUpError(Outcome.NO_ROOM)
            yield chunk
