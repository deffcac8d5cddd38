"""The body of a fetch of Git LFS objects, and its lock."""

from pathlib import Path

from forge.db.lfs import jobs
from forge.mirror import registry
from forge.mirror.progress import Report
from forge.records.fetching import Lane
from forge.records.lfs import LfsFetched
from forge.store.folder import Store


def fetch_lock(lane: Lane, store: Store, name: str) -> Path:
    return store.lock(f"{name}/-/lfs/{lane.value}")


def run_fetch(lane: Lane, store: Store, name: str, report: Report) -> LfsFetched:
    # Imported late: httpx is slow to load, and most runs do not need it.
    from forge.mirror.lfs.fetching import fetch_locked

    mirror_name, part = jobs.split_work_name(name, lane)
    return fetch_locked(store, registry.find_mirror(store, mirror_name), part, report)
