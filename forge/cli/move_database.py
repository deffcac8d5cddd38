"""`forge move-database`."""

import click

from forge.base.errors import InvalidInputError
from forge.cli.common import current_settings, data_dir_option


@click.command("move-database")
@data_dir_option
def move_database() -> None:
    """Move the database from SQLite to the empty PostgreSQL that FORGE_DATABASE_URL names.

    Stop the server and cron first. The repositories stay where they are.
    """
    # Imported late, because no other command needs it.
    from forge.db.admin.move import MOVED_FILE, move_to_postgresql

    settings = current_settings()
    if not settings.database_url:
        raise InvalidInputError(
            "name the new database in FORGE_DATABASE_URL, or as database_url in forge.toml"
        )
    counts = move_to_postgresql(settings.data_dir, settings.database_url)
    click.echo(f"Moved and verified {sum(counts.values()):,} rows. Mirrors: {counts['mirrors']:,}.")
    click.echo(f"{settings.data_dir / MOVED_FILE} is no longer used, and may be deleted.")
