"""`forge backup` and `forge restore`."""

import os
from pathlib import Path

import click

from forge.backup.create import create_backup
from forge.backup.manifest import Manifest
from forge.backup.restore import restore_backup
from forge.base.errors import ForgeError
from forge.cli.common import data_folder_without_settings, require_data_folder
from forge.cli.data_dir import data_dir_option, given_data_dir
from forge.cli.terminal import Terminal, counted
from forge.config.database import database_url
from forge.config.files import parse_value
from forge.config.settings import find_data_dir

_URL_VARIABLE = "FORGE_DATABASE_URL"


def _data_dir() -> Path:
    return find_data_dir(given_data_dir())


def _describe(manifest: Manifest) -> str:
    return f"{counted(manifest.mirrors, 'mirror')} ({manifest.size / 2**20:,.1f} MiB)"


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@data_dir_option
def backup(target: Path) -> None:
    """Copy the site into the new folder TARGET, while it serves and syncs.

    The folder appears once it is whole. It holds secrets, so only its owner can read it. The
    exit status is 1 if a file that was copied does not match its checksum.
    """
    require_data_folder(_data_dir(), "back up")
    terminal = Terminal()
    with data_folder_without_settings() as store:
        manifest, warnings, damage = create_backup(
            store, target.absolute(), terminal.steps_of("backup")
        )
    for warning in warnings:
        terminal.error(f"warning: {warning}")
    for problem in damage:
        terminal.error(problem)
    if damage:
        raise ForgeError(f"the data folder is damaged; {target} is a whole copy of it, as it is")
    terminal.news(f"Backed up {_describe(manifest)} to {target}")


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--sqlite", is_flag=True, help="Use SQLite, whatever the backup's forge.toml says.")
@data_dir_option
def restore(source: Path, sqlite: bool) -> None:
    """Fill an empty data folder from the backup SOURCE, checking every file.

    The rows go to the empty PostgreSQL database that FORGE_DATABASE_URL or the backup's forge.toml
    names, or else to SQLite.
    """
    url = parse_value(database_url, os.environ.get(_URL_VARIABLE, ""), _URL_VARIABLE)
    if url and sqlite:
        raise click.UsageError(f"give --sqlite or set {_URL_VARIABLE}, not both")
    folder, terminal = _data_dir(), Terminal(verbose=True)
    chosen_url = "" if sqlite else (url or None)  # None leaves it to the backup's forge.toml
    manifest = restore_backup(source.absolute(), folder, chosen_url, terminal.steps_of("restore"))
    terminal.news(f"Restored {_describe(manifest)} as of {manifest.started_at} into {folder}")
