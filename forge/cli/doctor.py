"""`forge doctor`."""

import shutil
from contextlib import suppress
from functools import partial

import click

from forge.archives import kept, selftest
from forge.archives.spec import Recipe
from forge.base.errors import NotFoundError, SyncError
from forge.base.text import printable
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import Terminal
from forge.git.command import require_git
from forge.mirror import belongings, health, registry
from forge.mirror.checks import Depth
from forge.mirror.disk_room import LEAST_FREE_BYTES
from forge.mirror.lfs.mending import mend_objects
from forge.mirror.rebuild import rebuild_index
from forge.mirror.sync import sync_locked
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_MOST_ORPHANS_NAMED = 20


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--quick", is_flag=True, help="Check sizes, tips and refs, but read no file whole.")
@click.option(
    "--repair", is_flag=True, help="Mend repositories and Git LFS objects from their upstreams."
)
@click.option(
    "--rebuild-index",
    "rebuild",
    is_flag=True,
    help="First rebuild the index from the repositories.",
)
@click.option(
    "--accept-checksums", is_flag=True, help="Stop reporting checksums that have changed."
)
@data_dir_option
def doctor(
    names: tuple[str, ...], quick: bool, repair: bool, rebuild: bool, accept_checksums: bool
) -> None:
    """Check this host's archive recipes, the database, and the named mirrors or all.

    It checks every stored file against its checksum, that no object is missing, and that the
    database describes each repository. The exit status is 1 if anything is wrong.
    """
    depth = Depth.QUICK if quick else Depth.FULL
    with data_folder() as store:
        click.echo(f"git {require_git()}, data in {store.settings.data_dir}")
        healthy = _check_recipes()
        if shutil.disk_usage(store.settings.data_dir).free < LEAST_FREE_BYTES:
            healthy = _report("data folder", ["the disk is full, so no sync can fetch anything"])
        if damage := store.db.find_damage(thorough=not quick):
            _report("database", [damage])
            raise SystemExit(1)  # every other check would rest on it
        _report("database", [], "no damage found")
        if not names:
            healthy &= _check_orphans(store)
        for name in names or [mirror.name for mirror in registry.all_mirrors(store)]:
            try:
                with registry.holding(store, name) as mirror:
                    if accept_checksums:
                        kept.accept_changes(store, mirror.id)
                    healthy &= _check_mirror(store, mirror, depth, repair=repair, rebuild=rebuild)
            except NotFoundError:
                if names:  # else it was removed while the others were being checked
                    raise
    raise SystemExit(0 if healthy else 1)


def _check_recipes() -> bool:
    mismatches, has_old_describe = selftest.examine_host()
    for recipe in Recipe:
        if recipe is not Recipe.FAST:
            mismatch = mismatches.get(recipe)
            problems = [f"valid, but cannot match upstream; {mismatch.advice}"] if mismatch else []
            _report(f"archives ({recipe})", problems, "the same bytes as upstream's")
    problems = [selftest.OLD_DESCRIBE] if has_old_describe else []
    _report("archives (export-subst)", problems, "expanded as upstream expands it")
    return not (mismatches or has_old_describe)


def _check_orphans(store: Store) -> bool:
    orphans = belongings.orphans(store)
    cure = "if the database was lost or replaced, restore a backup; otherwise delete it"
    for path in orphans[:_MOST_ORPHANS_NAMED]:
        _report(store.shown(path), [f"it belongs to no mirror; {cure}"])
    if rest := orphans[_MOST_ORPHANS_NAMED:]:
        _report("data folder", [f"{len(rest):,} more files belong to no mirror"])
    return not orphans


def _check_mirror(
    store: Store, mirror: Mirror, depth: Depth, *, repair: bool, rebuild: bool
) -> bool:
    report = partial(Terminal().progress, mirror.name)
    if repair and health.needs_repair(store, mirror, depth):
        with suppress(SyncError):  # it is on record, and is printed among the warnings
            sync_locked(store, mirror, report, with_repair=True)
    if repair and mirror.options.lfs:
        failure = mend_objects(store, mirror, report, with_hashes=depth > Depth.QUICK)
        if failure:
            _warn(mirror, f"Git LFS: {failure}")
    if rebuild:
        for tip in sorted(rebuild_index(store, registry.find_mirror(store, mirror.name))):
            _warn(mirror, f"gave up the kept tip {tip}, which lacks objects")
    mirror = registry.find_mirror(store, mirror.name)
    for warning in health.warnings(store, mirror):
        _warn(mirror, warning)
    problems = health.problems(store, mirror, depth)
    return _report(mirror.name, problems, "the repository and its index agree")


def _warn(mirror: Mirror, text: str) -> None:
    click.echo(printable(f"warn  {mirror.name}: {text}"))


def _report(subject: str, problems: list[str], good_news: str = "") -> bool:
    for problem in problems:
        click.echo(printable(f"FAIL  {subject}: {problem}"))
    if not problems:
        click.echo(printable(f"ok    {subject}: {good_news}"))
    return not problems
