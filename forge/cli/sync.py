"""`forge sync`."""

import time
from collections.abc import Callable
from typing import NamedTuple

import click

from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.results import report_result
from forge.cli.running import finish_submodules, run_and_report, scheduling
from forge.cli.terminal import (
    Terminal,
)
from forge.db.engine import UnavailableError
from forge.db.owners import states as owners
from forge.db.pulls import imports as pull_imports
from forge.db.releases import fetches as asset_fetches
from forge.jobs.config_file import ConfigFollower
from forge.jobs.kinds import DEMANDS
from forge.jobs.scheduler import ScheduledJob, Scheduler
from forge.mirror import registry, true_name
from forge.mirror.lfs.timetable import end_back_off
from forge.mirror.submodules.timetable import retry_gaps
from forge.records.mirrors import Mirror
from forge.store.folder import Store


class _Request(NamedTuple):
    names: tuple[str, ...]
    due: bool
    allow_deletions: bool
    reread_pulls: bool
    for_server: bool  # as its child, which runs until nothing is due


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
@click.option("--for-demands", is_flag=True, hidden=True)
@data_dir_option
def sync(
    names: tuple[str, ...],
    due: bool,
    allow_deletions: bool,
    reread_pulls: bool,
    verbose: bool,
    for_server: bool,
    for_demands: bool,
) -> None:
    """Sync the named mirrors, or all of them, now.

    Without a terminal it prints only failures. The exit status is 1 if any mirror failed.
    """
    if (allow_deletions or reread_pulls) and not names:
        flag = "--allow-deletions" if allow_deletions else "--reread-pulls"
        raise click.UsageError(f"{flag} needs the name of the mirror that it is for")
    if for_demands:
        _meet_demands()
        return
    terminal = Terminal(verbose=verbose, quiet=for_server)
    request = _Request(names, due, allow_deletions, reread_pulls, for_server)
    raise SystemExit(0 if _run(request, terminal) else 1)


def _run(request: _Request, terminal: Terminal) -> bool:
    """Tells whether all went well."""
    errors, for_server = [], request.for_server

    def on_error(message: str) -> None:
        errors.append(message)
        terminal.error(message)

    with data_folder() as store, scheduling(store, on_error, for_server=for_server) as scheduler:
        # The server reports the file's mistakes itself.
        on_mistake = (lambda _: None) if for_server else on_error
        config = ConfigFollower(store, on_mistake, scheduler.use_settings)
        config.check()
        chosen, has_owners = [], False
        if for_server or (request.due and not request.names):
            more = _until_idle(scheduler) if for_server else scheduler.each_once()
            jobs = more()
        else:
            chosen = _choose(store, request)
            has_owners = not request.names and _request_owners(store)
            jobs = scheduler.sync_jobs(
                chosen, only_due=request.due, allow_deletions=request.allow_deletions
            )
            more = scheduler.follow_ups(chosen if request.names else None)
        with config.running():
            succeeded = run_and_report(jobs, more, terminal)
            finish_submodules(scheduler, chosen, terminal)
        if not (jobs or has_owners):
            terminal.news(
                "No mirror is due." if request.due else "No mirrors yet. See `forge add`."
            )
    return succeeded and not errors


def _meet_demands() -> None:
    from forge.jobs.standby import stand_by  # late: it loads all that a sync can need

    terminal = Terminal(verbose=False, quiet=True)
    with (
        data_folder() as store,
        scheduling(store, terminal.error, for_server=True, kinds=DEMANDS) as scheduler,
        ConfigFollower(store, lambda _: None, scheduler.use_settings).running(),
    ):
        for job, result in stand_by(scheduler):
            report_result(job.name, job.on_failure, result, terminal)


def _choose(store: Store, request: _Request) -> list[Mirror]:
    """The mirrors to sync. Those that the operator has named are also made ready for it."""
    if not request.names:
        return registry.all_mirrors(store)
    named = (registry.find_mirror(store, name) for name in request.names)
    chosen = list({mirror.id: mirror for mirror in named}.values())
    for mirror in chosen:
        if request.reread_pulls:
            with store.db.writing() as connection:
                pull_imports.mark_unread(connection, mirror.id, None)
        if not request.due:
            _ask_afresh(store, mirror)
    return chosen


def _request_owners(store: Store) -> bool:
    """Tells whether there are any."""
    with store.db.writing() as connection:
        owners.request_all(connection, int(time.time()))
        return bool(owners.every(connection))


def _ask_afresh(store: Store, mirror: Mirror) -> None:
    """The operator may have mended a cause, so whatever waits after a failure is tried again."""
    true_name.ask_at_next_sync(store, mirror)
    if mirror.options.submodules:
        with store.db.writing() as connection:
            retry_gaps(connection, mirror)
    if mirror.options.lfs:
        with store.db.writing() as connection:
            end_back_off(connection, mirror.id)
    if mirror.options.releases:
        with store.db.writing() as connection:
            asset_fetches.end_back_off(connection, mirror.id, int(time.time()))


def _until_idle(scheduler: Scheduler) -> Callable[[], list[ScheduledJob]]:
    def due_jobs() -> list[ScheduledJob]:
        try:
            return scheduler.due_jobs()
        except UnavailableError:  # the server reports it, and running jobs wait for its end
            return []

    return due_jobs
