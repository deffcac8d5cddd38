"""Runs scheduled work from a command, and waits for it."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator

from forge.cli import submodules
from forge.cli.results import report_result
from forge.cli.terminal import Terminal
from forge.jobs.kinds import (
    IMPORT,
    KINDS,
    LFS_AHEAD,
    RELEASES,
    SUBMODULES,
    SYNC,
    Kind,
    Outcome,
    Work,
)
from forge.jobs.parallel import run_jobs
from forge.jobs.scheduler import ScheduledJob, Scheduler
from forge.records.mirrors import Mirror
from forge.records.owners import OwnerNews
from forge.store.folder import Store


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


def run_and_report(
    jobs: list[ScheduledJob], more: Callable[[], list[ScheduledJob]], terminal: Terminal
) -> bool:
    """Tells whether all succeeded."""
    succeeded = True
    for job, result in run_jobs(jobs, 1, terminal.progress, more):  # each lane has its own limit
        report_result(job.name, job.on_failure, result, terminal)
        if _is_failure(result):
            succeeded = False
    return succeeded


def _is_failure(result: Outcome | Exception) -> bool:
    """An owner's repository counts when it is reported, which is only the first time it fails."""
    if isinstance(result, OwnerNews):
        return result.has_new_failures
    return isinstance(result, Exception)


def finish_imports(scheduler: Scheduler, added: list[Mirror], terminal: Terminal) -> None:
    """The first imports of new mirrors, even where a server has begun them, and what follows."""
    imports = [Work(IMPORT, mirror.name) for mirror in added if mirror.options.pulls]
    imports += [Work(RELEASES, mirror.name) for mirror in added if mirror.options.releases]
    more = scheduler.follow_ups(added, except_for=imports)
    run_and_report(scheduler.awaiting(imports), more, terminal)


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
