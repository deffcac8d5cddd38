"""Removes cached files that nobody may have any more, or that are abandoned or damaged."""

import contextlib
import io
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from forge.base import disk
from forge.base.locks import is_at, try_lock
from forge.cache.draft import is_intact
from forge.cache.folder import Cache, Shelf
from forge.cache.space import DRAFTS, LEDGER

_ABANDONED_AFTER_SECONDS = 60


def remove_mirror(cache: Cache, mirror_id: int) -> None:
    _remove(cache, lambda name: name.startswith(f"{mirror_id}-"))


def keep_only(cache: Cache, current_shelves: Callable[[], set[Shelf]]) -> None:
    """Removes the files of removed mirrors, of earlier generations and of earlier releases."""
    # Listed first, so that a shelf made after the caller has looked is left alone.
    known = {path.name for path in _entries(cache)}
    current = {str(shelf) for shelf in current_shelves()}
    _remove(cache, lambda name: name in known and _shelf_of(name) not in current)


def remove_abandoned_drafts(cache: Cache) -> None:
    for path in _listing(cache.folder / DRAFTS):
        with contextlib.suppress(FileNotFoundError), io.FileIO(path, "r+") as file:
            age = time.time() - os.fstat(file.fileno()).st_ctime
            if age > _ABANDONED_AFTER_SECONDS and try_lock(file) and is_at(file, path):
                path.unlink()


def remove_damaged(cache: Cache, shelf: Shelf) -> list[Path]:
    """Reads each of a mirror's files whole, and returns those that it had to remove."""
    damaged = []
    for path in _listing(cache.folder / str(shelf)):
        with contextlib.suppress(FileNotFoundError), io.FileIO(path) as file:
            if not is_intact(file):
                damaged.append(path)
    cache.space.remove(map(str, damaged))
    return damaged


def _remove(cache: Cache, is_doomed: Callable[[str], bool]) -> None:
    for path in _entries(cache):
        if not is_doomed(path.name):
            continue
        if path.parent.name == DRAFTS:
            path.unlink(missing_ok=True)
        elif path.is_dir():
            cache.space.remove(file for file, _ in disk.files_in(path))
            shutil.rmtree(path, ignore_errors=True)
        else:
            cache.space.remove([str(path)])


def _entries(cache: Cache) -> Iterator[Path]:
    """Drafts first: one that is published meanwhile is then found on its shelf."""
    yield from _listing(cache.folder / DRAFTS)
    yield from (path for path in _listing(cache.folder) if path.name not in (DRAFTS, LEDGER))


def _shelf_of(name: str) -> str:
    return "-".join(name.split("-")[:2])


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []
