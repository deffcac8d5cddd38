"""Everything that shapes an archive's bytes."""

import hashlib
import time
from dataclasses import dataclass, field
from enum import Enum, StrEnum

from forge.archives.formats import Format
from forge.base.text import to_bytes
from forge.records.checksums import Checksum
from forge.store.revisions import RefKind, Revision


class Shape(Enum):
    """The host whose addresses and names an archive follows."""

    GITLAB = "GitLab"
    GITHUB = "GitHub"


class Recipe(StrEnum):
    """The values are part of the keys under which checksums and kept archives are stored."""

    TAR = "tar"
    TAR_GZ = "tar.gz"
    TAR_BZ2 = "tar.bz2"
    ZIP_GITLAB = "zip, GitLab"
    ZIP_GITHUB = "zip, GitHub"
    FAST = "fast"


@dataclass(frozen=True)
class Archive:
    mirror_id: int
    commit_id: str
    stem: str
    format: Format
    shape: Shape
    kind: RefKind
    is_fast: bool  # compressed on all cores, in place of as the upstream does it
    path: str = ""
    id_digits: int | None = None  # set only when `forge pin` tries lengths for export-subst
    # As asked for. In an `Order`, each is true only if it changes the files.
    with_submodules: bool = False
    with_lfs: bool = False  # the content of Git LFS files, in place of their pointers
    ref: str = field(default="", compare=False)  # the name that was asked for; it shapes no byte

    @property
    def revision(self) -> Revision:
        return Revision(self.ref, self.kind, self.commit_id)

    @property
    def recipe(self) -> Recipe:
        if self.is_fast:
            return Recipe.FAST
        if self.format is Format.ZIP:
            return Recipe.ZIP_GITHUB if self.shape is Shape.GITHUB else Recipe.ZIP_GITLAB
        return Recipe(self.format)

    @property
    def key(self) -> str:
        parts = [self.commit_id, self.stem, self.format, self.recipe, self.path]
        if self.id_digits:
            parts.append(str(self.id_digits))
        if self.with_submodules:
            parts.append("submodules")
        if self.with_lfs:
            parts.append("lfs")
        return hashlib.sha256(to_bytes("\0".join(parts))).hexdigest()[:32]

    @property
    def file_name(self) -> str:
        return f"{self.stem}.{self.format}"

    def new_checksum(self, sha256: str, size: int) -> Checksum:
        """The record of a build that has just given these bytes."""
        return Checksum(
            key=self.key,
            commit_id=self.commit_id,
            file_name=self.file_name,
            first_sha256=sha256,
            first_built_at=int(time.time()),
            sha256=sha256,
            size=size,
        )
