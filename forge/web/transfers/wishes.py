"""Waits while a sync or a worker fetches a file, and records the wish for an asset."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from flask import current_app

from forge.base.errors import BusyError, Cause, DemandError, NotFetchedError
from forge.base.growing import Growing
from forge.base.text import file_size
from forge.db.demand import mirrors as demand_mirrors
from forge.db.engine import Connection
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

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[Callable[[], None]]:
        """Gives the pause between two looks, which raises when the time is up."""
        deadline = time.monotonic() + seconds

        def pause() -> None:
            if time.monotonic() > deadline:
                raise NotFetchedError("slow", RETRY_SECONDS)
            time.sleep(max(_LEAST_PAUSE, self._waiting / _LOOKS_A_SECOND))

        with self._admitted(), site().long_wait(), site().gate.stepping_aside():
            yield pause

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        with self._counting:
            if self._waiting >= MAX_WAITING:
                raise BusyError("too many requests are waiting for files from upstreams")
            self._waiting += 1
        try:
            yield
        finally:
            with self._counting:
                self._waiting -= 1


def waiting(seconds: float = MOST_SECONDS) -> AbstractContextManager[Callable[[], None]]:
    wishes: Wishes = current_app.extensions["wishes"]
    return wishes.waiting(seconds)


def refuse_if_over_disk(connection: Connection) -> None:
    """Before a request adds a mirror, or a file to a mirror that was made on demand."""
    limit = site().store.settings.on_demand_disk
    if demand_mirrors.bytes_used(connection) >= limit:
        raise DemandError("disk", limit=file_size(limit))


def failure(held_until: int | None, cause: Cause | None) -> NotFetchedError:
    return NotFetchedError("failed", max(1, (held_until or 0) - int(time.time())), cause)


def refuse_if_silent(wait_until: int | None, is_running: bool) -> None:
    if int(time.time()) > (wait_until or 0):
        raise NotFetchedError("slow" if is_running else "unattended", RETRY_SECONDS)


def wait_for_asset(mirror: Mirror, asset: Asset, *, may_follow: bool) -> Growing | None:
    """Returns None once the asset is held, or has turned out to be replaced or deleted.

    With `may_follow`, it returns the download itself as soon as that can be read.
    """
    offers = site().store.files.offers(mirror.id, asset.tagged_slot)
    with waiting() as pause:
        fetch = _wish(mirror, asset)
        while fetch:
            if may_follow and (growing := offers.follow(asset.id)):
                return growing
            if not fetch.wished_at:
                raise failure(fetch.held_until, fetch.cause)
            refuse_if_silent(fetch.wait_until, fetch.is_running)
            pause()
            fetch = _look(mirror, asset)
    return None


def _look(mirror: Mirror, asset: Asset) -> Fetch | None:
    with site().store.db.reading() as connection:
        return fetches.find(connection, mirror.id, asset.id)


def _wish(mirror: Mirror, asset: Asset) -> Fetch | None:
    """Only the request that makes the wish is charged. The others share its download."""
    fetch = _look(mirror, asset)
    if fetch and (fetch.wished_at or (fetch.held_until or 0) > time.time()):
        return fetch
    with site().store.db.writing() as connection:
        fetch = fetches.find(connection, mirror.id, asset.id)  # another request may have been first
        if not (fetch and fetch.wished_at):
            if mirror.is_on_demand:
                refuse_if_over_disk(connection)
            charge_for_costly_work()
            fetches.wish(connection, mirror.id, asset.id, int(time.time()))
        return fetches.find(connection, mirror.id, asset.id)
