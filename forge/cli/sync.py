"""`forge sync`."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator

import click

from forge.cli import submodules
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import (
    Terminal,
    describe_lfs,
    describe_pulls,
    describe_releases,
    describe_size,
    describe_sync,
)
from forge.db.engine import UnavailableError
from forge.db.owners import states as owners
from forge.db.releases import fetches as asset_fetches
from forge.jobs import syncs
from forge.jobs.config_file import ConfigFollower
from forge.jobs.kinds import DEMANDS, KINDS, LFS_AHEAD, SUBMODULES, SYNC, Kind, Outcome, Work
from forge.jobs.parallel import run_jobs
from forge.jobs.scheduler import ScheduledJob, Scheduler
from forge.mirror import registry, true_name
from forge.mirror.lfs.timetable import end_back_off
from forge.records.demands import DemandMet, without_hash
from forge.records.lfs import LfsFetched
from forge.records.mirrors import Mirror
from forge.records.owners import OwnerNews
from forge.records.pulls import PullsState
from forge.records.releases import Asset, ReleasesState
from forge.records.submodule_links import Followed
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
    terminal, errors = Terminal(verbose=verbose, quiet=for_server), []

    def on_error(message: str) -> None:
        errors.append(message)
        terminal.error(message)

    with data_folder() as store, scheduling(store, on_error, for_server=for_server) as scheduler:
        # The server reports the file's mistakes itself.
        on_mistake = (lambda _: None) if for_server else on_error
        config = ConfigFollower(store, on_mistake, scheduler.use_settings)
        config.check()
        chosen, has_owners = [], False
        if for_server:
            more = _until_idle(scheduler)
            jobs = more()
        elif due and not names:
            more = scheduler.each_once()
            jobs = more()
        else:
            chosen = _choose(store, names)
            for mirror in chosen if reread_pulls else ():
                syncs.reread_pulls(store, mirror)
            for mirror in chosen if names and not due else ():
                _ask_afresh(store, mirror)
            has_owners = not names and _request_owners(store)
            jobs = scheduler.sync_jobs(chosen, only_due=due, allow_deletions=allow_deletions)
            more = scheduler.follow_ups(chosen if names else None)
        with config.running():
            succeeded = run_and_report(jobs, more, terminal)
            finish_submodules(scheduler, chosen, terminal)
        if not (jobs or has_owners):
            terminal.news("No mirror is due." if due else "No mirrors yet. See `forge add`.")
    raise SystemExit(0 if succeeded and not errors else 1)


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


def _choose(store: Store, names: tuple[str, ...]) -> list[Mirror]:
    named = (registry.find_mirror(store, name) for name in names)
    return list({mirror.id: mirror for mirror in named}.values()) or registry.all_mirrors(store)


def _request_owners(store: Store) -> bool:
    """Tells whether there are any."""
    with store.db.writing() as connection:
        owners.request_all(connection, int(time.time()))
        return bool(owners.every(connection))


def _ask_afresh(store: Store, mirror: Mirror) -> None:
    true_name.ask_at_next_sync(store, mirror)
    submodules.retry_gaps(store, mirror)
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


def run_and_report(
    jobs: list[ScheduledJob], more: Callable[[], list[ScheduledJob]], terminal: Terminal
) -> bool:
    """Tells whether all succeeded."""
    succeeded = True
    for job, result in run_jobs(jobs, 1, terminal.progress, more):  # each lane has its own limit
        report_result(job.name, job.on_failure, result, terminal)
        succeeded &= not isinstance(result, Exception)
    return succeeded


def finish_submodules(scheduler: Scheduler, chosen: list[Mirror], terminal: Terminal) -> None:
    """Of these mirrors, and of those whose gaps they may close. A failure is only reported."""
    store = scheduler.store
    parents = {mirror.name: mirror for mirror in submodules.parents_among(store, chosen)}
    jobs = scheduler.awaiting(Work(SUBMODULES, name) for name in parents)
    for job, result in run_jobs(jobs, 1, terminal.progress):
        result = result or submodules.standing(store, parents[job.name])
        report_result(job.name, job.on_failure, result, terminal)
    names = submodules.names_with_lfs(store, parents.values())
    for kind in (SYNC, LFS_AHEAD):  # a mirror that has just gained the option is due for a sync
        run_and_report(scheduler.awaiting(Work(kind, name) for name in names), list, terminal)


def report_result(name: str, title: str, result: Outcome | Exception, terminal: Terminal) -> None:
    if isinstance(result, Exception):
        terminal.error(f"{title}: {result}")
    elif isinstance(result, PullsState):
        terminal.news(f"{name}: {describe_pulls(result)}")
    elif isinstance(result, ReleasesState):
        terminal.news(f"{name}: {describe_releases(result)}")
    elif isinstance(result, Followed):
        submodules.tell(name, result, terminal)
    elif isinstance(result, OwnerNews):
        _report_owner(name, result, terminal)
    elif isinstance(result, DemandMet):
        tell = terminal.error if result.is_trouble else terminal.news
        tell(f"on demand: {without_hash(name)}: {result.text}")
    elif isinstance(result, Asset):
        terminal.news(f"{name}: fetched {result.tag}/{result.name}, {result.size:,} bytes")
    elif isinstance(result, LfsFetched):
        _report_lfs(name, result, terminal)
    elif result:
        terminal.news(f"{name}: {describe_sync(result.summary)}")
        if result.warning:
            tell = terminal.error if result.is_warning_new else terminal.news
            tell(f"{name}: warning: {result.warning}")


def _report_owner(name: str, news: OwnerNews, terminal: Terminal) -> None:
    for mirror in news.added:
        private = ", private" if mirror.options.private else ""
        terminal.news(f"{name}: added {mirror.name}: {describe_size(mirror)}{private}")
    for note in news.notes:
        terminal.news(f"{name}: {note}")
    for warning in news.warnings:
        terminal.error(f"{name}: warning: {warning}")


def _report_lfs(name: str, result: LfsFetched, terminal: Terminal) -> None:
    terminal.news(f"{name}: {describe_lfs(result.state)}")
    if result.new_error:
        terminal.error(f"{name}: warning: Git LFS: {result.new_error}")
    for error in filter(
        None, (result.state.index_error, not result.new_error and result.state.error)
    ):
        terminal.news(f"{name}: warning: Git LFS: {error}")


@contextlib.contextmanager
def scheduling(
    store: Store,
    on_error: Callable[[str], None],
    *,
    for_server: bool = False,
    kinds: Collection[Kind] = KINDS.values(),
) -> Iterator[Scheduler]:
    """A scheduler that stops in good order on Ctrl-C, on SIGTERM, or when its server ends."""
    scheduler = Scheduler(store, on_error, outlives_outages=for_server, kinds=kinds)

    def end_by_signal(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        scheduler.stop()
        signal.raise_signal(number)

    def end_with_server() -> None:
        os.read(0, 1)
        scheduler.stop()
        os._exit(0)  # a sync may be cut off at any step, and git ends with us

    with contextlib.ExitStack() as stack:
        stack.callback(scheduler.stop)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, end_by_signal)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        if for_server:
            threading.Thread(target=end_with_server, daemon=True).start()
        yield scheduler
