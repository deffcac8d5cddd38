"""Writes an export: chooses the mirrors, and goes through them in turn."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from forge import __version__
from forge.backup import files
from forge.backup.drafts import draft_of, refuse_bad_target
from forge.backup.exports import manifest as manifests
from forge.backup.exports.archives import CarriedArchives
from forge.backup.exports.manifest import FORMAT, MANIFEST, Entry, Label, Manifest
from forge.backup.exports.packing import Packer, source_id
from forge.backup.exports.target import Target
from forge.base.errors import ForgeError, NotFoundError
from forge.base.text import printable
from forge.db.engine import StorageError
from forge.db.submodules import queries as submodules
from forge.mirror import registry
from forge.records.mirrors import Mirror
from forge.store.folder import Store


class Exported(NamedTuple):
    mirrors: int
    changed: int
    size: int
    warnings: list[str]
    failures: list[str]  # of mirrors that are left out, or are as in the earlier export


def create_export(
    store: Store,
    target: Path,
    names: Iterable[str],
    earlier: Manifest | None,
    report: Callable[[str], None],
    *,
    with_archives: bool,
) -> Exported:
    refuse_bad_target(store.settings.data_dir, target, "export")
    started = _start_time(store, earlier)
    before = {entry.id: entry for entry in earlier.mirrors} if earlier else {}
    warnings: list[str] = []
    chosen = _choose(store, names, before, warnings.append)
    if before and before.keys().isdisjoint(map(source_id, chosen)):
        warnings.append("the earlier export has none of these mirrors, so each goes whole")
    archives = CarriedArchives(store, chosen, warnings.append, may_build=with_archives)
    with (
        files.explaining(f"cannot export to {target}"),
        draft_of(target, "export") as draft,
        closing(archives),
    ):
        folder = Target(draft)
        entries, failures = _pack_each(Packer(store, folder, archives), chosen, before, report)
        manifest = Manifest(
            forge_export=FORMAT,
            written_by=__version__,
            export=Label(printable(target.name), started),
            since=earlier.export if earlier else None,
            other_recipes=archives.other_recipes(),
            mirrors=entries,
        )
        with folder.writing(MANIFEST) as file:
            file.write(manifests.encode(manifest))
        size = folder.seal(is_private=any(mirror.options.private for mirror in chosen))
    with suppress(OSError):  # a full data disk must not fail an export that is whole
        _latest_mark(store).write_text(str(started))
    changed = sum(entry.items_path in folder.sums for entry in entries)
    return Exported(len(entries), changed, size, warnings, failures)


def _start_time(store: Store, earlier: Manifest | None) -> int:
    """An import orders exports by it, so it rises even if the clock has been set back."""
    latest = max(_latest_start(store) or 0, earlier.export.started_at_ms if earlier else 0)
    return max(time.time_ns() // 10**6, latest + 1)


def _latest_mark(store: Store) -> Path:
    """No backup has this file, so a site that was restored from one may import the export."""
    return store.settings.data_dir / "locks" / "latest-export"


def _latest_start(store: Store) -> int | None:
    try:
        return int(_latest_mark(store).read_bytes())
    except (FileNotFoundError, ValueError):  # a full disk may have left it empty
        return None


def is_latest_export_of(store: Store, manifest: Manifest) -> bool:
    return _latest_start(store) == manifest.export.started_at_ms


def _choose(
    store: Store, names: Iterable[str], before: dict[str, Entry], warn: Callable[[str], None]
) -> list[Mirror]:
    """With their submodules. A private mirror goes only if it is named."""
    found = [registry.find_mirror(store, name) for name in names]
    chosen = {mirror.id: mirror for mirror in found or _public_mirrors(store, before, warn)}
    with store.db.reading() as connection:
        for parent in [each for each in chosen.values() if each.options.submodules]:
            for holder in submodules.holders_of(connection, parent.id):
                if not holder.options.private:
                    chosen.setdefault(holder.id, holder)
                elif holder.id not in chosen:
                    warn(f"{parent.name} needs {holder.name}, which is private; name it too")
    for mirror in chosen.values():
        if mirror.last_success_at is None:
            warn(f"{mirror.name} has never been synced, and is left out")
    return [each for each in chosen.values() if each.last_success_at is not None]


def _public_mirrors(
    store: Store, before: dict[str, Entry], warn: Callable[[str], None]
) -> Iterator[Mirror]:
    for mirror in registry.all_mirrors(store):
        if not mirror.options.private:
            yield mirror
        elif source_id(mirror) in before:
            warn(f"{mirror.name} was in the earlier export, but is private; name it to export it")


def _pack_each(
    packer: Packer, chosen: list[Mirror], before: dict[str, Entry], report: Callable[[str], None]
) -> tuple[list[Entry], list[str]]:
    """One damaged mirror does not keep the others from crossing."""
    entries, failures = [], []
    for number, mirror in enumerate(chosen, start=1):
        report(f"Exporting {mirror.name} ({number:,} of {len(chosen):,})")
        earlier = before.get(source_id(mirror))
        try:
            entries.append(packer.pack(mirror, earlier))
        except StorageError:
            raise
        except ForgeError as error:
            if isinstance(error, NotFoundError) and error.kind == "mirror":  # removed meanwhile
                continue
            failures.append(f"cannot export {mirror.name}: {error}")
            if earlier:
                entries.append(earlier)
    return entries, failures
