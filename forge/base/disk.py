"""Writes files so that they survive a power cut, and lists folders that others are changing."""

import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path


def is_full(error: BaseException) -> bool:
    """Whether an error means that the disk, or the user's quota on it, has no room."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_nearly_full(folder: Path) -> bool:
    """For errors that do not say. A disk can also run out of inodes."""
    try:
        status = os.statvfs(folder)
    except OSError:
        return False
    return status.f_bavail * status.f_frsize < 2**20 or (status.f_files > 0 and not status.f_favail)


def flush(path: Path) -> None:
    """Puts a file or a folder on the disk. Some file systems report a full disk only here."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Leaves either the old file or the whole new one. The caller keeps other writers out."""
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def has_vanished(error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ESTALE)  # NFS gives the second


def files_under(top: Path, skip: Callable[[Path], bool] = lambda _path: False) -> Iterator[Path]:
    """Everything but folders, sorted. A folder that others remove meanwhile counts as empty."""
    try:
        with os.scandir(top) as entries:
            found = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in entries)
    except OSError as error:
        if has_vanished(error):
            return
        raise
    for name, is_folder in found:
        if not skip(path := top / name):
            yield from files_under(path, skip) if is_folder else (path,)


def files_in(folder: Path | str) -> Iterator[tuple[str, os.stat_result]]:
    """Like `files_under`, but unsorted and with each file's status, and quick for many files."""
    try:
        with os.scandir(folder) as listing:
            for entry in listing:
                if entry.is_dir(follow_symlinks=False):
                    yield from files_in(entry.path)
                elif status := status_of(entry.path):
                    yield entry.path, status
    except FileNotFoundError:
        return


def status_of(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None
