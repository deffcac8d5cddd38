"""The option `--data-dir`. Every command has it, so this module imports nothing slow."""

from pathlib import Path

import click


def _remember_data_dir(
    context: click.Context, _option: click.Parameter, value: Path | None
) -> None:
    if value:
        context.meta["data_dir"] = value


# Accepted before and after a command's name.
data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    expose_value=False,
    callback=_remember_data_dir,
    help="Where all state lives. [default: $FORGE_DATA_DIR, or the user's data folder]",
)


def given_data_dir() -> Path | None:
    given: Path | None = click.get_current_context().meta.get("data_dir")
    return given
