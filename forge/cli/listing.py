"""`forge list`."""

import json
import time
from datetime import UTC, datetime

import click

from forge.cli.common import apply_declarations, data_dir_option, data_folder
from forge.cli.terminal import Terminal, describe_time, print_table
from forge.mirror import registry
from forge.records import Mirror
from forge.text import printable

_HEADINGS = ("NAME", "STATE", "BRANCHES", "TAGS", "SUCCESS", "ATTEMPT", "NEXT", "UPSTREAM")


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print every field, for programs.")
@data_dir_option
def list_mirrors(as_json: bool) -> None:
    """Show the mirrors and how fresh they are."""
    with data_folder() as store:
        is_valid = apply_declarations(store, Terminal())
        mirrors, interval = registry.all_mirrors(store), store.settings.sync_interval
    if as_json:
        click.echo(json.dumps([_fields(mirror, interval) for mirror in mirrors], indent=2))
    elif mirrors:
        errors = {n: f"error: {m.last_error}" for n, m in enumerate(mirrors, 1) if m.last_error}
        print_table([_HEADINGS, *(_row(mirror, interval) for mirror in mirrors)], errors)
    else:
        click.echo("No mirrors yet. Add one with `forge add UPSTREAM`.")
    raise SystemExit(0 if is_valid else 1)


def _state(mirror: Mirror, default_interval: int) -> str:
    if mirror.last_error:
        return "failing"
    if mirror.is_overdue(int(time.time()), default_interval):
        return "overdue"
    return "ok" if mirror.last_success_at else "new"


def _row(mirror: Mirror, default_interval: int) -> tuple[str, ...]:
    return (
        mirror.name,
        _state(mirror, default_interval) + (", private" if mirror.options.private else ""),
        f"{mirror.branch_count:,}",
        f"{mirror.tag_count:,}",
        describe_time(mirror.last_success_at),
        describe_time(mirror.last_attempt_at),
        describe_time(max(mirror.next_sync_at, int(time.time()))),
        mirror.options.upstream,
    )


def _iso(seconds: int | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def _fields(mirror: Mirror, default_interval: int) -> dict[str, object]:
    options = mirror.options
    return {
        "id": mirror.id,
        "name": mirror.name,
        "upstream": printable(options.upstream),
        "description": options.description,
        "private": options.private,
        "interval": mirror.interval(default_interval),
        "branch_filter": options.branches,
        "tag_filter": options.tags,
        "default_branch": mirror.default_branch and printable(mirror.default_branch),
        "branches": mirror.branch_count,
        "tags": mirror.tag_count,
        "state": _state(mirror, default_interval),
        "last_attempt_at": _iso(mirror.last_attempt_at),
        "last_success_at": _iso(mirror.last_success_at),
        "next_sync_at": _iso(mirror.next_sync_at),
        "failures": mirror.failure_count,
        "last_error": mirror.last_error,
    }
