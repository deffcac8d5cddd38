"""Writes a backup under a hidden name beside its target, and renames it once it is whole."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from forge.backup import files, owners
from forge.backup.drafts import draft_of, refuse_bad_target
from forge.backup.manifest import DATA, Manifest, seal
from forge.backup.mirrors import MirrorCopier, settle
from forge.base import disk
from forge.base.errors import ForgeError
from forge.base.locks import is_free
from forge.config.settings import Settings
from forge.db import mirrors
from forge.db.admin.migrate import migrate
from forge.db.admin.mirror_copy import copy_site_rows
from forge.db.admin.opening import ID_FILE, SQLITE_FILE
from forge.db.sqlite import SqliteDatabase
from forge.mirror.belongings import BELONGINGS, owner_of
from forge.records.mirrors import Mirror
from forge.store.adoption import OLD_ARCHIVES
from forge.store.folder import CHOSEN_CACHE, SECRETS, Store

# Copied with their mirrors, or not at all.
_NOT_THE_OPERATORS = {kind.folder for kind in BELONGINGS} | {
    OLD_ARCHIVES,
    "locks",
    "lost+found",
    ID_FILE,
}

Report = Callable[[str], None]


class Written(NamedTuple):
    manifest: Manifest
    warnings: list[str]
    damage: list[str]  # found in the data folder, and so also in the backup


def create_backup(live: Store, target: Path, report: Report) -> Written:
    refuse_bad_target(live.settings.data_dir, target, "backup")
    if problem := live.db.find_damage(thorough=True):
        raise ForgeError(f"cannot back up: {problem}")
    started_at = datetime.now(UTC)
    with files.explaining(f"cannot back up to {target}"), draft_of(target, "backup") as draft:
        files.create(draft / DATA / SQLITE_FILE).close()  # SQLite would let others read it
        with closing(SqliteDatabase(draft / DATA / SQLITE_FILE)) as database:
            migrate(database)
            copy = Store(Settings(draft / DATA), database)
            count, damage = _copy_mirrors(live, copy, report)
            # Last, so that no token which was revoked meanwhile comes back.
            with live.db.reading() as reader, database.writing() as writer:
                copy_site_rows(reader, writer)
                owners.make_credentials_relative(writer, live.settings.data_dir)
            database.empty_write_ahead_log()
        warnings = _copy_operators_files(live, draft / DATA)
        report("Writing the checksums")
        return Written(seal(draft, started_at, count), warnings, damage)


def _copy_mirrors(live: Store, copy: Store, report: Report) -> tuple[int, list[str]]:
    with live.db.reading() as connection:
        every = mirrors.every(connection)
    copier, count = MirrorCopier(live, copy), 0
    damage: list[str] = []
    for number, listed in enumerate(_idle_first(live, every), start=1):
        name = listed.name
        report(f"Copying {name} ({number:,} of {len(every):,})")
        try:
            mirror = copier.copy(listed)
        except ForgeError as error:
            raise ForgeError(f"cannot back up {name}: {error}") from None
        if mirror:
            count += 1
            damage += (f"{name}: {problem}" for problem in settle(copy, mirror))
    return count, damage


def _idle_first(live: Store, every: list[Mirror]) -> Iterator[Mirror]:
    """A mirror that is being synced goes last, by when its sync may well be over."""
    busy = []
    for mirror in every:
        if is_free(live.lock(mirror.name)):
            yield mirror
        else:
            busy.append(mirror)
    yield from busy


def _copy_operators_files(live: Store, target: Path) -> list[str]:
    """Copies every file that forge did not write, and returns warnings.

    Nothing here tells which are needed: a key may be named only in the server's environment.
    """
    folder = live.settings.data_dir

    def is_ours(path: Path) -> bool:
        if folder / SECRETS in (path, path.parent):  # operators keep their own tokens there too
            return owner_of(path) is not None
        is_reserved = path.name in _NOT_THE_OPERATORS or path.name.startswith(SQLITE_FILE)
        return (is_reserved and path.parent == folder) or path.name == CHOSEN_CACHE

    warnings = []
    for path in disk.files_under(folder, is_ours):
        if path.is_file():
            with suppress(FileNotFoundError):  # such as a log that was rotated
                files.copy_file(path, target / path.relative_to(folder))
        elif path.is_dir() and path != folder / SECRETS:
            warnings.append(f"{path} is left out, as it is a link to a folder")
    return warnings
