"""`forge worker`."""

from functools import partial

import click

from forge.base.errors import InvalidInputError
from forge.cli.common import current_settings, data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.results import report_result
from forge.cli.terminal import Terminal
from forge.db.admin.opening import missing_extra
from forge.jobs.kinds import Outcome, Work


@click.command()
@click.option("-v", "--verbose", is_flag=True, help="Print a line for each job, not only failures.")
@data_dir_option
def worker(verbose: bool) -> None:
    """Run syncs and imports as they fall due, from a job queue in PostgreSQL.

    Start any number, on any machines that share the data folder.
    """
    if not current_settings().database_url:
        raise InvalidInputError(
            "a worker needs PostgreSQL, so set FORGE_DATABASE_URL; "
            "on SQLite, `forge serve` or `forge sync --due` runs the syncs"
        )
    try:
        # Imported late, since Procrastinate is an optional extra.
        from forge.jobs.queue.service import run_worker
    except ImportError as error:
        raise missing_extra(error) from None

    terminal = Terminal(verbose=verbose)

    def on_result(work: Work, result: Outcome | Exception) -> None:
        report_result(work.name, work.title, result, terminal)

    with data_folder() as store:
        announce = partial(click.echo, f"Working from the database {store.db.name}")
        run_worker(store, announce, on_result, terminal.error)
