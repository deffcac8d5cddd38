"""`forge serve`."""

import contextlib
import os
import signal
import sys

import click

from forge.cli.adding import add_missing
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import Terminal
from forge.config.files import read_secret
from forge.config.settings import Settings
from forge.mirror import declared, registry
from forge.mirror.registry import Choices
from forge.server import http, processes
from forge.upstreams.address import parse_upstream


@click.command()
@click.argument("upstreams", metavar="[UPSTREAM]...", nargs=-1)
@click.option("--host", metavar="ADDRESS", help="The address to listen on. [default: 127.0.0.1]")
@click.option("--port", metavar="PORT", help="0 picks a free one. [default: 8080]")
@click.option(
    "--workers", metavar="N", help="Serve from N supervised processes, not from this one."
)
@click.option("--public-url", metavar="URL", help="Where visitors reach the site, behind a proxy.")
@click.option("--access-log", metavar="FORMAT", help="plain, json or off. [default: off]")
@click.option(
    "--sync/--no-sync",
    "background_sync",
    default=None,
    help="Whether to sync mirrors when they are due. [default: sync]",
)
@click.option("--submodules", is_flag=True, help="Add each new UPSTREAM with its submodules.")
@click.option("--lfs", is_flag=True, help="Add each new UPSTREAM with its Git LFS content.")
@data_dir_option
def serve(upstreams: tuple[str, ...], submodules: bool, lfs: bool, **flags: object) -> None:
    """Serve the mirrors, after adding any UPSTREAM that is not mirrored yet."""
    if (submodules or lfs) and not upstreams:
        raise click.UsageError("--submodules and --lfs need an UPSTREAM; or see `forge edit`")
    choices = Choices(submodules=submodules or None, lfs=lfs or None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    parsed = [("", parse_upstream(upstream)) for upstream in upstreams]
    with contextlib.ExitStack() as running:
        with data_folder(**flags) as store:
            settings = store.settings
            webhook_secret = _webhook_secret(settings)
            # First, so that a port in use is found before a long fetch, not after it.
            listener = running.enter_context(http.listen(settings))
            declared.apply_declarations(store)
            all_added = add_missing(store, parsed, choices, Terminal(verbose=True))
            if not (all_added or registry.all_mirrors(store)):  # those that exist are still served
                raise SystemExit(1)
        announcement = f"Serving on {http.address_of(listener)}"
        processes.run(settings, listener, webhook_secret, lambda: click.echo(announcement))


def _webhook_secret(settings: Settings) -> str:
    if secret := os.environ.get("FORGE_WEBHOOK_SECRET", "").strip():
        return secret
    file = settings.webhook_secret_file
    return read_secret(settings.path(file)) if file else ""
