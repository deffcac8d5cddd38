"""`forge sync`."""

import os
import threading

import click

from forge.cli.common import apply_declarations, data_dir_option, data_folder
from forge.cli.terminal import Terminal, describe_pulls, describe_sync
from forge.jobs import syncs
from forge.jobs.parallel import run_jobs
from forge.jobs.syncs import Outcome, SyncJob, due_mirrors, sync_jobs
from forge.mirror import registry
from forge.records.mirrors import Mirror
from forge.records.pulls import PullsState
from forge.store.folder import Store


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--due", is_flag=True, help="For cron: obey each mirror's interval and back-off.")
@click.option(
    "--allow-deletions",
    is_flag=True,
    help="Follow the named mirrors even if that deletes all or most of their refs.",
)
@click.option(
    "--reread-pulls", is_flag=True, help="Read every pull request of the named mirrors again."
)
@click.option(
    "-v", "--verbose", is_flag=True, help="Print a line for each mirror, as on a terminal."
)
@click.option("--for-server", is_flag=True, hidden=True)
@data_dir_option
def sync(
    names: tuple[str, ...],
    due: bool,
    allow_deletions: bool,
    reread_pulls: bool,
    verbose: bool,
    for_server: bool,
) -> None:
    """Sync the named mirrors, or all of them, now.

    Without a terminal it prints only failures. The exit status is 1 if any mirror failed.
    """
    if (allow_deletions or reread_pulls) and not names:
        flag = "--allow-deletions" if allow_deletions else "--reread-pulls"
        raise click.UsageError(f"{flag} needs the name of the mirror that it is for")
    if for_server:
        threading.Thread(target=_exit_with_server, daemon=True).start()
    terminal, due = Terminal(verbose=verbose, quiet=for_server), due or for_server
    with data_folder() as store:
        succeeded = apply_declarations(store, terminal)
        chosen = _choose(store, names, due)
        for mirror in chosen if reread_pulls else ():
            syncs.reread_pulls(store, mirror)
        jobs = sync_jobs(store, chosen, only_due=due, allow_deletions=allow_deletions)

        def newly_due() -> list[SyncJob]:
            imports = syncs.import_jobs(store, syncs.due_imports(store))
            return sync_jobs(store, due_mirrors(store), only_due=True) + imports

        more = newly_due if for_server else syncs.each_import_once(store, chosen if names else None)
        for job, result in run_jobs(jobs, store.settings.sync_jobs, terminal.progress, more):
            succeeded &= report_result(job, result, terminal)
        if not jobs:
            terminal.news("No mirror is due." if due else "No mirrors yet. See `forge add`.")
    raise SystemExit(0 if succeeded else 1)


def report_result(job: SyncJob, result: Outcome | Exception, terminal: Terminal) -> bool:
    """Tells whether the job succeeded."""
    if isinstance(result, Exception):
        terminal.error(f"{job.name}: {'pull requests: ' if job.is_import else ''}{result}")
    elif isinstance(result, PullsState):
        terminal.news(f"{job.name}: {describe_pulls(result)}")
    elif result:
        terminal.news(f"{job.name}: {describe_sync(result)}")
    return not isinstance(result, Exception)


def _choose(store: Store, names: tuple[str, ...], due: bool) -> list[Mirror]:
    if names:
        named = (registry.find_mirror(store, name) for name in names)
        return list({mirror.id: mirror for mirror in named}.values())
    return due_mirrors(store) if due else registry.all_mirrors(store)


def _exit_with_server() -> None:
    os.read(0, 1)
    os._exit(0)  # a sync may be cut off at any step, and git ends with us
