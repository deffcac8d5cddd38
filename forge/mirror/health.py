"""All that `forge doctor` has to say of one mirror. The caller holds the mirror's lock."""

from collections.abc import Iterator

from forge.base.text import printable
from forge.db import checksums
from forge.db.pulls import queries as pulls
from forge.db.releases import states as release_states
from forge.mirror import belongings, checks, forget, true_name
from forge.mirror.checks import Depth
from forge.records.mirrors import Mirror
from forge.records.releases import ReleasesState
from forge.store import lfs
from forge.store.folder import Store


def problems(store: Store, mirror: Mirror, depth: Depth) -> list[str]:
    found = []
    if forget.is_cut_off(store, mirror):
        found.append("a `forge forget` or an expiry was cut off; run it again, or sync")
    found += belongings.problems(store, mirror, depth)
    found += _changed_checksums(store, mirror)
    if not mirror.last_error:  # otherwise the upstream may be away, so they are only warnings
        found += _import_failures(store, mirror)
    return found


def warnings(store: Store, mirror: Mirror) -> Iterator[str]:
    """What the upstream causes. A site that has switched its upstreams off is not unwell."""
    yield from filter(None, (mirror.warning, true_name.warning(mirror)))
    if mirror.last_error:
        yield f"the last sync failed: {mirror.last_error}"
        yield from _import_failures(store, mirror)
    if mirror.options.releases and (state := _releases_state(store, mirror)).asset_error:
        yield f"assets that could not be fetched: {state.assets_failing:,}; {state.asset_error}"
    if mirror.options.lfs:
        yield from _lfs_failures(store, mirror)


def needs_repair(store: Store, mirror: Mirror, depth: Depth) -> bool:
    return forget.is_cut_off(store, mirror) or any(checks.repository_problems(store, mirror, depth))


def _changed_checksums(store: Store, mirror: Mirror) -> Iterator[str]:
    with store.db.reading() as connection:
        records = checksums.changed(connection, mirror.id)
    for record in records:
        yield (
            f"{printable(record.file_name)} was first served with SHA-256 "
            f"{record.first_sha256}, but was rebuilt as {record.sha256}; bring back the kept "
            "file or the tools that made it, or run `forge doctor --accept-checksums`"
        )


def _lfs_failures(store: Store, mirror: Mirror) -> Iterator[str]:
    with store.db.reading() as connection:
        state = lfs.state_of(connection, mirror.id)
    if state.index_error:
        yield f"Git LFS: {state.index_error}"
    if state.error:
        yield f"Git LFS objects that could not be fetched: {state.failing:,}; {state.error}"


def _releases_state(store: Store, mirror: Mirror) -> ReleasesState:
    with store.db.reading() as connection:
        return release_states.state_of(connection, mirror.id)


def _import_failures(store: Store, mirror: Mirror) -> Iterator[str]:
    if mirror.options.releases and (error := _releases_state(store, mirror).import_error):
        yield f"the import of releases fails: {error}"
    if not mirror.options.pulls:
        return
    with store.db.reading() as connection:
        state = pulls.state_of(connection, mirror.id)
    if state.heads_error:
        yield f"fetching pull requests fails: {state.heads_error}"
    if state.import_error:
        yield f"the import of pull requests fails: {state.import_error}"
