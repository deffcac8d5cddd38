"""Meets one demand, and records how that ended."""

import time
from collections.abc import Callable
from functools import cache

from forge.base.errors import Cause, NotFoundError, SyncError
from forge.base.locks import locked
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
    with store.db.reading() as connection:
        mirror = lookup.by_id(connection, demand.mirror_id, SEES_ALL)
    if not mirror:
        raise SyncError(Cause.MISSING, "its mirror has been removed")
    if demand.want is Want.ASSET:
        wanted = UnlistedAsset.of(demand)
        if not assets.is_offered(store, mirror, wanted):
            assets.bring_asset(store, mirror, wanted, report)
    elif not (mirror.options.private or _is_anonymous(store, mirror)):
        return "not fetched, since a stranger's request must not spend the mirror's login"
    elif demand.want is Want.RELEASES:
        with locked(store.releases_lock(mirror.name)):
            assets.bring_releases(store, mirror, demand.subject.partition(" ")[0], report)
    else:
        refs.bring(store, mirror, demand, report, on_answer)
    return "done"


def _is_anonymous(store: Store, mirror: Mirror) -> bool:
    """Whether both git and the API are asked over the web, with no login."""
    options = mirror.options
    has_login = options.api_credential or logins.has_login(store, mirror)
    return options.upstream.is_web and not has_login
