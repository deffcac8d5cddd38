"""Writes and flushes the files of a backup. All that is written is for its owner alone."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from forge.base import disk
from forge.base.errors import ForgeError

_PIECE_BYTES = 2**20


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700)


def create(path: Path, mode: int = 0o600) -> IO[bytes]:
    """A new file. It never replaces one, nor follows a link."""
    make_folder(path.parent)
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def copy_file(
    source: Path, target: Path, observe: Callable[[bytes], None] = lambda _piece: None
) -> os.stat_result:
    """Returns the original's status. Its time is kept, so that rsync can skip what it has."""
    with source.open("rb", buffering=0) as original:
        info = os.fstat(original.fileno())
        with create(target, 0o600 | (info.st_mode & stat.S_IXUSR)) as copy:
            while piece := original.read(_PIECE_BYTES):
                observe(piece)
                copy.write(piece)
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))
    return info


def finish(top: Path) -> None:
    """Flushes a file or a whole tree, and closes to others what git's modules wrote in it."""
    if top.is_dir():
        for path in top.iterdir():
            finish(path)
    if (mode := top.stat().st_mode) & (stat.S_IRWXG | stat.S_IRWXO):
        top.chmod(mode & stat.S_IRWXU)
    disk.flush(top)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def explaining(failure: str) -> Iterator[None]:
    """Puts `failure` before an OSError, which alone might not say which disk is full."""
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise ForgeError(f"{failure}: {error.strerror or error}{place}") from None
