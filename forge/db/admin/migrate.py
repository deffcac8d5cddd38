"""Creates the database, or brings an older one up to date."""

from pathlib import Path

from sqlalchemy import inspect, text

from forge.base.errors import ForgeError
from forge.base.resources import resource_dir
from forge.db.engine import Database


def migrate(database: Database) -> None:
    folder = resource_dir("migrations")
    # A revision's id is the number that its file name starts with.
    known = sorted(file.name.partition("_")[0] for file in folder.glob("versions/[0-9]*.py"))
    current = _current_revision(database)
    if current == known[-1]:
        return
    if current and current not in known:
        raise ForgeError(
            f"the database {database.name} was written by a newer forge; upgrade forge"
        )
    _upgrade(database, folder)


def _current_revision(database: Database) -> str | None:
    with database.reading() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
        return revision


def _upgrade(database: Database, folder: Path) -> None:
    # Imported late: Alembic takes longer to load than a sync with nothing new takes to run.
    from alembic import command
    from alembic.config import Config

    database.use_write_ahead_log()
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    with database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
