"""Meets one demand, and records how that ended."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from forge.base.errors import Cause, NotFoundError, SyncError
from forge.base.locks import locked, shared
from forge.db import lookup
from forge.db.demand import demands
from forge.db.engine import StorageError
from forge.mirror import logins
from forge.mirror.demand import assets, creating, refs
from forge.mirror.demand.room import NoRoomError
from forge.mirror.progress import OUTAGES, Report, as_sync_error
from forge.records.demands import Demand, DemandMet, Ending, UnlistedAsset, Want
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.folder import Store

_ENDINGS = {
    **dict.fromkeys((Cause.MISSING, Cause.DENIED), Ending.MISSING),
    **dict.fromkeys(OUTAGES, Ending.UNREACHABLE),
}


def meet(store: Store, key: str, report: Report) -> DemandMet | None:
    """The caller holds the demand's lock. A failure is returned, since a stranger may cause it."""
    with store.db.reading() as connection:
        if not (demand := demands.find(connection, key)):
            return None

    @cache  # only the first call writes
    def on_answer() -> None:
        with store.db.writing() as connection:
            demands.note_answer(connection, key)

    try:
        ending, text = Ending.DONE, _fetch(store, demand, report, on_answer)
    except StorageError:
        raise
    except NoRoomError as refusal:
        ending, text = refusal.ending, str(refusal)
    except NotFoundError as removal:
        ending, text = Ending.MISSING, str(removal)
    except Exception as error:
        failure = as_sync_error(error)
        ending, text = _ENDINGS.get(failure.cause, Ending.FAILED), str(failure)
    with store.db.writing() as connection:
        demands.end(connection, key, ending, int(time.time()))
    # While a host is away, its mirrors' own syncs say so. Each clone need not.
    is_routine = ending in (Ending.DONE, Ending.MISSING) or demand.want is Want.NEWS
    return DemandMet(text, is_trouble=not is_routine)


def _fetch(store: Store, demand: Demand, report: Report, on_answer: Callable[[], None]) -> str:
    if demand.mirror_id is None:
        return f"mirrored as {creating.create(store, demand, report, on_answer).name}"
    mirror = _current(store, demand.mirror_id)
    if demand.want is Want.ASSET:
        wanted = UnlistedAsset.of(demand)
        if not assets.is_offered(store, mirror, wanted):
            assets.bring_asset(store, mirror, wanted, report)
    elif not logins.may_fetch_for_visitors(store, mirror):
        return "not fetched, since a stranger's request must not spend the mirror's login"
    elif demand.want is Want.RELEASES:
        with _holding_releases(store, mirror) as mirror:
            assets.bring_releases(store, mirror, demand.subject.partition(" ")[0], report)
    else:
        refs.bring(store, mirror, demand, report, on_answer)
    return "done"


def _current(store: Store, mirror_id: int) -> Mirror:
    with store.db.reading() as connection:
        mirror = lookup.by_id(connection, mirror_id, SEES_ALL)
    if not mirror:
        raise SyncError(Cause.MISSING, "its mirror has been removed")
    return mirror


@contextmanager
def _holding_releases(store: Store, mirror: Mirror) -> Iterator[Mirror]:
    """The mirror as it is once we hold the locks that a scheduled import of releases would."""
    while True:
        name = mirror.name
        with shared(store.name_lock(name)), locked(store.releases_lock(name)):
            mirror = _current(store, mirror.id)
            if mirror.name == name:  # or else it was renamed just before
                yield mirror
                return
