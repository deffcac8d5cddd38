"""The one list of the files that belong to a mirror. Remove, forget, doctor and backup read it.

A new kind of file is a new class here, which has to answer all four. Rows need no entry: every
table with a `mirror_id` is emptied by its foreign key, and copied by `db/admin/mirror_copy.py`.
"""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from forge.archives import kept
from forge.base import disk
from forge.cache import sweeping
from forge.db import kept_files, mirrors
from forge.db.engine import Connection
from forge.git import maintenance
from forge.mirror import checks, logins
from forge.mirror.checks import Depth
from forge.records.mirrors import Mirror
from forge.store import folder, keeping
from forge.store.adoption import OLD_ARCHIVES
from forge.store.building import shelf_of
from forge.store.folder import Store

HasObject = Callable[[str], bool]

_OWNER = re.compile(r"([0-9]+)(\.git|\.new|-[0-9a-f]{40}-.+)?")


class Belonging(ABC):
    folder: str  # in the data folder

    @abstractmethod
    def remove(self, store: Store, mirror_id: int) -> None:
        """The mirror is already hidden. This may be run again after a kill."""

    @abstractmethod
    def forget(self, store: Store, mirror_id: int, still_has: HasObject) -> None:
        """Removes what was made from objects that the repository no longer has."""

    @abstractmethod
    def problems(self, store: Store, mirror: Mirror, depth: Depth) -> Iterator[str]:
        """Each names a file and the cure. The caller holds the mirror's lock."""

    @abstractmethod
    def files_to_back_up(self, store: Store, rows: Connection, mirror_id: int) -> Iterator[Path]:
        """Those that go with this snapshot of the rows."""


class _Repository(Belonging):
    folder = folder.REPOSITORIES

    def remove(self, store: Store, mirror_id: int) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(store.repository(mirror_id))

    def forget(self, store: Store, mirror_id: int, still_has: HasObject) -> None:
        """The repository goes first, and the other kinds follow it."""

    def problems(self, store: Store, mirror: Mirror, depth: Depth) -> Iterator[str]:
        return checks.repository_problems(store, mirror, depth)

    def files_to_back_up(self, store: Store, rows: Connection, mirror_id: int) -> Iterator[Path]:
        return maintenance.lasting_files(store.repository(mirror_id))


class _Secret(Belonging):
    folder = folder.SECRETS

    def remove(self, store: Store, mirror_id: int) -> None:
        for path in (store.secret(mirror_id), store.secret(mirror_id).with_suffix(".new")):
            path.unlink(missing_ok=True)

    def forget(self, store: Store, mirror_id: int, still_has: HasObject) -> None:
        """It holds nothing of any commit."""

    def problems(self, store: Store, mirror: Mirror, depth: Depth) -> Iterator[str]:
        return logins.saved_login_problems(store, mirror)

    def files_to_back_up(self, store: Store, rows: Connection, mirror_id: int) -> Iterator[Path]:
        return filter(Path.is_file, [store.secret(mirror_id)])


class _KeptFiles(Belonging):
    """They are named by their content, and two mirrors may share one."""

    folder = folder.KEPT_FILES

    def remove(self, store: Store, mirror_id: int) -> None:
        store.files.remove_drafts(mirror_id, unless=lambda _commit_id: False)
        with store.db.writing() as connection:
            kept_files.release_all(connection, mirror_id)
        keeping.sweep(store, mirror_id)

    def forget(self, store: Store, mirror_id: int, still_has: HasObject) -> None:
        """Each holder has let go of its files as its own rows were erased."""
        store.files.remove_drafts(mirror_id, unless=lambda commit: not commit or still_has(commit))
        keeping.sweep(store, mirror_id)

    def problems(self, store: Store, mirror: Mirror, depth: Depth) -> Iterator[str]:
        kept.reinstate_all(store, mirror.id)
        return keeping.problems(store, mirror.id, with_hashes=depth > Depth.QUICK)

    def files_to_back_up(self, store: Store, rows: Connection, mirror_id: int) -> Iterator[Path]:
        sha256s = sorted({holding.sha256 for holding in kept_files.held_by(rows, mirror_id)})
        return filter(Path.is_file, map(store.files.path, sha256s))


class _CachedFiles(Belonging):
    """Only this machine's. Other servers empty their caches when the mirror's generation rises."""

    folder = folder.CACHE

    def remove(self, store: Store, mirror_id: int) -> None:
        sweeping.remove_mirror(store.cache, mirror_id)

    def forget(self, store: Store, mirror_id: int, still_has: HasObject) -> None:
        sweeping.remove_mirror(store.cache, mirror_id)

    def problems(self, store: Store, mirror: Mirror, depth: Depth) -> Iterator[str]:
        if depth is Depth.FULL:
            for path in sweeping.remove_damaged(store.cache, shelf_of(mirror)):
                yield f"{path} was damaged; it is now removed, and will be built again"

    def files_to_back_up(self, store: Store, rows: Connection, mirror_id: int) -> Iterator[Path]:
        return iter(())


BELONGINGS: tuple[Belonging, ...] = (_Repository(), _Secret(), _KeptFiles(), _CachedFiles())


def problems(store: Store, mirror: Mirror, depth: Depth) -> list[str]:
    return [problem for kind in BELONGINGS for problem in kind.problems(store, mirror, depth)]


def owner_of(path: Path) -> int | None:
    """None for a file of the operator's, such as a token that is kept in `secrets/`."""
    match = _OWNER.fullmatch(path.name)
    return int(match[1]) if match else None


def owned_paths(store: Store) -> Iterator[tuple[int, Path]]:
    """Each file or folder that is named by a mirror's id, with that id."""
    for name in (folder.REPOSITORIES, folder.SECRETS, OLD_ARCHIVES):
        for path in sorted((store.settings.data_dir / name).glob("*")):
            if (owner := owner_of(path)) is not None:
                yield owner, path


def orphans(store: Store) -> list[Path]:
    """What is left of mirrors that the database does not know."""
    found = list(owned_paths(store))  # first, so that a mirror added meanwhile is known below
    with store.db.reading() as connection:
        known = mirrors.ids(connection)
    unknown = [path for owner, path in found if owner not in known and disk.status_of(path)]
    return unknown + keeping.orphans(store)
