"""`forge list`."""

import json
import time
from datetime import UTC, datetime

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
    print_table,
)
from forge.db import aliases, kept_files
from forge.db.aliases import Alias
from forge.db.owners import repositories as owner_repositories
from forge.jobs.releases import releases_state
from forge.jobs.syncs import pulls_state
from forge.mirror import declared, registry, true_name
from forge.records.lfs import LfsState
from forge.records.mirrors import Mirror
from forge.records.pulls import PullsState, State
from forge.records.releases import ReleasesState
from forge.store import lfs
from forge.store.folder import Store
from forge.upstreams.api import find_api

_HEADINGS = ("NAME", "STATE", "BRANCHES", "TAGS", "SIZE", "SUCCESS", "ATTEMPT", "NEXT", "UPSTREAM")


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print every field, for programs.")
@data_dir_option
def list_mirrors(as_json: bool) -> None:
    """Show the mirrors and how fresh they are."""
    with data_folder() as store:
        is_valid = _apply_declarations(store, Terminal())
        mirrors, interval = registry.all_mirrors(store), store.settings.sync_interval
        pulls = {each.id: pulls_state(store, each) for each in mirrors if each.options.pulls}
        releases = {m.id: releases_state(store, m) for m in mirrors if m.options.releases}
        with store.db.reading() as connection:
            owners = owner_repositories.by_mirror(connection)
            other_names = aliases.by_mirror(connection)
            kept = kept_files.bytes_by_mirror(connection)
            objects = {m.id: lfs.state_of(connection, m.id) for m in mirrors if m.options.lfs}
        parts = submodules.Listing(store, mirrors)
    if as_json:
        described = [
            _fields(m, other_names.get(m.id, []), interval, pulls.get(m.id), releases.get(m.id))
            | {"lfs_objects": _lfs_fields(objects.get(m.id))}
            | {"repository_bytes": m.repository_bytes, "kept_bytes": kept.get(m.id, 0)}
            | _owner_fields(*owners.get(m.id, (None, None)))
            | parts.fields(m)
            for m in mirrors
        ]
        click.echo(json.dumps(described, indent=2))
    elif mirrors:
        notes = {
            n: _notes(m, pulls.get(m.id), releases.get(m.id))
            + _lfs_notes(objects.get(m.id))
            + _owner_notes(*owners.get(m.id, (None, None)))
            + parts.notes(m)
            for n, m in enumerate(mirrors, 1)
        }
        rows = (_row(mirror, interval, kept.get(mirror.id, 0)) for mirror in mirrors)
        print_table([_HEADINGS, *rows], notes)
    else:
        click.echo("No mirrors yet. Add one with `forge add UPSTREAM`.")
    raise SystemExit(0 if is_valid else 1)


def _notes(mirror: Mirror, pulls: PullsState | None, releases: ReleasesState | None) -> list[str]:
    notes = [f"error: {mirror.last_error}"] if mirror.last_error else []
    notes += [f"warning: {text}" for text in (mirror.warning, true_name.warning(mirror)) if text]
    if pulls:
        notes += [f"pull requests: {e}" for e in (pulls.heads_error, pulls.import_error) if e]
        notes += [describe_pulls(pulls)] if pulls.paused_until else []
    if releases:
        notes += [f"releases: {e}" for e in (releases.import_error, releases.asset_error) if e]
        notes += [describe_releases(releases)] if releases.paused_until else []
    return notes


def _owner_notes(url: str | None, vanished_at: int | None) -> list[str]:
    return [f"vanished from {url} {describe_time(vanished_at)}"] if vanished_at else []


def _owner_fields(url: str | None, vanished_at: int | None) -> dict[str, object]:
    return {"owner": url, "vanished_at": _iso(vanished_at)}


def _lfs_notes(state: LfsState | None) -> list[str]:
    if not state:
        return []
    notes = [describe_lfs(state)] if state.waiting or state.failing else []
    return notes + [f"Git LFS: {error}" for error in (state.index_error, state.error) if error]


def _lfs_fields(state: LfsState | None) -> dict[str, object] | None:
    return state and {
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
        "imported_at": _iso(releases.imported_at),
        "paused_until": _iso(releases.paused_until),
        "last_error": releases.import_error,
    }


def _pull_fields(mirror: Mirror, pulls: PullsState) -> dict[str, object]:
    api = find_api(mirror.options, mirror.archive_name)
    return {
        **{state.value: pulls.counts.get(state, 0) for state in State},
        "api": api and api.kind,
        "api_url": api and api.url,
        "unread": pulls.unread if api else None,
        "imported_at": _iso(pulls.imported_at),
        "paused_until": _iso(pulls.paused_until),
        "last_error": pulls.heads_error or pulls.import_error,
    }


def _state(mirror: Mirror, default_interval: int) -> str:
    if mirror.last_error:
        return "failing"
    if mirror.is_overdue(int(time.time()), default_interval):
        return "overdue"
    return "ok" if mirror.last_success_at else "new"


def _row(mirror: Mirror, default_interval: int, kept_bytes: int) -> tuple[str, ...]:
    return (
        mirror.name,
        _state(mirror, default_interval)
        + ", private" * mirror.options.private
        + ", on demand" * mirror.is_on_demand
        + f", imported {describe_time(mirror.imported_at)}" * mirror.is_imported,
        f"{mirror.branch_count:,}",
        f"{mirror.tag_count:,}",
        "-" if mirror.repository_bytes is None else file_size(mirror.repository_bytes + kept_bytes),
        describe_time(mirror.last_success_at),
        describe_time(mirror.last_attempt_at),
        describe_time(None if mirror.is_imported else max(mirror.next_sync_at, int(time.time()))),
        mirror.options.upstream.readable,
    )


def _iso(seconds: int | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def _fields(
    mirror: Mirror,
    other_names: list[Alias],
    default_interval: int,
    pulls: PullsState | None,
    releases: ReleasesState | None,
) -> dict[str, object]:
    options = mirror.options
    return {
        "id": mirror.id,
        "name": mirror.name,
        "aliases": [alias.name for alias in other_names],
        "archive_name": mirror.archive_name,
        "true_name": mirror.true_name,
        "upstream": printable(options.upstream.url),
        "description": options.description,
        "upstream_description": mirror.upstream_description,
        "private": options.private,
        "on_demand": mirror.is_on_demand,
        "last_demand_at": _iso(mirror.last_demand_at),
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
        "last_attempt_at": _iso(mirror.last_attempt_at),
        "last_success_at": _iso(mirror.last_success_at),
        "next_sync_at": None if mirror.is_imported else _iso(mirror.next_sync_at),
        "imported_at": _iso(mirror.imported_at),
        "failures": mirror.failure_count,
        "last_error": mirror.last_error,
        "warning": mirror.warning,
        "pulls": pulls and _pull_fields(mirror, pulls),
        "releases": releases and _release_fields(mirror, releases),
    }


def _apply_declarations(store: Store, terminal: Terminal) -> bool:
    """Reports a mistake in a mirror's entry, which must not stop work on the existing mirrors."""
    try:
        declared.apply_declarations(store)
    except InvalidInputError as error:
        terminal.error(str(error))
        return False
    return True
