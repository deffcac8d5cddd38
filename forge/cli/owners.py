"""`forge owners`, and what `forge add` and `forge remove` do with `--owner`."""

import json
import time
from collections.abc import Collection

import click

from forge.base.errors import ForgeError, InvalidInputError
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.results import report_result
from forge.cli.running import scheduling
from forge.cli.terminal import Terminal, counted, describe_time, iso_time, print_table
from forge.db.owners import repositories
from forge.db.owners import states as owners
from forge.git.transport import Login
from forge.jobs.config_file import ConfigFollower
from forge.jobs.kinds import OWNERS, Work
from forge.jobs.parallel import run_jobs
from forge.mirror import logins
from forge.mirror.owners.declared import read_owners
from forge.mirror.owners.tokens import pass_new_tokens_on
from forge.records.owners import Owner, OwnerNews, OwnerOptions, Tracked, key_of
from forge.store.folder import Store
from forge.upstreams.owners import parse_owner

_HEADINGS = ("OWNER", "API", "STATE", "MIRRORS", "LISTED", "NEXT")


def follow(store: Store, options: OwnerOptions, terminal: Terminal) -> OwnerNews:
    """If the owner cannot be listed, a new one is dropped, and a known one keeps its options."""
    _refuse_if_declared(store, options.key)
    for name in logins.CREDENTIAL_KEYS:  # a mistake is refused, not stored
        logins.login_for(store, options.inherited.get(name), Login())
    with store.db.writing() as connection:
        earlier = owners.find(connection, options.key)
        owners.save(connection, options, int(time.time()))
    with scheduling(store, terminal.error) as scheduler:
        jobs = scheduler.awaiting([Work(OWNERS, options.key)])
        [(job, result)] = run_jobs(jobs, 1, terminal.progress)
    with store.db.reading() as connection:
        owner = owners.find(connection, options.key)
    if isinstance(result, Exception) or not owner or owner.failures:
        if owner:
            _undo(store, owner, earlier)
        cause = result or (owner.error if owner else "it was removed meanwhile")
        raise ForgeError(f"cannot list {options.url}: {cause}")
    if earlier:
        pass_new_tokens_on(store, earlier.options, options)
    if isinstance(result, OwnerNews):
        news = result
    else:  # a running server has done the work
        news = OwnerNews([], [], [], has_failures=bool(owner.error))
    report_result(job.name, job.on_failure, news, terminal)
    if owner.error and not news.warnings:
        terminal.error(f"{owner.key}: cannot follow {owner.error}")
    _summarise(store, options, news.listed, terminal)
    return news


def _undo(store: Store, owner: Owner, earlier: Owner | None) -> None:
    with store.db.writing() as connection:
        if earlier and earlier.options != owner.options:
            owners.save(connection, earlier.options, int(time.time()))
            owners.LEDGER.note(
                connection, owner.key, error=earlier.error, failures=earlier.failures
            )
        elif not (earlier or owner.listed_at):
            owners.remove(connection, owner.key)


def _summarise(store: Store, options: OwnerOptions, listed: int | None, terminal: Terminal) -> None:
    with store.db.reading() as connection:
        tracked = repositories.of(connection, options.key).values()
    terminal.news(f"Following {options.url}: {counted(_count_mirrors(tracked), 'mirror')}")
    left_out = (listed or 0) - sum(not each.vanished_at for each in tracked)
    if left_out > 0:
        terminal.news(f"{left_out:,} left out; see --forks, --archived, --include and --exclude.")
    if listed == 0:
        terminal.news("It lists no repository. Private ones need a token that sees them.")


def unfollow(store: Store, typed: str) -> None:
    ConfigFollower(store, lambda _: None).check()  # so that a newly declared one is known
    with store.db.reading() as connection:
        followed = [owner.options for owner in owners.every(connection)]
    options = next((each for each in followed if _is_address_of(typed, each)), None)
    if not options:  # not echoed: it may hold a token
        raise InvalidInputError("that owner is not followed; see `forge owners`")
    _refuse_if_declared(store, options.key)
    with store.db.writing() as connection:
        owners.remove(connection, options.key)
    click.echo(f"No longer following {options.url}. Its mirrors stay.")


def _is_address_of(typed: str, options: OwnerOptions) -> bool:
    """What an address means depends on what its host runs."""
    try:
        address, _ = parse_owner(typed, options.api, options.inherited.get("api_url", ""))
    except InvalidInputError:
        return False
    return key_of(address) == options.key


def _refuse_if_declared(store: Store, key: str) -> None:
    config_file = store.settings.config_file
    if declared := read_owners(config_file).get(key):
        raise InvalidInputError(f"{declared.url} is declared in {config_file}; change it there")


@click.command("owners")
@click.option("--json", "as_json", is_flag=True, help="Print every field, for programs.")
@data_dir_option
def list_owners(as_json: bool) -> None:
    """Show the organisations, groups and users that are followed."""
    mistakes: list[str] = []
    with data_folder() as store:
        ConfigFollower(store, mistakes.append).check()
        with store.db.reading() as connection:
            found = [
                (owner, list(repositories.of(connection, owner.key).values()))
                for owner in owners.every(connection)
            ]
    for mistake in mistakes:
        Terminal().error(mistake)
    if as_json:
        click.echo(json.dumps([_fields(*each) for each in found], indent=2))
    elif found:
        notes = {number: _notes(*each) for number, each in enumerate(found, 1)}
        print_table([_HEADINGS, *(_row(*each) for each in found)], notes)
    else:
        click.echo("No owner is followed. See `forge add --owner URL`.")
    raise SystemExit(1 if mistakes else 0)


def _count_mirrors(tracked: Collection[Tracked]) -> int:
    return sum(each.holder_id is not None for each in tracked)


def _state(owner: Owner) -> str:
    if owner.error:
        return "failing"
    return "ok" if owner.listed_at else "new"


def _repository_state(tracked: Tracked) -> str:
    if tracked.is_removed:
        return "removed"
    if tracked.vanished_at:
        return "vanished"
    return "failing" if tracked.error else "ok"


def _row(owner: Owner, tracked: list[Tracked]) -> tuple[str, ...]:
    return (
        owner.options.url,
        owner.options.api,
        _state(owner),
        f"{_count_mirrors(tracked):,}",
        describe_time(owner.listed_at),
        describe_time(max(owner.due_at or 0, int(time.time()))),
    )


def _notes(owner: Owner, tracked: list[Tracked]) -> list[str]:
    notes = [f"error: {owner.error}"] if owner.failures else []
    for each in tracked:
        state = _repository_state(each)
        if state != "ok":
            notes.append(": ".join(filter(None, (state, each.path, each.error))))
    return notes


def _fields(owner: Owner, tracked: list[Tracked]) -> dict[str, object]:
    options = owner.options
    return {
        "url": options.url,
        "api": options.api,
        "include": options.include,
        "exclude": options.exclude,
        "forks": options.forks,
        "archived": options.archived,
        "mirror_options": options.inherited,
        "state": _state(owner),
        "listed_at": iso_time(owner.listed_at),
        "next_listing_at": iso_time(owner.due_at),
        "last_error": owner.error,
        "repositories": [
            {
                "path": each.path,
                "mirror_id": each.holder_id,
                "state": _repository_state(each),
                "last_error": each.error,
            }
            for each in tracked
        ],
    }
