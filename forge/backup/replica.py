"""Keeps a copy of some files in step with originals that may be changing."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from forge.backup import files
from forge.base import disk
from forge.base.errors import ForgeError

_MOST_PASSES = 50
# Packs, loose objects, commit-graphs and kept files are named by a hash, and never edited.
_HASH = re.compile("[0-9a-f]{38}")


class _Version(NamedTuple):
    size: int
    inode: int = 0
    modified_ns: int = 0


def _is_immutable(path: Path) -> bool:
    return bool(_HASH.search(path.name))


def _version(path: Path, info: os.stat_result) -> _Version:
    if _is_immutable(path):  # its time says nothing: git touches a pack when it reuses an object
        return _Version(info.st_size)
    return _Version(info.st_size, info.st_ino, info.st_mtime_ns)


class Replica:
    def __init__(self, source: Path, target: Path) -> None:
        self._source = source
        self._target = target
        self._copied: dict[Path, _Version] = {}

    def copy_ahead(self, paths: Iterable[Path]) -> None:
        """Copies those that cannot change, which are nearly all of the bytes."""
        self._update(filter(_is_immutable, paths))

    def bytes_behind(self, paths: Iterable[Path]) -> int:
        found = _versions(paths).items()
        return sum(version.size for path, version in found if self._copied.get(path) != version)

    def catch_up(self, list_paths: Callable[[], Iterable[Path]]) -> None:
        """Until a pass finds nothing new: a `git gc` run by hand takes no lock of ours."""
        for _ in range(_MOST_PASSES):
            if not self._update(list_paths()):
                return
        raise ForgeError("another program keeps changing its files")

    def copied_from(self, folder: Path) -> list[Path]:
        return [path for path in self._copied if path.is_relative_to(folder)]

    def discard(self) -> None:
        self._update(())

    def _update(self, paths: Iterable[Path]) -> bool:
        """Tells whether there was anything to do."""
        listed = list(paths)
        found = _versions(listed)
        outdated = [path for path, version in self._copied.items() if found.get(path) != version]
        for path in outdated:
            self._copy_of(path).unlink()
            del self._copied[path]
        missing = [path for path in listed if path not in self._copied]
        for path in missing:
            try:
                self._copied[path] = _version(path, files.copy_file(path, self._copy_of(path)))
            except OSError as error:
                if not disk.has_vanished(error):
                    raise
                self._copy_of(path).unlink(missing_ok=True)
        return bool(outdated or missing)

    def _copy_of(self, path: Path) -> Path:
        return self._target / path.relative_to(self._source)


def _versions(paths: Iterable[Path]) -> dict[Path, _Version]:
    found = {}
    for path in paths:
        try:
            found[path] = _version(path, path.stat())
        except OSError as error:
            if not disk.has_vanished(error):
                raise
    return found
