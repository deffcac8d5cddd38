"""Has the Git LFS objects that a request needs fetched, and waits for them.

A pointer that no commit of the mirror has is ignored. So is every pointer without `--lfs`.
"""

import time
from collections.abc import Collection, Mapping

from forge.base.errors import NotFetchedError
from forge.base.growing import Growing
from forge.db.engine import Connection
from forge.db.lfs import fetches, jobs
from forge.db.lfs import pointers as index
from forge.db.rows import batches
from forge.records.lfs import LASTING_CAUSES, ObjectFetch, Pointer, part_of
from forge.records.mirrors import Mirror
from forge.store import lfs
from forge.web.access import charge_for_costly_work, is_operator
from forge.web.site import site
from forge.web.transfers import wishes

_WATCHED_AT_ONCE = 100


def wish(mirror: Mirror, pointers: Collection[Pointer]) -> None:
    """Starts the fetch of the objects that are not held, without waiting."""
    _wish(mirror, set(pointers))


def obtain(mirror: Mirror, pointers: Collection[Pointer]) -> None:
    """Returns once each object is held, or is known not to be had.

    Raises NotFetchedError if trying later may help.
    """
    if wanted := _wish(mirror, set(pointers)):
        with wishes.waiting() as pause:
            for batch in batches(wanted, _WATCHED_AT_ONCE):
                while _is_any_coming(mirror, batch):
                    pause()


def obtain_or_follow(
    mirror: Mirror, pointer: Pointer, *, may_follow: bool, is_damaged: bool = False
) -> Growing | None:
    """Like `obtain`. With `may_follow`, it returns the download itself once that can be read.

    None means that the object is held now, or is not to be had: see `store.lfs.held_among`.
    With `is_damaged`, it is fetched again although it is held.
    """
    if not _wish(mirror, {pointer}, even_if_held=is_damaged):
        return None
    offers = lfs.offers(site().store, mirror.id, pointer)
    with wishes.waiting() as pause:
        while True:
            if may_follow and (growing := offers.follow(0)):
                return growing
            if not _is_any_coming(mirror, [pointer]):
                return None
            pause()


def _wish(mirror: Mirror, pointers: set[Pointer], *, even_if_held: bool = False) -> set[Pointer]:
    """Returns the objects to wait for. Only a request that makes a new wish is charged."""
    if not mirror.options.lfs or mirror.is_imported or is_operator():
        return set()
    with site().store.db.reading() as connection:
        wanted = _to_fetch(connection, mirror, pointers, even_if_held)
        if not _unwished(connection, mirror, wanted):
            return wanted
    with site().store.db.writing() as connection:
        wanted = _to_fetch(connection, mirror, wanted, even_if_held)  # kept or forgotten meanwhile
        if new := _unwished(connection, mirror, wanted):
            if mirror.is_on_demand:
                wishes.refuse_if_over_disk(connection)
            charge_for_costly_work()
            now = int(time.time())
            fetches.wish(connection, mirror.id, new, now)
            for part in set(map(part_of, new)):
                jobs.request(connection, mirror.id, part, now)
    return wanted


def _to_fetch(
    connection: Connection, mirror: Mirror, pointers: set[Pointer], even_if_held: bool
) -> set[Pointer]:
    if not even_if_held:
        pointers = pointers - lfs.held_among(connection, mirror.id, pointers)
    referred = index.referred(connection, mirror.id, pointers)
    if referred != pointers and not index.is_indexed(connection, mirror.id):
        raise NotFetchedError("unattended", wishes.RETRY_SECONDS)
    return referred


def _unwished(connection: Connection, mirror: Mirror, pointers: set[Pointer]) -> set[Pointer]:
    """The objects that nobody has wished for yet, apart from those that have just failed."""
    known, now = fetches.among(connection, mirror.id, pointers).values(), time.time()
    return pointers - {each.pointer for each in known if each.wished_at or each.is_on_hold(now)}


def _is_any_coming(mirror: Mirror, pointers: Collection[Pointer]) -> bool:
    with site().store.db.reading() as connection:
        pending = fetches.among(connection, mirror.id, pointers)
        states = jobs.among(connection, mirror.id, set(map(part_of, pending)))
    for fetch in pending.values():
        _refuse_if_hopeless(fetch, states)
    return any(fetch.wished_at for fetch in pending.values())


def _refuse_if_hopeless(fetch: ObjectFetch, states: Mapping[str, jobs.JobState]) -> None:
    if fetch.wished_at:
        job = states.get(part_of(fetch.pointer))
        wishes.refuse_if_silent(job.wait_until if job else None, bool(job and job.is_running))
    elif fetch.cause not in LASTING_CAUSES:
        raise wishes.failure(fetch.held_until, fetch.cause)
