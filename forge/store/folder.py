"""The data folder: its layout and its database. docs/data-folder.md describes the format."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from forge.base.errors import ForgeError
from forge.base.text import fold
from forge.cache.folder import Cache
from forge.config.settings import Settings
from forge.db.admin.opening import open_database
from forge.db.engine import Database
from forge.files.folder import Files
from forge.git.repository import Repository, open_repository
from forge.store.adoption import adopt_old_archives

REPOSITORIES, SECRETS, KEPT_FILES, CACHE = "repos", "secrets", "files", "cache"
CHOSEN_CACHE = "forge-cache"
UNFINISHED_RESTORE = "unfinished-restore"


@dataclass(frozen=True)
class Store:
    """Folders are named by a mirror's id, so no name can lead out of the data folder."""

    settings: Settings
    db: Database

    def repository(self, mirror_id: int) -> Path:
        return self.settings.data_dir / REPOSITORIES / f"{mirror_id}.git"

    def looking_up(self, mirror_id: int) -> AbstractContextManager[Repository]:
        """Opens the repository to find an id or a path. The web server bounds such reads."""
        return open_repository(self.repository(mirror_id))

    def destruction_plan(self, mirror_id: int) -> Path:
        """A file that exists from the start of a `forge forget`, or of an expiry, to its end."""
        return self.repository(mirror_id) / "destroying"

    def shown(self, path: Path) -> str:
        """A file's name in a message. It is the same for a data folder and for its backup."""
        return str(path.relative_to(self.settings.data_dir))

    def secret(self, mirror_id: int) -> Path:
        return self.settings.data_dir / SECRETS / str(mirror_id)

    def lock(self, name: str) -> Path:
        """A mirror's lock. It goes by name, so it can be held before the mirror exists."""
        return self.settings.data_dir / "locks" / hashlib.sha256(fold(name).encode()).hexdigest()

    def name_lock(self, name: str) -> Path:
        """Every job on the mirror shares this lock, so that the mirror is not renamed meanwhile."""
        return self.lock(f"{name}/-/name")

    def import_lock(self, name: str) -> Path:
        """Separate from the mirror's own lock, so that an import never delays a sync."""
        return self.lock(f"{name}/-/import")

    def releases_lock(self, name: str) -> Path:
        return self.lock(f"{name}/-/releases")

    @cached_property
    def cache(self) -> Cache:
        return _cache_of(self.settings)

    @cached_property
    def files(self) -> Files:
        return Files(self.settings.data_dir / KEPT_FILES)


def _cache_of(settings: Settings) -> Cache:
    if not settings.cache_dir:
        return Cache(settings.path(CACHE), settings.cache_size)
    # A subfolder, because eviction would also delete the operator's own files.
    return Cache(settings.path(settings.cache_dir) / CHOSEN_CACHE, settings.cache_size)


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """Creates the data folder and migrates its database when needed."""
    folder = settings.data_dir
    with suppress(OSError):  # on a full disk, the database could not even be opened
        _cache_of(settings).space.make_room_on_disk()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may hold private mirrors
        (folder / "locks").mkdir(exist_ok=True)
    except OSError as error:
        raise ForgeError(f"cannot use {folder} as the data folder: {error.strerror}") from None
    if (folder / UNFINISHED_RESTORE).exists():
        raise ForgeError(f"a restore into {folder} is unfinished; if it was cut off, run it again")
    with open_database(folder, settings.database_url) as database:
        store = Store(settings, database)
        adopt_old_archives(folder, database, store.files)
        yield store
