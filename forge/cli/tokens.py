"""`forge token`."""

import click

from forge.cli.common import data_folder_without_settings
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import Terminal, describe_time, print_table
from forge.mirror.registry import find_mirror
from forge.store import tokens


@click.group()
@data_dir_option
def token() -> None:
    """Manage the tokens that open private mirrors."""


@token.command()
@click.argument("name")
@click.option("--mirror", "mirrors", metavar="NAME", multiple=True, help="A mirror that it opens.")
@click.option("--all", "every", is_flag=True, help="Open every mirror, later ones too.")
@data_dir_option
def create(name: str, mirrors: tuple[str, ...], every: bool) -> None:
    """Print a new token. NAME says whose it is, and the token is shown only this once."""
    if bool(mirrors) == every:
        raise click.UsageError("give either --mirror NAME, once for each mirror, or --all")
    with data_folder_without_settings() as store:
        chosen = None if every else [find_mirror(store, mirror) for mirror in mirrors]
        click.echo(tokens.issue_token(store, name, chosen))


@token.command("list")
@data_dir_option
def list_tokens() -> None:
    """Show the tokens' names and what each opens."""
    with data_folder_without_settings() as store:
        rows = [
            (
                each.name,
                describe_time(each.created_at),
                "(all)" if each.all_mirrors else " ".join(names),
            )
            for each, names in tokens.list_tokens(store)
        ]
    print_table([("NAME", "CREATED", "MIRRORS"), *rows])


@token.command()
@click.argument("name")
@data_dir_option
def revoke(name: str) -> None:
    """Revoke a token at once, also in browsers that signed in with it."""
    with data_folder_without_settings() as store:
        tokens.revoke_token(store, name)
    Terminal(verbose=True).news(f"Revoked {name}")
