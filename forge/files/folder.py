"""The folder of kept files. Who holds each of them is in the database: see `store/keeping.py`.

3f/3fa9...                a kept file, named by its SHA-256
incoming/7-COMMIT-NAME    a draft for mirror 7; COMMIT, if any, is what it is made from
incoming/7--NAME.*        for those who read a draft as it grows: see `offers.py`
"""

import contextlib
import fcntl
import hashlib
import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from forge.base import disk
from forge.base.content import Content
from forge.base.errors import BuildError
from forge.base.locks import is_at, is_free
from forge.base.text import to_bytes
from forge.files.draft import Draft
from forge.files.offers import Offers

_DRAFTS = "incoming"
_ABANDONED_AFTER_SECONDS = 7 * 86400
_MOST_REMEMBERED = 10_000
_HASHING_LOCKS = 64


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._verified: set[tuple[str, int, int, int]] = set()  # SHA-256, inode, size and ctime
        self._hashing = [threading.Lock() for _ in range(_HASHING_LOCKS)]

    def path(self, sha256: str) -> Path:
        return self.folder / sha256[:2] / sha256

    def every(self) -> Iterator[Path]:
        return disk.files_under(self.folder, skip=lambda path: path.name == _DRAFTS)

    def open_if_verified(self, sha256: str) -> Content | None:
        """Quick, as it reads nothing. It finds only what `open` has hashed in this process."""
        return self._open(sha256, lambda _file: False)

    def open(self, sha256: str) -> Content | None:
        """None if it is missing or damaged. It is hashed on first use, and after any change."""
        if found := self.open_if_verified(sha256):
            return found
        # A farm that asks for a new file all at once has it hashed once.
        with self._hashing[hash(sha256) % _HASHING_LOCKS]:
            return self._open(sha256, lambda file: sha256_of(file) == sha256)

    def _open(self, sha256: str, verify: Callable[[io.FileIO], bool]) -> Content | None:
        with contextlib.ExitStack() as cleanup:
            try:
                file = cleanup.enter_context(io.FileIO(self.path(sha256)))
            except FileNotFoundError:
                return None
            status = os.fstat(file.fileno())
            version = sha256, status.st_ino, status.st_size, status.st_ctime_ns
            if version not in self._verified and not verify(file):
                return None
            if len(self._verified) >= _MOST_REMEMBERED:
                self._verified.clear()
            self._verified.add(version)
            cleanup.pop_all()
            return Content(file, 0, status.st_size, sha256, substitutes=False)

    @contextlib.contextmanager
    def drafting(
        self, mirror_id: int, name: str, commit_id: str = "", *, is_resumable: bool = False
    ) -> Iterator[Draft]:
        """Waits for any other writer of that name. A resumable draft outlives a failure."""
        path = self._incoming(mirror_id, commit_id, name)
        with _locked_draft(path) as file:
            if not is_resumable:
                file.truncate(0)
            draft = Draft(file, path)
            try:
                yield draft
            finally:
                if is_at(file, path) and not (is_resumable and draft.size):
                    draft.note_path.unlink(missing_ok=True)
                    path.unlink(missing_ok=True)
                elif not path.exists():  # it may have been deleted before its note was written
                    draft.note_path.unlink(missing_ok=True)

    def offers(self, mirror_id: int, name: str) -> Offers:
        return Offers(self._incoming(mirror_id, "", name))

    def _incoming(self, mirror_id: int, commit_id: str, name: str) -> Path:
        label = hashlib.sha256(to_bytes(name)).hexdigest()[:32]
        return self.folder / _DRAFTS / f"{mirror_id}-{commit_id}-{label}"

    def publish(self, draft: Draft) -> None:
        """Moves a flushed draft in. It replaces any file of that hash, which mends damage."""
        if not is_at(draft.file, draft.path):
            raise BuildError(f"{draft.path} was deleted while it was being written")
        draft.note_path.unlink(missing_ok=True)
        self.move_in(draft.path, draft.sha256)

    def move_in(self, source: Path, sha256: str) -> None:
        target = self.path(sha256)
        if not target.parent.is_dir():
            target.parent.mkdir(parents=True, exist_ok=True)
            disk.flush(self.folder)
            disk.flush(self.folder.parent)
        source.replace(target)
        disk.flush(target.parent)

    def remove_drafts(self, mirror_id: int, unless: Callable[[str], bool]) -> None:
        """`unless` is given the commit that a draft is made from, or an empty text."""
        for path in (self.folder / _DRAFTS).glob(f"{mirror_id}-*"):
            if not unless(path.name.split("-")[1]):
                path.unlink(missing_ok=True)

    def remove_abandoned_drafts(self) -> None:
        for name, status in disk.files_in(self.folder / _DRAFTS):
            if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS and is_free(Path(name)):
                Path(name).unlink(missing_ok=True)


def sha256_of(file: io.FileIO) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def _locked_draft(path: Path) -> Iterator[io.FileIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with disk.open_private(path) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if is_at(file, path):  # else the writer that we waited for has published or removed it
                yield file
                return
