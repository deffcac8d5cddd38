"""Says which recorded archives this site may not build with the exporting site's bytes."""

from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext

from forge.archives.formats import Format, split_format
from forge.archives.service import Archives
from forge.archives.spec import Archive, Recipe, Shape
from forge.archives.whole.files import require_lfs_content
from forge.backup.exports.archives import archive_of
from forge.backup.exports.manifest import Manifest
from forge.base.errors import ForgeError
from forge.base.text import printable
from forge.db import lookup
from forge.records.exports import Row
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.folder import Store

_CURE = "export it with --archives"


def doubts(
    store: Store, manifest: Manifest, records: Mapping[int, list[Row]]
) -> Iterator[tuple[Mirror, str]]:
    """`records` are by mirror. Ask after all are imported, since an archive may need several."""
    if not any(records.values()):
        return
    with closing(Archives(store, lambda _archive: nullcontext())) as archives:
        ours = {recipe: mismatch.sha256 for recipe, mismatch in archives.mismatches.items()}
        differing = {each for each in Recipe if ours.get(each) != manifest.other_recipes.get(each)}
        for mirror_id, rows in records.items():
            with store.db.reading() as connection:
                mirror = lookup.by_id(connection, mirror_id, SEES_ALL)
            for row in rows:
                if mirror and (cause := _cause(store, archives, differing, mirror, row)):
                    name = printable(row["file_name"])
                    yield mirror, f"{name} with SHA-256 {row['sha256']} {cause}"


def _cause(
    store: Store, archives: Archives, differing: set[Recipe], mirror: Mirror, row: Row
) -> str | None:
    candidates = _candidates(mirror, row)
    if any(each.recipe in differing for each in candidates):
        return f"cannot be made here, since git or a compressor differs; {_CURE}"
    try:
        order = archives.order(mirror, candidates[0], SEES_ALL)
        if order.parts:
            require_lfs_content(store, order.parts)
        if archives.substitutes(order):
            return f"may get other bytes here, since it uses export-subst; {_CURE}"
    except ForgeError as error:
        return f"cannot be made here: {error}"
    return None


def _candidates(mirror: Mirror, row: Row) -> list[Archive]:
    """No record tells an archive's folder, so the whole commit stands in for it, in each shape."""
    if archive := archive_of(mirror, row):
        return [archive]
    named = split_format(row["file_name"]) or ("", Format.TAR)
    return [
        Archive(mirror.id, row["commit_id"], *named, shape, "commit", is_fast=False)
        for shape in Shape
    ]
