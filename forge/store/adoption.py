"""Moves the `archives/` folder of formats 1 to 3 among the kept files.

A migration of the database cannot do it, since a rename is no part of its transaction. Each file's
rows are written before it is moved, so a kill leaves work for the next command and loses nothing.
"""

import io
import re
from contextlib import suppress
from pathlib import Path

from forge.base.locks import locked
from forge.db import checksums, kept_files, mirrors
from forge.db.engine import Database
from forge.files.folder import Files, sha256_of
from forge.records.checksums import Checksum

OLD_ARCHIVES = "archives"

_NAME = re.compile(r"([0-9]{1,9})-[0-9a-f]{40}-([0-9a-f]{32})\..+")


def adopt_old_archives(data_dir: Path, database: Database, files: Files) -> None:
    """Files of mirrors that the database does not know stay where they are, for doctor to name."""
    folder = data_dir / OLD_ARCHIVES
    if not folder.is_dir():
        return
    with locked(data_dir / "locks" / "old-archives"):
        with database.reading() as connection:
            known = mirrors.ids(connection)
        for path in sorted(folder.glob("*")):
            if (match := _NAME.fullmatch(path.name)) and int(match[1]) in known:
                _adopt(database, files, path, int(match[1]), match[2])
        with suppress(OSError):
            folder.rmdir()


def _adopt(database: Database, files: Files, path: Path, mirror_id: int, key: str) -> None:
    with database.reading() as connection:
        record = checksums.find(connection, mirror_id, key)
    if record is None or path.suffix == ".part":  # its build was cut off, and never served
        path.unlink()
        return
    record = _as_in_file(record, path)._replace(kept=True)
    with database.writing() as connection:
        checksums.record(connection, mirror_id, record)
        kept_files.hold(connection, mirror_id, record.holding)
    if not files.path(record.sha256).exists() or _sha256(path) == record.sha256:
        files.move_in(path, record.sha256)  # if it is damaged, it is found out when used
    else:
        path.unlink()


def _as_in_file(record: Checksum, path: Path) -> Checksum:
    """After a change of checksum, the file may be the first one, put back from a backup."""
    if record.changed and _sha256(path) == record.first_sha256:
        return record._replace(sha256=record.first_sha256, size=path.stat().st_size)
    return record


def _sha256(path: Path) -> str:
    with io.FileIO(path) as file:
        return sha256_of(file)
