"""The files of archives that cannot be built again. Their checksums are in the database."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from forge.archives.formats import split_format
from forge.archives.spec import Archive
from forge.base import disk
from forge.base.content import Content
from forge.base.text import printable
from forge.db import checksums
from forge.records.checksums import Checksum
from forge.store.folder import Store

_MOST_REMEMBERED = 10_000


def path_of(store: Store, mirror_id: int, archive: Archive | Checksum) -> Path:
    _, suffix = split_format(archive.file_name) or ("", "")
    return store.kept_archives / f"{mirror_id}-{archive.commit_id}-{archive.key}.{suffix}"


def remove(store: Store, mirror_id: int, unless: Callable[[str], bool]) -> None:
    """Removes a mirror's kept archives, and unfinished ones, `unless` their commit stays."""
    for path in store.kept_archives.glob(f"{mirror_id}-*"):
        if not unless(path.name.split("-")[1]):
            path.unlink(missing_ok=True)


def matches(file: io.FileIO, record: Checksum) -> bool:
    if os.fstat(file.fileno()).st_size != record.size:
        return False
    return hashlib.file_digest(file, "sha256").hexdigest() == record.sha256


def reinstated(store: Store, mirror_id: int, record: Checksum) -> Checksum:
    """If a backup has brought back the bytes that were first served, they count again."""
    path = path_of(store, mirror_id, record)
    if not (record.changed and (status := disk.status_of(path))):
        return record
    first = record._replace(sha256=record.first_sha256, size=status.st_size, kept=True)
    with io.FileIO(path) as file:
        if not matches(file, first):
            return record
    with store.db.writing() as connection:
        is_recorded = checksums.find(connection, mirror_id, record.key)  # unless just forgotten
        return checksums.record(connection, mirror_id, first) if is_recorded else record


@contextmanager
def staged(path: Path, chunks: Iterable[bytes], check: Callable[[], None]) -> Iterator[Path]:
    """Writes a file beside `path`, for the caller to rename. The caller keeps other writers out.

    `check` runs once the file exists, and before it holds anything. So `forge forget` either
    finds the file and removes it, or has finished early enough for `check` to notice.
    """
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f"{path.name}.part")
    try:
        with draft.open("wb") as file:
            check()
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


class Verifier:
    """Hashes a kept archive the first time that this process serves it, and after any change."""

    def __init__(self) -> None:
        self._verified: dict[tuple[int, ...], str] = {}

    def open_if_verified(self, path: Path) -> Content | None:
        """Quick, as it reads nothing."""
        return self._open(path, lambda _file: None)

    def open_and_verify(self, path: Path, record: Checksum) -> Content | None:
        return self._open(path, lambda file: record.sha256 if matches(file, record) else None)

    def _open(self, path: Path, verify: Callable[[io.FileIO], str | None]) -> Content | None:
        try:
            file = io.FileIO(path)
        except FileNotFoundError:
            return None
        try:
            status = os.fstat(file.fileno())
            version = status.st_ino, status.st_size, status.st_ctime_ns, hash(path)
            sha256 = self._verified.get(version) or verify(file)
        except BaseException:
            file.close()
            raise
        if not sha256:
            file.close()
            return None
        if len(self._verified) >= _MOST_REMEMBERED:
            self._verified.clear()
        self._verified[version] = sha256
        return Content(file, 0, status.st_size, sha256, substitutes=True)


def has_room(store: Store, archive: Archive, size: int) -> bool:
    # Tags are few. Commits and paths are not, and a crawler could fill the disk with them.
    if archive.kind == "tag" and not archive.path:
        return True
    return disk.bytes_in(store.kept_archives) + size <= store.settings.kept_archives_size


def problems(store: Store, mirror_id: int, *, with_hashes: bool) -> Iterator[str]:
    with store.db.reading() as connection:
        records = checksums.every(connection, mirror_id)
    for record in (reinstated(store, mirror_id, each) for each in records):
        path = path_of(store, mirror_id, record)
        named = f"{store.shown(path)}, which is {printable(record.file_name)},"
        try:
            with io.FileIO(path) as file:
                size = os.fstat(file.fileno()).st_size
                if not (matches(file, record) if with_hashes else size == record.size):
                    yield f"{named} is damaged; restore it from a backup"
        except FileNotFoundError:
            if record.kept:
                yield f"{named} is missing; restore it from a backup, or its checksum may change"
