"""`forge add`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from forge.base.errors import Cause, ForgeError, SyncError
from forge.cli import owners, submodules
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.mirror_options import mirror_options
from forge.cli.running import finish_imports, finish_submodules, scheduling
from forge.cli.terminal import Terminal, describe_size
from forge.config import values
from forge.jobs import syncs
from forge.jobs.parallel import Job, run_jobs
from forge.mirror import editing, registry, true_name
from forge.mirror.adding import add_mirror
from forge.mirror.address_lists import names_with_hosts, read_address_list
from forge.mirror.demand import takeover
from forge.mirror.owners.options import owner_options
from forge.mirror.registry import Choices
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import Upstream, parse_upstream


@click.command()
@click.argument("upstream", required=False)
@click.option("--name", metavar="GROUP/REPO", help="[default: the upstream's own path]")
@click.option(
    "--from",
    "list_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add each address in this file, one a line, that is not mirrored yet.",
)
@click.option("--owner", metavar="URL", help="Follow all of an organisation, group or user.")
@click.option("--include", metavar="PATTERN", multiple=True, help="Only these of the owner's.")
@click.option("--exclude", metavar="PATTERN", multiple=True, help="Not these of the owner's.")
@click.option("--forks/--no-forks", default=None, help="Whether its forks too. [default: no]")
@click.option(
    "--archived/--no-archived", default=None, help="Whether its archived ones too. [default: yes]"
)
@mirror_options
@data_dir_option
def add(
    upstream: str | None,
    name: str | None,
    list_file: Path | None,
    owner: str | None,
    choices: Choices,
    **selection: Any,
) -> None:
    """Mirror a repository, and run its first sync.

    UPSTREAM is an https, http, ssh, git or file URL, USER@HOST:PATH, a folder, or the address of
    one of the repository's pages.

    \b
      forge add https://github.com/madler/zlib
      forge add git@example.org:team/app.git --name team/app --public
      forge add --owner https://github.com/madler --exclude 'test-*'
    """
    selection = {key: value for key, value in selection.items() if value not in (None, ())}
    if owner is not None:
        if upstream or name or list_file:
            raise click.UsageError("--owner takes no UPSTREAM, --name or --from")
        _add_owner(owner, choices, selection)
        return
    if selection:
        raise click.UsageError(f"--{next(iter(selection))} needs --owner")
    if (upstream is None) == (list_file is None) or (list_file and (name or choices.aliases)):
        raise click.UsageError("give either UPSTREAM [--name NAME] [--alias NAME], or --from FILE")
    terminal = Terminal(verbose=True)
    with data_folder() as store:
        if list_file:
            _add_list(store, list_file, choices, terminal)
        else:
            _add_one(store, parse_upstream(upstream or ""), name, choices, terminal)


def _add_one(
    store: Store, upstream: Upstream, name: str | None, choices: Choices, terminal: Terminal
) -> None:
    if name is None and _take_over(store, [upstream], choices, terminal):
        return
    try:
        report = partial(terminal.progress, name or upstream.default_name)
        mirror = add_mirror(store, upstream, name, choices, report)
    except ForgeError as error:
        advice = "" if choices.credential else _login_advice(upstream, error)
        raise ForgeError(f"cannot add {upstream.url}: {error}{advice}") from None
    announce(mirror, terminal)
    _run_imports(store, [mirror], terminal)


def _add_list(store: Store, list_file: Path, choices: Choices, terminal: Terminal) -> None:
    upstreams = read_address_list(list_file)
    if not upstreams:  # as `forge misses --to-add` writes it when nothing is missing
        terminal.news(f"{list_file} lists no address, so there is nothing to add.")
    elif not add_missing(store, upstreams, choices, terminal):
        raise SystemExit(1)


def _add_owner(typed: str, choices: Choices, selection: dict[str, Any]) -> None:
    for key in selection.keys() & {"include", "exclude"}:
        selection[key] = values.patterns(selection[key])
    options, terminal = owner_options(typed, choices, selection), Terminal(verbose=True)
    with data_folder() as store:
        news = owners.follow(store, options, terminal)
        _run_imports(store, news.added, terminal)
    if news.has_failures:
        raise SystemExit(1)


def _login_advice(upstream: Upstream, error: ForgeError) -> str:
    if not (isinstance(error, SyncError) and error.cause is Cause.DENIED):
        return ""
    flag = "--token-file" if upstream.address.is_web else "--ssh-key"
    return f"; to log in, add {flag} FILE or --credential NAME"


def add_missing(
    store: Store, upstreams: list[tuple[str, Upstream]], choices: Choices, terminal: Terminal
) -> bool:
    """Adds the upstreams that are not mirrored yet, in parallel. Returns whether all succeeded."""
    _take_over(store, [upstream for _, upstream in upstreams], choices, terminal)
    missing = registry.not_yet_mirrored(store, (upstream for _, upstream in upstreams))
    names = names_with_hosts(store, (each for _, each in upstreams if each.url in missing))
    jobs: dict[object, Job[Mirror]] = {}
    for where, upstream in upstreams:
        if upstream.url in missing:
            label = f"{where}: cannot add {upstream.url}".removeprefix(": ")
            name = names.get(upstream.url)
            work = partial(add_mirror, store, upstream, name, choices, is_name_made_up=True)
            jobs.setdefault(upstream.address.identity, Job(upstream.url, work, label))
    added = []
    for job, result in run_jobs(jobs.values(), store.settings.sync_jobs, terminal.progress):
        if isinstance(result, Exception):
            terminal.error(f"{job.on_failure}: {result}")
        else:
            announce(result, terminal)
            added.append(result)
    _run_imports(store, added, terminal)
    return len(added) == len(jobs)


def _take_over(
    store: Store, upstreams: list[Upstream], choices: Choices, terminal: Terminal
) -> bool:
    """Tells whether any of them had been mirrored on demand."""
    found = takeover.made_on_demand(store, upstreams)
    for upstream, mirror in found:
        editing.edit_mirror(store, mirror, upstream if upstream.needs_login else None, choices)
        takeover.take_over(store, mirror)
        terminal.news(f"{mirror.name} was made on demand, and is now like any other mirror.")
    return bool(found)


def _run_imports(store: Store, added: list[Mirror], terminal: Terminal) -> None:
    """Imports the new mirrors' pull requests and releases, and fetches what `--assets` names.

    A failure is only reported: the mirrors stay, and later syncs continue the import.
    """
    for mirror in added:
        if problem := syncs.heads_problem(store, mirror):
            terminal.error(f"{mirror.name}: {problem}")
    with scheduling(store, terminal.error) as scheduler:
        finish_imports(scheduler, added, terminal)
        finish_submodules(scheduler, added, terminal)
    for mirror in added:
        for hint in submodules.hints(store, mirror):
            terminal.news(hint)


def announce(mirror: Mirror, terminal: Terminal) -> None:
    terminal.news(f"Added {mirror.name} from {mirror.options.upstream}: {describe_size(mirror)}")
    for warning in filter(None, (mirror.warning, true_name.warning(mirror))):
        terminal.error(f"{mirror.name}: warning: {warning}")
    if mirror.archive_name != mirror.name:
        terminal.news(f"Its archives are named after {mirror.archive_name}, as the upstream's are.")
    if mirror.options.branches and not mirror.branch_count:
        terminal.news("No branch matches its filter.")
    if mirror.options.private:
        terminal.news(f"It is private: see `forge token`, or `forge edit {mirror.name} --public`.")
