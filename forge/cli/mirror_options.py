"""The options of a mirror, which `add`, `edit` and `pin` share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from forge.config import values
from forge.config.files import parse_value
from forge.mirror.logins import reference
from forge.mirror.names import clean_name
from forge.mirror.registry import Choices
from forge.upstreams.api import clean_api_kind, clean_api_url
from forge.upstreams.lfs.servers import clean_lfs_url
from forge.upstreams.owners import clean_owner_api

Command = Callable[..., None]


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MIRROR_OPTIONS = (
    click.option("--description", metavar="TEXT", help="Shown in place of the upstream's own."),
    click.option("--alias", metavar="NAME", multiple=True, help="Another name for the mirror."),
    click.option(
        "--no-alias",
        metavar="[NAME]",
        multiple=True,
        is_flag=False,
        flag_value="",
        help="Drop that alias, or all of them.",
    ),
    click.option("--interval", metavar="TIME", help="Between syncs: 15m, 2h, 1d, or 'default'."),
    click.option(
        "--branches",
        metavar="PATTERN",
        multiple=True,
        help="Mirror only these branches, such as 'release/*'; '!wip/*' leaves some out.",
    ),
    click.option("--tags", metavar="PATTERN", multiple=True, help="The same for tags."),
    click.option(
        "--freeze-tags/--no-freeze-tags",
        default=None,
        help="Whether a tag stays as first seen when the upstream moves or deletes it.",
    ),
    click.option("--token-env", metavar="NAME", help="A variable that holds the upstream's token."),
    click.option("--token-file", type=_FILE, help="A file that holds the upstream's token."),
    click.option("--ssh-key", type=_FILE, help="A private key for an SSH upstream."),
    click.option("--credential", metavar="NAME", help="A [credentials.NAME] table of forge.toml."),
    click.option(
        "--private/--public",
        default=None,
        help="Whether visitors need a token. [default: private with a credential or over SSH]",
    ),
    click.option(
        "--submodules/--no-submodules", default=None, help="Whether to mirror its submodules too."
    ),
    click.option("--lfs/--no-lfs", default=None, help="Whether to mirror Git LFS content."),
    click.option(
        "--lfs-url", metavar="URL", help="A Git LFS server other than the upstream's own."
    ),
    click.option("--pulls/--no-pulls", default=None, help="Whether to mirror pull requests."),
    click.option("--releases/--no-releases", default=None, help="Whether to mirror releases."),
    click.option(
        "--assets",
        metavar="PATTERN",
        multiple=True,
        help="Fetch these release assets before anyone asks, such as '*.tar.gz' or 'v2.*/*'.",
    ),
    click.option("--no-assets", is_flag=True, help="Fetch each asset only when first asked for."),
    click.option(
        "--api",
        metavar="KIND",
        help="For releases and comments: github, gitlab, none, or auto. An owner may be on gitea. "
        "[default: auto]",
    ),
    click.option(
        "--api-url",
        metavar="URL",
        help="A self-hosted API, such as https://HOST/api/v4 or https://HOST/api/v3/repos/OWNER/REPO.",
    ),
    click.option(
        "--api-token-env", metavar="NAME", help="A variable with a token for the API alone."
    ),
    click.option("--api-token-file", type=_FILE, help="A file with a token for the API alone."),
)


def mirror_options(command: Command) -> Command:
    """Adds the options, and hands them to the command as one `choices` argument."""

    @functools.wraps(command)
    def with_choices(**given: Any) -> None:
        aliases, dropped = given.pop("alias"), given.pop("no_alias")
        clean_api = clean_owner_api if given.get("owner") else clean_api_kind
        choices = Choices(
            aliases=tuple(clean_name(name) for name in aliases if name),
            dropped_aliases=(*dropped, "") if "" in aliases else dropped,
            description=given.pop("description"),
            interval=_interval(given.pop("interval")),
            branches=_patterns(given.pop("branches")),
            tags=_patterns(given.pop("tags")),
            freeze_tags=given.pop("freeze_tags"),
            credential=_credential(given, "", ("token_env", "token_file", "ssh_key", "credential")),
            private=given.pop("private"),
            submodules=given.pop("submodules"),
            lfs=given.pop("lfs"),
            lfs_url=_parsed(clean_lfs_url, given.pop("lfs_url"), "--lfs-url"),
            pulls=given.pop("pulls"),
            releases=given.pop("releases"),
            assets=_assets(given.pop("assets"), given.pop("no_assets")),
            api=_parsed(clean_api, given.pop("api"), "--api"),
            api_url=_parsed(clean_api_url, given.pop("api_url"), "--api-url"),
            api_credential=_credential(given, "api_", ("token_env", "token_file")),
        )
        command(choices=choices, **given)

    decorated: Command = with_choices
    for option in reversed(_MIRROR_OPTIONS):  # as if they were stacked above it
        decorated = option(decorated)
    return decorated


def _interval(typed: str | None) -> int | None:
    if typed is None:
        return None
    return 0 if typed in ("", "default") else parse_value(values.duration, typed, "--interval")


def _patterns(typed: tuple[str, ...]) -> tuple[str, ...] | None:
    return values.patterns(typed) if typed else None


def _assets(typed: tuple[str, ...], is_refused: bool) -> tuple[str, ...] | None:
    if typed and is_refused:
        raise click.UsageError("give only one of --assets, --no-assets")
    return () if is_refused else _patterns(typed)


def _parsed(parse: Callable[[object], str], typed: str | None, flag: str) -> str | None:
    return None if typed is None else parse_value(parse, typed, flag)


def _credential(given: dict[str, Any], prefix: str, kinds: tuple[str, ...]) -> str | None:
    """Takes these options out of `given`. None if none was given, and "" to remove the login."""
    sources = {kind: given.pop(prefix + kind) for kind in kinds}
    chosen = [(kind, value) for kind, value in sources.items() if value is not None]
    if len(chosen) > 1:
        flags = ", ".join(f"--{prefix}{kind}".replace("_", "-") for kind in kinds)
        raise click.UsageError(f"give only one of {flags}")
    if not chosen:
        return None
    kind, value = chosen[0]
    if isinstance(value, Path):
        return reference(kind, str(value.absolute()))
    return reference("name" if kind == "credential" else kind, value) if value else ""
