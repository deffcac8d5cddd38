"""`forge list`."""

import json
import time
from dataclasses import dataclass

import click

from forge.base.errors import InvalidInputError
from forge.base.text import file_size, printable
from forge.cli import submodules
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import (
    Terminal,
    describe_lfs,
    describe_pulls,
    describe_releases,
    describe_time,
    iso_time,
    print_table,
)
from forge.db import aliases, kept_files
from forge.db.aliases import Alias
from forge.db.owners import repositories as owner_repositories
from forge.db.pulls import queries as pull_queries
from forge.db.releases import states as release_states
from forge.mirror import declared, registry, true_name
from forge.records.lfs import LfsState
from forge.records.mirrors import Mirror
from forge.records.pulls import PullsState, State
from forge.records.releases import ReleasesState
from forge.store import lfs
from forge.store.folder import Store
from forge.upstreams.api import find_api

_HEADINGS = ("NAME", "STATE", "BRANCHES", "TAGS", "SIZE", "SUCCESS", "ATTEMPT", "NEXT", "UPSTREAM")


@dataclass(frozen=True)
class _Entry:
    """All that is shown of one mirror, apart from its submodules."""

    mirror: Mirror
    aliases: list[Alias]
    kept_bytes: int
    owner_url: str | None
    vanished_at: int | None
    # Each of these is None if the mirror lacks that option.
    pulls: PullsState | None
    releases: ReleasesState | None
    lfs: LfsState | None


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print every field, for programs.")
@data_dir_option
def list_mirrors(as_json: bool) -> None:
    """Show the mirrors and how fresh they are."""
    with data_folder() as store:
        is_valid = _apply_declarations(store, Terminal())
        mirrors, interval = registry.all_mirrors(store), store.settings.sync_interval
        entries = _read_entries(store, mirrors)
        parts = submodules.Listing(store, mirrors)
    if as_json:
        described = [_fields(each, interval) | parts.fields(each.mirror) for each in entries]
        click.echo(json.dumps(described, indent=2))
    elif entries:
        notes = {
            number: _notes(each) + parts.notes(each.mirror)
            for number, each in enumerate(entries, start=1)
        }
        print_table([_HEADINGS, *(_row(each, interval) for each in entries)], notes)
    else:
        click.echo("No mirrors yet. Add one with `forge add UPSTREAM`.")
    raise SystemExit(0 if is_valid else 1)


def _read_entries(store: Store, mirrors: list[Mirror]) -> list[_Entry]:
    entries = []
    with store.db.reading() as connection:
        owners = owner_repositories.by_mirror(connection)
        other_names = aliases.by_mirror(connection)
        kept = kept_files.bytes_by_mirror(connection)
        for mirror in mirrors:
            options = mirror.options
            owner_url, vanished_at = owners.get(mirror.id, (None, None))
            entry = _Entry(
                mirror=mirror,
                aliases=other_names.get(mirror.id, []),
                kept_bytes=kept.get(mirror.id, 0),
                owner_url=owner_url,
                vanished_at=vanished_at,
                pulls=pull_queries.state_of(connection, mirror.id) if options.pulls else None,
                releases=release_states.state_of(connection, mirror.id)
                if options.releases
                else None,
                lfs=lfs.state_of(connection, mirror.id) if options.lfs else None,
            )
            entries.append(entry)
    return entries


def _notes(entry: _Entry) -> list[str]:
    mirror = entry.mirror
    notes = _labelled("error", mirror.last_error)
    notes += _labelled("warning", mirror.warning, true_name.warning(mirror))
    if pulls := entry.pulls:
        notes += _labelled("pull requests", pulls.heads_error, pulls.import_error)
        if pulls.paused_until:
            notes.append(describe_pulls(pulls))
    if releases := entry.releases:
        notes += _labelled("releases", releases.import_error, releases.asset_error)
        if releases.paused_until:
            notes.append(describe_releases(releases))
    if objects := entry.lfs:
        if objects.waiting or objects.failing:
            notes.append(describe_lfs(objects))
        notes += _labelled("Git LFS", objects.index_error, objects.error)
    if entry.vanished_at:
        notes.append(f"vanished from {entry.owner_url} {describe_time(entry.vanished_at)}")
    return notes


def _labelled(label: str, *texts: str | None) -> list[str]:
    return [f"{label}: {text}" for text in texts if text]


def _lfs_fields(state: LfsState) -> dict[str, object]:
    return {
        "held": state.held,
        "bytes": state.held_bytes,
        "waiting": state.waiting,
        "failing": state.failing,
        "last_error": state.index_error or state.error,
    }


def _release_fields(mirror: Mirror, releases: ReleasesState) -> dict[str, object]:
    return {
        "count": releases.count,
        "asset_filter": mirror.options.assets,
        "assets_held": releases.assets_held,
        "assets_waiting": releases.assets_waiting,
        "assets_failing": releases.assets_failing,
        "asset_error": releases.asset_error,
        "imported_at": iso_time(releases.imported_at),
        "paused_until": iso_time(releases.paused_until),
        "last_error": releases.import_error,
    }


def _pull_fields(mirror: Mirror, pulls: PullsState) -> dict[str, object]:
    api = find_api(mirror.options, mirror.archive_name)
    return {
        **{state.value: pulls.counts.get(state, 0) for state in State},
        "api": api and api.kind,
        "api_url": api and api.url,
        "unread": pulls.unread if api else None,
        "imported_at": iso_time(pulls.imported_at),
        "paused_until": iso_time(pulls.paused_until),
        "last_error": pulls.heads_error or pulls.import_error,
    }


def _state(mirror: Mirror, default_interval: int) -> str:
    if mirror.last_error:
        return "failing"
    if mirror.is_overdue(int(time.time()), default_interval):
        return "overdue"
    return "ok" if mirror.last_success_at else "new"


def _row(entry: _Entry, default_interval: int) -> tuple[str, ...]:
    mirror, kept_bytes = entry.mirror, entry.kept_bytes
    states = [_state(mirror, default_interval)]
    if mirror.options.private:
        states.append("private")
    if mirror.is_on_demand:
        states.append("on demand")
    if mirror.is_imported:
        states.append(f"imported {describe_time(mirror.imported_at)}")
    return (
        mirror.name,
        ", ".join(states),
        f"{mirror.branch_count:,}",
        f"{mirror.tag_count:,}",
        "-" if mirror.repository_bytes is None else file_size(mirror.repository_bytes + kept_bytes),
        describe_time(mirror.last_success_at),
        describe_time(mirror.last_attempt_at),
        describe_time(None if mirror.is_imported else max(mirror.next_sync_at, int(time.time()))),
        mirror.options.upstream.readable,
    )


def _fields(entry: _Entry, default_interval: int) -> dict[str, object]:
    mirror, options = entry.mirror, entry.mirror.options
    return {
        "id": mirror.id,
        "name": mirror.name,
        "aliases": [alias.name for alias in entry.aliases],
        "archive_name": mirror.archive_name,
        "true_name": mirror.true_name,
        "upstream": printable(options.upstream.url),
        "description": options.description,
        "upstream_description": mirror.upstream_description,
        "private": options.private,
        "on_demand": mirror.is_on_demand,
        "last_demand_at": iso_time(mirror.last_demand_at),
        "interval": mirror.interval(default_interval),
        "branch_filter": options.branches,
        "tag_filter": options.tags,
        "freeze_tags": options.freeze_tags,
        "submodules": options.submodules,
        "lfs": options.lfs,
        "lfs_url": options.lfs_url,
        "default_branch": mirror.default_branch and printable(mirror.default_branch),
        "branches": mirror.branch_count,
        "tags": mirror.tag_count,
        "state": _state(mirror, default_interval),
        "last_attempt_at": iso_time(mirror.last_attempt_at),
        "last_success_at": iso_time(mirror.last_success_at),
        "next_sync_at": None if mirror.is_imported else iso_time(mirror.next_sync_at),
        "imported_at": iso_time(mirror.imported_at),
        "failures": mirror.failure_count,
        "last_error": mirror.last_error,
        "warning": mirror.warning,
        "pulls": _pull_fields(mirror, entry.pulls) if entry.pulls else None,
        "releases": _release_fields(mirror, entry.releases) if entry.releases else None,
        "lfs_objects": _lfs_fields(entry.lfs) if entry.lfs else None,
        "repository_bytes": mirror.repository_bytes,
        "kept_bytes": entry.kept_bytes,
        "owner": entry.owner_url,
        "vanished_at": iso_time(entry.vanished_at),
    }


def _apply_declarations(store: Store, terminal: Terminal) -> bool:
    """Reports a mistake in a mirror's entry, which must not stop work on the existing mirrors."""
    try:
        declared.apply_declarations(store)
    except InvalidInputError as error:
        terminal.error(str(error))
        return False
    return True
