"""Fills an empty data folder from a backup.

The folder may be a mount point, so it cannot be renamed into place. Instead a marker is written
first and removed last, and no other command opens a folder that has one.
"""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from forge.backup import files
from forge.backup.manifest import DATA, SUMS, Listed, Manifest, damaged, listed_files, read_manifest
from forge.base import disk
from forge.base.errors import ForgeError, InvalidInputError
from forge.base.locks import locked_if_free
from forge.config.database import salvage_database_url, without_database_url
from forge.config.files import read_text
from forge.config.settings import CONFIG_FILE, Settings
from forge.db import mirrors
from forge.db.admin import move
from forge.db.admin.migrate import migrate
from forge.db.admin.opening import ID_FILE, SQLITE_FILE
from forge.db.sqlite import SqliteDatabase
from forge.git.ref_files import create_repository
from forge.store import sizes
from forge.store.folder import UNFINISHED_RESTORE, Store

_HARMLESS = {"locks", "lost+found"}
_NEVER_RESTORED = {*_HARMLESS, UNFINISHED_RESTORE, ID_FILE, move.MOVED_FILE}
_OF_THE_DATABASE = {ID_FILE, f"{ID_FILE}.new", move.MOVED_FILE} | {
    SQLITE_FILE + ending for ending in ("", "-wal", "-shm", "-journal")
}


def restore_backup(
    source: Path, folder: Path, database_url: str | None, report: Callable[[str], None]
) -> Manifest:
    """A `database_url` of None leaves the choice to the backup's forge.toml; "" is SQLite."""
    with files.explaining(f"cannot restore {source} into {folder}"):
        manifest = read_manifest(source)
        names = _top_names(source)
        if folder.resolve().is_relative_to(source.resolve()):
            raise InvalidInputError(f"the data folder {folder} is inside the backup")
        _refuse_unless_empty(folder)
        files.make_folder(folder / "locks")
        with locked_if_free(folder / "locks" / "restore") as is_ours:
            if not is_ours:
                raise InvalidInputError(f"another restore into {folder} is under way")
            _refuse_unless_empty(folder)
            _undo(folder)
            _require_room(folder, manifest.size)
            try:
                _mark(folder, names)
                _fill(source, folder, database_url, report)
            except BaseException:
                with suppress(OSError):  # then the marker stays, and the first error is told
                    _undo(folder)
                raise
            (folder / UNFINISHED_RESTORE).unlink()
            disk.flush(folder)
    return manifest


def _top_names(source: Path) -> set[str]:
    """Also finds a backup that was copied only in part, before anything is written."""
    names = set()
    for path, _ in listed_files(source):
        if path.parts[0] in _NEVER_RESTORED:
            raise damaged(source, f"{SUMS} lists {path}, which no backup holds")
        if not (source / DATA / path).is_file():
            raise damaged(source, f"{DATA / path} is missing")
        names.add(path.parts[0])
    if SQLITE_FILE not in names:
        raise damaged(source, f"{SUMS} lists no {SQLITE_FILE}")
    return names


def _mark(folder: Path, names: set[str]) -> None:
    with files.create(folder / UNFINISHED_RESTORE) as marker:
        marker.write(json.dumps(sorted(names | _OF_THE_DATABASE)).encode())
    disk.flush(folder / UNFINISHED_RESTORE)
    disk.flush(folder)


def _marked(folder: Path) -> list[Path]:
    """What an unfinished restore wrote. If its marker is cut short, it had written nothing else."""
    try:
        names = json.loads((folder / UNFINISHED_RESTORE).read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    return [path for path in folder.iterdir() if path.name in names]


def _undo(folder: Path) -> None:
    for path in (*_marked(folder), folder / UNFINISHED_RESTORE):
        files.remove(path)


def _refuse_unless_empty(folder: Path) -> None:
    ignored = {*_HARMLESS, UNFINISHED_RESTORE, *(path.name for path in _marked(folder))}
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if found := sorted(present - ignored):
        raise InvalidInputError(
            f"the data folder {folder} is not empty: it has {', '.join(found[:3])}; "
            "move it aside, or choose another with --data-dir"
        )


def _require_room(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise ForgeError(f"the backup takes {size:,} bytes, and {folder} has room for {free:,}")


def _fill(source: Path, folder: Path, given_url: str | None, report: Callable[[str], None]) -> None:
    # These two first: they may show that the hours of copying the rest would be in vain.
    first = (Path(SQLITE_FILE), Path(CONFIG_FILE))
    for listed in listed_files(source):
        if listed.path in first:
            _copy_checked(source, folder, listed)
    url = _choose_database(folder / CONFIG_FILE, given_url)
    if url:
        move.refuse_unless_unused(url)
    with closing(SqliteDatabase(folder / SQLITE_FILE)) as database:
        migrate(database)
        for listed in listed_files(source):
            if listed.path not in first:
                report(f"Restoring {listed.path}")
                _copy_checked(source, folder, listed)
        _complete_repositories(Store(Settings(folder), database))
    for path in _marked(folder):
        files.finish(path)
    if url:
        report("Copying the rows to PostgreSQL")
        move.move_to_postgresql(folder, url)
        (folder / move.MOVED_FILE).unlink()


def _copy_checked(source: Path, folder: Path, listed: Listed) -> None:
    digest = hashlib.sha256()
    files.copy_file(source / DATA / listed.path, folder / listed.path, digest.update)
    if digest.hexdigest() != listed.sha256:
        raise damaged(source, f"{DATA / listed.path} does not match its checksum")


def _choose_database(config_file: Path, given_url: str | None) -> str:
    if given_url is None:
        return salvage_database_url(config_file)
    if not given_url and salvage_database_url(config_file):
        config_file.write_text(without_database_url(read_text(config_file)), "utf-8")
    return given_url


def _complete_repositories(store: Store) -> None:
    """Git wants some folders even if they are empty, and a backup lists only files."""
    with store.db.reading() as connection:
        ids = [mirror.id for mirror in mirrors.every(connection)]
    with store.db.writing() as connection:
        for mirror_id in ids:
            if (path := store.repository(mirror_id)).exists():
                create_repository(path)
                mirrors.set_repository_bytes(connection, mirror_id, sizes.measure(store, mirror_id))
