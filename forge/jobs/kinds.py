"""The kinds of scheduled work. Cron, the server and workers run whatever is listed here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from forge.config.settings import Settings
from forge.jobs import demands, lfs, owners, releases, syncs
from forge.jobs.parallel import IMPORTS_AT_ONCE
from forge.mirror import bitmaps
from forge.mirror.demand import timetable as demand_work
from forge.mirror.lfs.timetable import LfsTimetable
from forge.mirror.owners import timetable as owner_work
from forge.mirror.progress import Report
from forge.mirror.releases.timetables import FetchTimetable, ReleasesTimetable
from forge.mirror.schedule import ImportTimetable, SyncTimetable, Timetable
from forge.mirror.submodules import timetable as submodule_work
from forge.records.demands import DemandLane, DemandMet
from forge.records.fetching import Lane
from forge.records.lfs import LfsFetched
from forge.records.owners import OwnerNews
from forge.records.pulls import PullsState
from forge.records.releases import Asset, ReleasesState
from forge.records.submodule_links import Followed
from forge.store.folder import Store

# None if there was nothing to do.
Outcome = (
    syncs.Synced
    | PullsState
    | ReleasesState
    | Asset
    | LfsFetched
    | Followed
    | OwnerNews
    | DemandMet
    | None
)
Body = Callable[[Store, str, Report], Outcome]  # pickled when it runs in a process of its own


@dataclass(frozen=True)
class Kind:
    queue: str  # its name in Procrastinate's tables
    title: str  # for errors, with {} in place of the work's name
    timetable: Timetable
    lock: Callable[[Store, str], Path]
    places: Callable[[Settings], int]  # each kind has its own, so that none delays another
    body: Body
    is_awaited: bool = True  # by the `forge add` or `forge sync` that made it due


SYNC = Kind(
    queue="syncs",
    title="{}",
    timetable=SyncTimetable(),
    lock=Store.lock,
    places=lambda settings: settings.sync_jobs,
    body=syncs.run_sync,
)
IMPORT = Kind(
    queue="imports",
    title="{}: pull requests",
    timetable=ImportTimetable(),
    lock=Store.import_lock,
    places=lambda _: IMPORTS_AT_ONCE,
    body=syncs.run_import,
)
RELEASES = Kind(
    queue="releases",
    title="{}: releases",
    timetable=ReleasesTimetable(),
    lock=Store.releases_lock,
    places=lambda _: IMPORTS_AT_ONCE,
    body=releases.run_import,
)
BITMAPS = Kind(
    queue="bitmaps",
    title="{}: bitmaps",
    timetable=bitmaps.BitmapsTimetable(),
    lock=bitmaps.lock,
    places=lambda _: 1,
    body=bitmaps.write_locked,
    is_awaited=False,
)
SUBMODULES = Kind(
    queue="submodules",
    title="{}: submodules",
    timetable=submodule_work.SubmodulesTimetable(),
    lock=submodule_work.lock,
    places=lambda settings: settings.sync_jobs,
    body=syncs.run_submodules,
    is_awaited=False,  # `cli/submodules.py` awaits it last, even if another process runs it
)
OWNERS = Kind(
    queue="owners",
    title="{}: listing",
    timetable=owner_work.OwnersTimetable(),
    lock=owner_work.lock,
    places=lambda _: IMPORTS_AT_ONCE,
    body=owners.run_owner,
)


def _fetching(lane: Lane, places: int, body: Body) -> Kind:
    """The lanes share each asset's lock, so a wish joins a fetch that is under way."""
    timetable = FetchTimetable(lane)
    return Kind(
        f"{lane.value} assets", "{}", timetable, releases.fetch_lock, lambda _: places, body
    )


FETCHES = (
    _fetching(Lane.SMALL, 8, releases.run_small_fetch),
    _fetching(Lane.LARGE, 4, releases.run_fetch),
    _fetching(Lane.AHEAD, 2, releases.run_fetch),
)


def _fetching_lfs(lane: Lane, places: int) -> Kind:
    lock, body = partial(lfs.fetch_lock, lane), partial(lfs.run_fetch, lane)
    return Kind(
        f"{lane.value} lfs", "{}: Git LFS", LfsTimetable(lane), lock, lambda _: places, body
    )


LFS_AHEAD = _fetching_lfs(Lane.AHEAD, 2)
# git-lfs downloads eight objects at once.
LFS_FETCHES = (_fetching_lfs(Lane.SMALL, 4), _fetching_lfs(Lane.LARGE, 8), LFS_AHEAD)


def _meeting(lane: DemandLane, places: Callable[[Settings], int]) -> Kind:
    timetable = demand_work.DemandTimetable(lane)
    queue, body = f"demanded {lane}", demands.run_demand
    return Kind(queue, "{}", timetable, demand_work.lock, places, body, is_awaited=False)


DEMANDS = (
    _meeting(DemandLane.MIRRORS, lambda settings: settings.sync_jobs),
    _meeting(DemandLane.REFS, lambda _: 8),
    _meeting(DemandLane.FILES, lambda _: 8),
)
KINDS = {
    kind.queue: kind
    for kind in (
        SYNC,
        IMPORT,
        RELEASES,
        BITMAPS,
        SUBMODULES,
        OWNERS,
        *FETCHES,
        *LFS_FETCHES,
        *DEMANDS,
    )
}


class Work(NamedTuple):
    """One piece of work, such as the sync of one mirror."""

    kind: Kind
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind.queue}:{self.name}"

    @property
    def title(self) -> str:
        return self.kind.title.format(self.name)

    @property
    def mirror_name(self) -> str:
        return self.kind.timetable.mirror_name(self.name)

    def lock(self, store: Store) -> Path:
        return self.kind.lock(store, self.name)
