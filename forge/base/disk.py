"""Files and folders that a power cut, a full disk or another process may get at."""

import errno
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path


def is_full(error: BaseException) -> bool:
    """Whether an error means that the disk, or the user's quota on it, has no room."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_nearly_full(folder: Path) -> bool:
    """Whether the disk is out of bytes or inodes, for errors that do not name their cause."""
    try:
        status = os.statvfs(folder)
    except OSError:
        return False
    return status.f_bavail * status.f_frsize < 2**20 or (status.f_files > 0 and not status.f_favail)


def open_private(path: Path, flags: int = 0) -> io.FileIO:
    """Opens a file to read and write. If it is missing, it is made for this user alone."""
    return io.FileIO(os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600), "r+")


def open_if_present(path: Path) -> io.FileIO | None:
    try:
        return io.FileIO(path)
    except FileNotFoundError:
        return None


def read_at(file: io.FileIO, position: int, most: int) -> bytes:
    """For bytes that the file is known to have had. Raises if there are none."""
    data = os.pread(file.fileno(), most, position)
    if most and not data:
        raise OSError("a file was cut short while it was being read")
    return data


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
        path = top / name
        if skip(path):
            continue
        if is_folder:
            yield from files_under(path, skip)
        else:
            yield path


def files_in(folder: Path | str) -> Iterator[tuple[str, os.stat_result]]:
    """Like `files_under`, but unsorted and with each file's status, and quick for many files."""
    try:
        with os.scandir(folder) as listing:
            for entry in listing:
                if entry.is_dir(follow_symlinks=False):
                    yield from files_in(entry.path)
                elif status := status_of(entry.path):
                    yield entry.path, status
    except OSError as error:
        if not has_vanished(error):
            raise


def status_of(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if has_vanished(error):
            return None
        raise
