"""Says which recorded archives this site would build with other bytes than the exporting one."""

from collections.abc import Iterable
from functools import cached_property

from forge.archives import selftest
from forge.archives.formats import Format, split_format
from forge.archives.spec import Recipe
from forge.backup.exports.archives import archive_of
from forge.backup.exports.manifest import Manifest
from forge.base.errors import ForgeError
from forge.base.text import printable
from forge.git.repository import open_repository
from forge.git.survey import Surveyor
from forge.records.exports import Row
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_CURE = "export it with --archives"


class Doubts:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store = store
        self._theirs = manifest.other_recipes
        self._surveyor = Surveyor(store.settings.archive_max_size)

    @cached_property
    def _differing(self) -> set[Recipe]:
        """The recipes that give the two sites other bytes for one sample."""
        ours = {recipe: each.sha256 for recipe, each in selftest.examine_host().mismatches.items()}
        return {recipe for recipe in Recipe if ours.get(recipe) != self._theirs.get(recipe)}

    def about(self, mirror: Mirror, records: Iterable[Row]) -> list[str]:
        causes = ((row, self._cause(mirror, row)) for row in records)
        return [
            f"{printable(row['file_name'])} with SHA-256 {row['sha256']} {cause}"
            for row, cause in causes
            if cause
        ]

    def _cause(self, mirror: Mirror, row: Row) -> str | None:
        if self._differing & _possible_recipes(mirror, row):
            return f"cannot be made here, since git or a compressor differs; {_CURE}"
        try:
            with open_repository(self._store.repository(mirror.id)) as repository:
                substitutes = self._surveyor.survey(repository, row["commit_id"]).substitutes
        except ForgeError as error:
            return f"cannot be made here: {error}"
        return f"may get other bytes here, since it uses export-subst; {_CURE}" * substitutes


def _possible_recipes(mirror: Mirror, row: Row) -> set[Recipe]:
    if archive := archive_of(mirror, row):
        return {archive.recipe}
    _, archive_format = split_format(row["file_name"]) or ("", Format.TAR)  # a folder's archive
    if archive_format is Format.ZIP:
        return {Recipe.ZIP_GITHUB, Recipe.ZIP_GITLAB}
    return {Recipe(archive_format)}
