"""How archives are named on disk, in the cache and among the kept ones."""

from collections.abc import Callable

from forge.archives.spec import Archive
from forge.store.folder import Store


def stored_name(archive: Archive, key: str) -> str:
    return f"{archive.mirror_id}-{archive.commit_id}-{key}.{archive.format}"


def remove_archives(
    store: Store, mirror_id: int, unless: Callable[[str], bool] = lambda _commit_id: False
) -> None:
    """Empties the mirror's cache, and removes its kept archives `unless` their commit stays."""
    for path in store.cached_archives.glob(f"{mirror_id}-*"):
        path.unlink(missing_ok=True)
    for path in store.kept_archives.glob(f"{mirror_id}-*"):
        if not unless(path.name.split("-")[1]):
            path.unlink(missing_ok=True)
