"""Records the wish for an asset, and waits while a sync or a worker fetches it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from forge.base.errors import BusyError, NotFetchedError
from forge.base.growing import Growing
from forge.db.releases import fetches
from forge.records.mirrors import Mirror
from forge.records.releases import Asset, Fetch
from forge.web.access import charge_for_costly_work
from forge.web.gate import MAX_WAITING
from forge.web.site import site

MOST_SECONDS = 300
RETRY_SECONDS = 10

_LEAST_PAUSE = 0.05
_LOOKS_A_SECOND = 200  # at the database, by all the waiting requests together


class Wishes:
    """The requests that are waiting in this process."""

    def __init__(self) -> None:
        self._waiting = 0
        self._counting = threading.Lock()

    def wait_for(self, mirror: Mirror, asset: Asset, *, may_follow: bool) -> Growing | None:
        """Returns None once the asset is held, or has turned out to be replaced or deleted.

        With `may_follow`, it returns the download itself as soon as that can be read.
        """
        offers = site().store.files.offers(mirror.id, asset.tagged_slot)
        deadline = time.monotonic() + MOST_SECONDS
        with self._admitted(), site().long_wait():
            fetch = _wish(mirror, asset)
            while fetch:
                if may_follow and (growing := offers.follow(asset.id)):
                    return growing
                _refuse_if_hopeless(fetch)
                if time.monotonic() > deadline:
                    raise NotFetchedError("slow", RETRY_SECONDS)
                time.sleep(max(_LEAST_PAUSE, self._waiting / _LOOKS_A_SECOND))
                fetch = _look(mirror, asset)
        return None

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        with self._counting:
            if self._waiting >= MAX_WAITING:
                raise BusyError("too many requests are waiting for assets")
            self._waiting += 1
        try:
            yield
        finally:
            with self._counting:
                self._waiting -= 1


def _look(mirror: Mirror, asset: Asset) -> Fetch | None:
    with site().store.db.reading() as connection:
        return fetches.find(connection, mirror.id, asset.id)


def _wish(mirror: Mirror, asset: Asset) -> Fetch | None:
    """Only the request that makes the wish is charged. The others share its download."""
    fetch = _look(mirror, asset)
    if fetch and (fetch.wished_at or (fetch.held_until or 0) > time.time()):
        return fetch
    with site().store.db.writing() as connection:
        if not ((fetch := fetches.find(connection, mirror.id, asset.id)) and fetch.wished_at):
            charge_for_costly_work()
            fetches.wish(connection, mirror.id, asset.id, int(time.time()))
        return fetches.find(connection, mirror.id, asset.id)


def _refuse_if_hopeless(fetch: Fetch) -> None:
    now = int(time.time())
    if not fetch.wished_at:
        raise NotFetchedError("failed", max(1, (fetch.held_until or 0) - now), fetch.cause)
    if now > (fetch.wait_until or 0):
        raise NotFetchedError("slow" if fetch.is_running else "unattended", RETRY_SECONDS)
