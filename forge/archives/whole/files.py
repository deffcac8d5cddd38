"""The files of an archive's parts, as the encoders read them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from forge.archives.whole.parts import Part
from forge.base.content import Content
from forge.base.errors import DamagedFileError, IncompleteError
from forge.base.text import from_bytes
from forge.git.archive import Source
from forge.records.lfs import Pointer
from forge.store import lfs
from forge.store.folder import Store


@dataclass(frozen=True)
class PartFiles:
    """One part's files, named as in a tar without a top folder: a submodule ends in a slash."""

    store: Store
    part: Part
    source: Source

    def submodule(self, name: bytes) -> "PartFiles | None":
        if not (name.endswith(b"/") and self.part.submodules):
            return None
        path = from_bytes(name[:-1])
        return self._inside(path) if path in self.part.submodules else None

    def _inside(self, path: str) -> "PartFiles":
        inner = self.part.submodules[path]
        source = replace(
            self.source,
            repository=self.store.repository(inner.mirror.id),
            commit_id=inner.commit_id,
            stem=f"{self.source.stem}/{path}",
            path="",
            survey=inner.survey,
        )
        return PartFiles(self.store, inner, source)

    def with_inner(self) -> Iterator["PartFiles"]:
        yield self
        for path in self.part.submodules:
            yield from self._inside(path).with_inner()

    def lfs_content(self, name: bytes) -> Content | None:
        pointer = self.part.lfs_files.get(from_bytes(name)) if self.part.lfs_files else None
        return self._open(pointer) if pointer else None

    def lfs_paths(self) -> dict[str, Path]:
        """Where each file's content lies, checked against its id."""
        for pointer in set(self.part.lfs_files.values()):
            self._open(pointer).close()
        return {path: self.store.files.path(each.oid) for path, each in self.part.lfs_files.items()}

    def _open(self, pointer: Pointer) -> Content:
        if not (content := self.store.files.open(pointer.oid)):
            raise DamagedFileError(self.store.files.path(pointer.oid))
        return content


def require_lfs_content(store: Store, top: Part) -> None:
    for part in top.with_inner():
        if part.lfs_files:
            with store.db.reading() as connection:
                held = lfs.held_among(connection, part.mirror.id, part.lfs_files.values())
            for path, pointer in part.lfs_files.items():
                if pointer not in held:
                    raise IncompleteError("no object", part.folder + path, pointer.oid)
