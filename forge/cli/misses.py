"""`forge misses`."""

import json
import re
from collections.abc import Iterator

import click

from forge.base.text import fold
from forge.cli.common import data_folder_without_settings
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import counted, describe_time, iso_time, print_table
from forge.db import misses as record
from forge.records.hosts import Host, split_host
from forge.records.misses import Miss, MissedRepository, Reason
from forge.upstreams.strangers import ForbiddenAddressError, WebAddress, parse_web_address

_HEADINGS = ("REQUESTS", "REASON", "FIRST", "LAST", "REPOSITORY")
_CURED_BY_ADDING = (Reason.NO_MIRROR, Reason.OVER_RATE, Reason.TOO_LARGE, Reason.OVER_DISK)
# Not an IP address in any spelling, and not this machine.
_HOST_NAME = re.compile(r"([a-z0-9][a-z0-9-]*\.)+(?!localhost$)[a-z][a-z0-9-]*")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print every address, for programs.")
@click.option("--to-add", is_flag=True, help="Print the missing repositories for `add --from`.")
@click.option("--host", metavar="HOST", help="With --to-add: the host of addresses that name none.")
@click.option("--clear", is_flag=True, help="Empty the record.")
@data_dir_option
def misses(as_json: bool, to_add: bool, host: str | None, clear: bool) -> None:
    """Show what clients asked for and did not get.

    \b
      forge misses --to-add --host github.com > missing.txt
      forge add --from missing.txt    # read it first: any client can put a line there
    """
    if [as_json, to_add, clear].count(True) > 1 or (host is not None and not to_add):
        raise click.UsageError("give only one of --json, --to-add [--host HOST] and --clear")
    default = None if host is None else _parse_host(host)
    with data_folder_without_settings() as store:
        if clear:
            with store.db.writing() as connection:
                record.clear(connection)
            store.db.empty_write_ahead_log()
            return
        with store.db.reading() as connection:
            every = record.top(connection) if as_json else []
            groups = [] if as_json else record.top_repositories(connection)
    if as_json:
        click.echo(json.dumps([_fields(miss) for miss in every], indent=2))
    elif to_add:
        for line in _lines_to_add(groups, default):
            click.echo(line)
    elif groups:
        _print_groups(groups)
    else:
        click.echo("Nothing has been missed. A server records its misses once a minute.")


def _parse_host(typed: str) -> WebAddress:
    try:
        address = parse_web_address(typed if "://" in typed else f"https://{typed}")
    except ForbiddenAddressError as error:
        raise click.BadParameter(str(error), param_hint="--host") from None
    if address.path != "/" or address.query:
        raise click.BadParameter("give a host without a path", param_hint="--host")
    return address


def _fields(miss: Miss) -> dict[str, object]:
    return {
        "address": miss.address,
        "reason": miss.reason,
        "repository": miss.repository,
        "requests": miss.requests,
        "first_at": iso_time(miss.first_at),
        "last_at": iso_time(miss.last_at),
    }


def _print_groups(groups: list[MissedRepository]) -> None:
    rows: list[tuple[str, ...]] = [_HEADINGS]
    notes = {}
    for group in groups:
        more = counted(group.addresses - 1, "other address", "other addresses")
        notes[len(rows)] = [group.example + (f" and {more}" if group.addresses > 1 else "")]
        times = describe_time(group.first_at), describe_time(group.last_at)
        rows.append(
            (f"{group.requests:,}", group.reason.replace("_", " "), *times, group.repository)
        )
    print_table(rows, notes)


def _lines_to_add(groups: list[MissedRepository], default: WebAddress | None) -> Iterator[str]:
    seen = set()
    for group in groups:
        if group.reason in _CURED_BY_ADDING:
            line = _line_to_add(group.repository, default)
            if fold(line) not in seen:
                seen.add(fold(line))
                yield line


def _line_to_add(repository: str, default: WebAddress | None) -> str:
    """A web address or a comment, so never a folder, an option or a login."""
    host, path = split_host(repository)
    if path.startswith("-/"):
        return f"# {repository}: only its number on GitLab is known"
    if default and host in (None, Host.parse(default.host)):
        origin = default.origin
    elif not host:
        return f"# {repository}: its host is unknown; name it with --host"
    elif _HOST_NAME.fullmatch(host.name):
        origin = f"https://{host}"
    else:
        return f"# {repository}: its host may be a local one; to allow it, name it with --host"
    try:
        return parse_web_address(f"{origin}/{path}").url
    except ForbiddenAddressError as error:
        return f"# {repository}: {error}"
