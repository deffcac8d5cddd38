"""`forge move-database`."""

import click

from forge.base.errors import InvalidInputError
from forge.cli.common import current_settings
from forge.cli.data_dir import data_dir_option
from forge.db.admin.move import MOVED_FILE, move_to_postgresql


@click.command("move-database")
@data_dir_option
def move_database() -> None:
    """Move the database from SQLite to the empty PostgreSQL that FORGE_DATABASE_URL names.

    Stop the server and cron first. The repositories stay where they are.
    """
    settings = current_settings()
    if not settings.database_url:
        raise InvalidInputError(
            "name the new database in FORGE_DATABASE_URL, or as database_url in forge.toml"
        )
    counts = move_to_postgresql(settings.data_dir, settings.database_url)
    click.echo(f"Moved and verified {sum(counts.values()):,} rows. Mirrors: {counts['mirrors']:,}.")
    click.echo(f"{settings.data_dir / MOVED_FILE} is no longer used, and may be deleted.")
