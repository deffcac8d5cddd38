"""Finds the shared answer to a fetch, for the state in which a mirror's repository is now."""

import logging

from forge.base.content import Content
from forge.base.growing import Growing
from forge.cache.answers import Answer, Recording, key_of
from forge.git import upload_pack
from forge.records.mirrors import Mirror
from forge.store import building
from forge.store.folder import Store

log = logging.getLogger(__name__)


class SharedAnswers:
    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store = store
        self._shelf = building.shelf_of(mirror)
        self._path = store.repository(mirror.id)
        self._state = self._current_state()

    def _current_state(self) -> str:
        """Empty while commits are being destroyed, which the refs do not show."""
        if self._store.destruction_plan(self._shelf.mirror_id).exists():
            return ""
        return upload_pack.state_digest(self._path)

    def find_or_begin(self, request_digest: str | None) -> Content | Growing | Recording | None:
        """None if the caller is to run git for its own client alone."""
        if not (self._state and request_digest):
            return None
        cache, key = self._store.cache, key_of(self._shelf, self._state, request_digest)
        try:
            if found := cache.find(key):
                return found
            # A client that follows a recording cannot switch to another run of git halfway. So
            # record only if the largest possible answer fits, at worst by emptying the cache.
            missing = cache.space.missing_on_disk(upload_pack.largest_answer(self._path))
            if missing > 0 and missing > cache.space.used():
                return None
            return Answer(cache, key).join_or_begin()
        except OSError as error:
            log.warning("cannot share the answer to a fetch: %s", error)
            return None

    def are_current(self) -> bool:
        """False if a sync or `forge forget` has come since, and may have shaped an answer."""
        is_same = self._current_state() == self._state
        return is_same and building.is_current(self._store, self._shelf)
