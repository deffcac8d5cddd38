"""Why a mirror cannot give a Git LFS object at once."""

import time
from collections.abc import Collection

from forge.base.errors import NoLfsContentError
from forge.db.lfs import fetches
from forge.db.lfs import pointers as index
from forge.records.lfs import LASTING_CAUSES, ObjectFetch, Pointer
from forge.records.mirrors import Mirror
from forge.store import lfs
from forge.store.folder import Store


def absences(
    store: Store, mirror: Mirror, pointers: Collection[Pointer]
) -> dict[Pointer, NoLfsContentError]:
    """The reason for each object that the mirror does not hold."""
    if not mirror.options.lfs:
        return dict.fromkeys(pointers, NoLfsContentError("off"))
    with store.db.reading() as connection:
        if not (absent := set(pointers) - lfs.held_among(connection, mirror.id, pointers)):
            return {}
        if mirror.is_imported:
            return dict.fromkeys(absent, NoLfsContentError("unexported"))
        referred = index.referred(connection, mirror.id, absent)
        pending = fetches.among(connection, mirror.id, referred)
        is_indexed = index.is_indexed(connection, mirror.id)
    unknown = NoLfsContentError("unknown" if is_indexed else "unsearched")
    return {
        each: _not_fetched(pending.get(each)) if each in referred else unknown for each in absent
    }


def _not_fetched(fetch: ObjectFetch | None) -> NoLfsContentError:
    if fetch is None:
        return NoLfsContentError("unfetched")
    is_on_hold = fetch.is_on_hold(time.time())
    return NoLfsContentError("failed" if is_on_hold else "unfetched", fetch.cause)


def is_lasting(absence: NoLfsContentError) -> bool:
    """Whether asking for the object now would be of no use."""
    if absence.reason == "failed":
        return absence.cause in LASTING_CAUSES
    return absence.reason in ("off", "unknown", "unexported")
