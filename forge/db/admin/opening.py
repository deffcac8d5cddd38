"""Opens a data folder's database, and refuses a database that belongs to another folder.

Files in the folder are named by mirror id, so another database would take them for its own mirrors'
files. To prevent that, a folder and its PostgreSQL database hold the same random id.
"""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, column, insert, inspect, select, table

from forge.base import disk
from forge.base.errors import ForgeError, InvalidInputError
from forge.base.locks import locked
from forge.db.admin.migrate import migrate
from forge.db.engine import Database, StorageError
from forge.db.sqlite import SqliteDatabase

SQLITE_FILE = "forge.db"
ID_FILE = "database-id"
OPENING_LOCK = Path("locks", "migrate")

_SQLITE_HEADER_BYTES = 100
_INSTALLATION = table("installation", column("id"))
_NAMED_BY_ID = ("repos", "secrets", "archives")


@contextmanager
def open_database(folder: Path, url: str) -> Iterator[Database]:
    """Creates or migrates it when needed. With no URL, it is the folder's own SQLite file."""
    with closing(postgresql_at(url) if url else SqliteDatabase(folder / SQLITE_FILE)) as database:
        with locked(folder / OPENING_LOCK):  # cron and the server may start together
            if url:
                _prepare_postgresql(database, folder)
            elif (folder / ID_FILE).exists():
                raise InvalidInputError(
                    f"the database of {folder} is in PostgreSQL, as its file {ID_FILE} shows; "
                    "set FORGE_DATABASE_URL, or database_url in forge.toml"
                )
            else:
                _refuse_emptied_file(folder)
                migrate(database)
        yield database


def _holds_mirrors(folder: Path) -> bool:
    return any(any((folder / name).glob("[0-9]*")) for name in _NAMED_BY_ID)


def _refuse_emptied_file(folder: Path) -> None:
    """SQLite would take a file that was cut to nothing for a new database."""
    file = folder / SQLITE_FILE
    if file.exists() and file.stat().st_size < _SQLITE_HEADER_BYTES and _holds_mirrors(folder):
        raise StorageError(
            f"the database {file} is empty, but its folder holds mirrors; "
            "restore a backup, or delete that file and add the mirrors again"
        )


def postgresql_at(url: str) -> Database:
    try:
        from forge.db.postgresql import PostgresqlDatabase  # late, as it is optional and slow
    except ImportError as error:
        raise missing_extra(error) from None
    return PostgresqlDatabase(url)


def missing_extra(error: ImportError) -> ForgeError:
    reason = str(error).partition("\n")[0]
    return ForgeError(f"PostgreSQL needs an extra; install forge-mirror[postgresql] ({reason})")


def _prepare_postgresql(database: Database, folder: Path) -> None:
    with database.reading() as connection:
        theirs = installation_id(connection)
    ours = _folder_id(folder)
    if not theirs or theirs != ours:
        _refuse_unless_both_new(database, folder, theirs, ours)
    migrate(database)
    if not theirs:
        with database.writing() as connection:
            _refuse_unless_both_new(database, folder, installation_id(connection), ours)
            # Write the file before the commit. If the commit fails, the database has no id and the
            # folder has no mirrors, so the next command pairs them again.
            write_folder_id(folder, claim(connection))


def _refuse_unless_both_new(
    database: Database, folder: Path, theirs: str | None, ours: str | None
) -> None:
    if not ours and (folder / SQLITE_FILE).exists():
        problem = "which has its own in SQLite; run `forge move-database`, or unset database_url"
    elif theirs:
        problem = (
            f"but to the folder whose file {ID_FILE} holds {theirs}; "
            "check the URL, and that the shared volume is mounted"
        )
    elif _holds_mirrors(folder):
        problem = "which holds mirrors, while the database is empty; check the URL, or restore it"
    else:
        return
    raise InvalidInputError(f"the database {database.name} does not belong to {folder}, {problem}")


def installation_id(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_INSTALLATION.name):
        return None
    found: str | None = connection.scalar(select(_INSTALLATION))
    return found


def claim(connection: Connection) -> str:
    """Gives an id to a database that does not belong to a folder yet."""
    new_id = secrets.token_hex(16)
    connection.execute(insert(_INSTALLATION).values(id=new_id))
    return new_id


def _folder_id(folder: Path) -> str | None:
    try:
        return (folder / ID_FILE).read_text("ascii", "replace").strip()
    except FileNotFoundError:
        return None


def write_folder_id(folder: Path, new_id: str) -> None:
    disk.replace_file(folder / ID_FILE, f"{new_id}\n".encode())
