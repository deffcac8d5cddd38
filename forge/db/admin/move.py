"""Moves a data folder's database from SQLite to PostgreSQL."""

from contextlib import closing
from pathlib import Path

from forge.base.errors import InvalidInputError
from forge.base.locks import locked
from forge.db.admin import opening
from forge.db.admin.copy import copy_rows, refuse_unless_empty
from forge.db.admin.migrate import migrate
from forge.db.engine import Connection, Database
from forge.db.sqlite import SqliteDatabase

MOVED_FILE = f"{opening.SQLITE_FILE}.moved"

_WAIT_SECONDS = 2


def move_to_postgresql(folder: Path, url: str) -> dict[str, int]:
    """Returns each table's number of rows.

    If it is killed at any step, one database is still whole.
    """
    path = folder / opening.SQLITE_FILE
    _refuse_unless_on_sqlite(folder)
    (folder / opening.OPENING_LOCK).parent.mkdir(exist_ok=True)
    # Commands that start meanwhile wait for this lock, and then find the folder's new id.
    with locked(folder / opening.OPENING_LOCK), closing(opening.postgresql_at(url)) as target:
        _refuse_unless_on_sqlite(folder)
        with target.reading() as connection:
            _refuse_if_claimed(connection, target)
        with closing(SqliteDatabase(path)) as source:
            if not source.lock_others_out(_WAIT_SECONDS):
                raise InvalidInputError(f"{path} is in use; stop the server and cron, then retry")
            migrate(source)
            migrate(target)
            source.empty_write_ahead_log()
            with source.reading() as reader, target.writing() as writer:
                _refuse_if_claimed(writer, target)
                refuse_unless_empty(writer, target.name)
                counts, new_id = copy_rows(reader, writer), opening.claim(writer)
            opening.write_folder_id(folder, new_id)  # from here on, SQLite is refused
        path.replace(folder / MOVED_FILE)
    return counts


def refuse_unless_unused(url: str) -> None:
    with closing(opening.postgresql_at(url)) as target, target.reading() as connection:
        _refuse_if_claimed(connection, target)


def _refuse_unless_on_sqlite(folder: Path) -> None:
    if (folder / opening.ID_FILE).exists():
        raise InvalidInputError(f"the database of {folder} is in PostgreSQL already")
    if not (folder / opening.SQLITE_FILE).exists():
        raise InvalidInputError(f"there is no {opening.SQLITE_FILE} in {folder} to move")


def _refuse_if_claimed(connection: Connection, target: Database) -> None:
    if opening.installation_id(connection):
        raise InvalidInputError(
            f"the database {target.name} is not empty: a data folder uses it, or a move to it "
            "was cut off; give a new one"
        )
