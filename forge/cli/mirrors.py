"""`forge edit`, `forge remove` and `forge forget`."""

import time
from functools import partial

import click

from forge.cli import owners, submodules
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.mirror_options import mirror_options
from forge.cli.terminal import Terminal, counted, tell_unpinned
from forge.db import pins
from forge.mirror import declared, editing, registry
from forge.mirror import forget as forgetting
from forge.mirror.registry import Choices
from forge.mirror.releases.forgetting import ForgottenReleases
from forge.upstreams.address import parse_upstream


@click.command()
@click.argument("name")
@click.option("--name", "new_name", metavar="NAME", help="A new name. The old one stays an alias.")
@click.option("--upstream", metavar="URL", help="A new address for the same repository.")
@mirror_options
@data_dir_option
def edit(name: str, new_name: str | None, upstream: str | None, choices: Choices) -> None:
    """Change a mirror's name, upstream or options.

    An empty value, as in --branches '', removes an option; --credential '' removes any login. The
    archives keep their names and checksums, whatever is changed.
    """
    if upstream is None and new_name is None and choices == Choices():
        raise click.UsageError("give at least one option to change")
    terminal = Terminal(verbose=True)
    with data_folder() as store:
        mirror = registry.find_mirror(store, name)
        declared.refuse_if_declared(store, mirror.name)
        parsed = None if upstream is None else parse_upstream(upstream)
        on_wait = partial(terminal.news, f"Waiting for the work on {mirror.name} to end.")
        edited = editing.edit_mirror(store, mirror, parsed, choices, new_name, on_wait)
    options = edited.options
    visibility = "private" if options.private else "public"
    terminal.news(f"Changed {edited.name}: {visibility}, from {options.upstream}")
    if edited.name != mirror.name:
        terminal.news(f"It was {mirror.name}. Its archives stay named after {edited.archive_name}.")
    if parsed and parsed.address.origin != mirror.options.upstream.origin:
        click.echo("The host has changed, so any earlier login was dropped.")


@click.command()
@click.argument("name")
@click.option(
    "--owner", is_flag=True, help="NAME is an owner's URL: stop following it, and keep its mirrors."
)
@data_dir_option
def remove(name: str, owner: bool) -> None:
    """Delete a mirror, with its kept tips, history, pins and kept files."""
    with data_folder() as store:
        if owner:
            owners.unfollow(store, name)
            return
        mirror = registry.find_mirror(store, name)
        declared.refuse_if_declared(store, mirror.name)
        with store.db.reading() as connection:
            pinned = [pin.url for pin in pins.every(connection, mirror.id)]
        warnings = submodules.removal_notes(store, mirror)
        Terminal(verbose=True).news(f"Removed {registry.remove_mirror(store, name).name}")
    for warning in warnings:
        click.echo(warning)
    tell_unpinned(pinned)


@click.command()
@click.argument("name")
@click.argument("commit")
@data_dir_option
def forget(name: str, commit: str) -> None:
    """Destroy a commit, such as one that leaked a secret.

    The commit must be gone from the mirror's branches and tags. Every kept commit that descends
    from it goes too, with their archives and pins, so name the first commit that holds the secret.
    Given the id of a replaced annotated tag, it destroys only that tag and its message.
    """
    with data_folder() as store, registry.holding(store, name) as mirror:
        gone = forgetting.forget(store, mirror, commit, int(time.time()))
    click.echo(f"Forgot {gone.object_id} and {counted(gone.descendants, 'later commit')}.")
    for commit_id in gone.staying:
        click.echo(f"The commit behind it, {commit_id}, stays.")
    tell_unpinned(gone.unpinned)
    _tell_of_releases(gone.releases)


def _tell_of_releases(releases: ForgottenReleases) -> None:
    for tag in releases.tags:
        click.echo(f"Removed the release {tag}, with its notes and assets.")
    for name in releases.assets.values():
        click.echo(f"Removed the asset {name}, which the upstream had deleted or replaced.")
    for tag in releases.standing:
        click.echo(f"The release {tag} stays, since the upstream has not deleted it.")
