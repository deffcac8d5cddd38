"""`forge export` and `forge import`."""

from pathlib import Path

import click

from forge.backup.exports.create import create_export
from forge.backup.exports.manifest import read_earlier
from forge.base.text import file_size
from forge.cli.common import current_settings, data_folder, require_data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.terminal import Terminal, counted, describe_size, tell_unpinned


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--since",
    metavar="EARLIER",
    type=click.Path(path_type=Path),
    help="Only what is new since that export: its folder, or just its manifest.json.",
)
@click.option(
    "--archives",
    is_flag=True,
    help="Also every archive that has been served, for a site whose git or gzip differs.",
)
@data_dir_option
def export(target: Path, names: tuple[str, ...], since: Path | None, archives: bool) -> None:
    """Write mirrors into the new folder TARGET, to be carried to another site.

    With no NAME it takes all public mirrors. It holds no credential and no token. The exit status
    is 1 if a mirror could not be exported.
    """
    folder, terminal = current_settings().data_dir, Terminal(verbose=True)
    require_data_folder(folder, "export")
    earlier = read_earlier(since) if since else None
    with data_folder() as store:
        result = create_export(
            store,
            target.absolute(),
            names,
            earlier,
            terminal.steps_of("export"),
            with_archives=archives,
        )
    for warning in result.warnings:
        terminal.error(f"warning: {warning}")
    for failure in result.failures:
        terminal.error(failure)
    news = f", of which {result.changed:,} changed" if earlier else ""
    size = file_size(result.size)
    terminal.news(f"Exported {counted(result.mirrors, 'mirror')}{news} ({size}) to {target}")
    raise SystemExit(1 if result.failures else 0)


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@data_dir_option
def import_(source: Path) -> None:
    """Take in the mirrors of the export SOURCE, while the site runs.

    Each mirror comes whole or not at all, and an import may be repeated. The exit status is 1 if
    any was refused.
    """
    # Imported late, since an export with little news should be quick.
    from forge.backup.exports.doubts import doubts
    from forge.backup.exports.importing import import_export
    from forge.backup.exports.source import Source
    from forge.cli.running import finish_submodules, scheduling

    opened, terminal = Source(source.absolute()), Terminal(verbose=True)
    changed, to_build, failed = [], {}, 0
    with data_folder() as store:
        for name, outcome in import_export(store, opened, terminal.steps_of("import")):
            if isinstance(outcome, Exception):
                failed += 1
                terminal.error(f"cannot import {name}: {outcome}")
                continue
            mirror = outcome.mirror
            if outcome.has_changed:
                changed.append(mirror)
                to_build[mirror.id] = outcome.to_build
                terminal.news(f"Imported {mirror.name}: {describe_size(mirror)}")
            _tell_destroyed(outcome.destroyed, terminal)
            tell_unpinned(outcome.unpinned)
            for warning in outcome.warnings:
                terminal.error(f"{mirror.name}: warning: {warning}")
        for mirror, doubt in doubts(store, opened.manifest, to_build):
            terminal.error(f"{mirror.name}: warning: {doubt}")
        with scheduling(store, terminal.error) as scheduler:
            finish_submodules(scheduler, changed, terminal)
    same = len(opened.manifest.mirrors) - len(changed) - failed
    refused = f", {failed:,} refused" if failed else ""
    terminal.news(f"{counted(len(changed), 'mirror')} imported, {same:,} up to date{refused}.")
    raise SystemExit(1 if failed else 0)


def _tell_destroyed(destroyed: set[str], terminal: Terminal) -> None:
    if destroyed:
        more = f" and {len(destroyed) - 1:,} more" if len(destroyed) > 1 else ""
        terminal.news(f"Forgot {min(destroyed)}{more}, as the other site has.")
