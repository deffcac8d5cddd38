"""The bodies of an import of releases and of an asset's fetch, and their locks."""

from pathlib import Path

from forge.db.releases import fetches
from forge.mirror import registry
from forge.mirror.progress import Progress, Report
from forge.records.releases import Asset, ReleasesState
from forge.store.folder import Store


def fetch_lock(store: Store, name: str) -> Path:
    return store.lock(f"{name}/-/fetch")


def run_import(store: Store, name: str, report: Report) -> ReleasesState:
    # Imported late, as is the fetching below: httpx is slow to load, and most runs need neither.
    from forge.mirror.releases.importing import import_locked

    return import_locked(store, registry.find_mirror(store, name), report)


def run_fetch(store: Store, name: str, report: Report) -> Asset | None:
    from forge.mirror.releases.assets import fetch_locked

    mirror_name, asset_id = fetches.split_work_name(name)
    return fetch_locked(store, registry.find_mirror(store, mirror_name), asset_id, report)


def run_small_fetch(store: Store, name: str, report: Report) -> Asset | None:
    """A link of unknown size may turn out to be huge, and must not hold up small assets.

    So it reports no progress. It then looks like a job that waits for a silent upstream, and gives
    up its place after a second.
    """
    report(Progress("Fetching", on_upstream=True))
    return run_fetch(store, name, lambda _progress: None)
