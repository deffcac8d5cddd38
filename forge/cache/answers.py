"""Answers to clones and fetches, recorded so that identical requests share one run of git.

Most are never asked for again, so only a second request earns an answer a place on its shelf.
Until then it lies among the drafts, where it causes no eviction, and its suffix tells its state:

    .first   being written, for one client so far
    .again   being written, and asked for more than once
    .spare   finished, in room that nothing else needs; or empty, as a note that it was asked for
"""

import contextlib
import fcntl
import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from forge.base import disk
from forge.base.content import Content
from forge.base.errors import BuildError
from forge.base.growing import Growing
from forge.base.locks import is_at, is_unlocked, locked
from forge.cache.draft import Draft, is_intact, sealed_content
from forge.cache.folder import Cache, Key, Shelf
from forge.cache.header import HEADER_BYTES, Whole, read_header, write_header
from forge.cache.space import AGAIN, FIRST, SPARE

MOST_SPARE_FILES = 200  # every build lists the drafts

_PREFIX = "fetch-"
_STEP_BYTES = 2**21  # between looks at the disk


def key_of(shelf: Shelf, state_digest: str, request_digest: str) -> Key:
    return Key(shelf, f"{_PREFIX}{state_digest[:32]}-{request_digest}")


class Answer:
    """The files of one answer. Each change of state is made under a brief lock."""

    def __init__(self, cache: Cache, key: Key) -> None:
        self._cache = cache
        self._key = key
        draft = cache.draft_path(key)
        self._first = Path(f"{draft}{FIRST}")
        self._again = Path(f"{draft}{AGAIN}")
        self._spare = Path(f"{draft}{SPARE}")
        self._lock = Path(f"{draft}.lock")

    def join_or_begin(self) -> "Content | Growing | Recording":
        with self._locked():
            found = self._cache.find(self._key) or self._promote_spare() or self._join()
            return found or self._begin()

    def _locked(self) -> contextlib.AbstractContextManager[bool]:
        if not self._lock.parent.exists():  # the cache may be deleted at any moment
            self._cache.make_drafts_folder()
        return locked(self._lock)

    def _promote_spare(self) -> Content | None:
        if not (file := disk.open_if_present(self._spare)):
            return None
        if (content := sealed_content(file, self._key.name)) and is_intact(file):
            os.fsync(file.fileno())
            self._publish(file, self._spare)
            return content
        file.close()
        return None

    def _join(self) -> Growing | None:
        for path in (self._first, self._again):
            if not (file := disk.open_if_present(path)):
                continue
            if not is_unlocked(file):
                with contextlib.suppress(FileNotFoundError):  # the cache was deleted
                    path.replace(self._again)
                return Growing(file, HEADER_BYTES, partial(_is_whole, file))
            file.close()  # its writer has died
        return None

    def _begin(self) -> "Recording":
        earlier = [path for path in (self._first, self._again, self._spare) if path.exists()]
        for path in earlier:
            path.unlink(missing_ok=True)
        path = self._again if earlier else self._first
        with contextlib.ExitStack() as cleanup:
            file = cleanup.enter_context(disk.open_private(path, os.O_EXCL))
            fcntl.flock(file, fcntl.LOCK_EX)
            recording = Recording(self, file, self._cache)
            cleanup.pop_all()
            return recording

    def is_unshared(self, file: io.FileIO) -> bool:
        return is_at(file, self._first)

    def withdraw_if_unshared(self, file: io.FileIO) -> bool:
        """Tells whether it did. Nobody can join a withdrawn answer, so its writer may stop."""
        if not self.is_unshared(file):
            return False
        with self._locked():
            if is_unshared := self.is_unshared(file):
                self._first.unlink(missing_ok=True)
                self._spare.touch(0o600)
            return is_unshared

    def keep(self, file: io.FileIO, seal: Callable[[str], None]) -> None:
        """Shelves a shared answer. Another becomes a spare if there is room, or else is dropped."""
        size = os.fstat(file.fileno()).st_size
        if self._cache.space.has_spare_room(size) or not self.withdraw_if_unshared(file):
            seal(self._key.name)  # most are never used, and so need not reach the disk
            with self._locked():
                if is_unshared := self.is_unshared(file):
                    self._first.replace(self._spare)
            if not is_unshared:
                os.fsync(file.fileno())  # before the lock, so that others can join meanwhile
                with self._locked():
                    self._publish(file, self._again)
        self._drop_oldest_spares()

    def discard(self, file: io.FileIO) -> None:
        paths = self._first, self._again  # in this order, since a joiner may rename it meanwhile
        if any(is_at(file, path) for path in paths):
            with self._locked():
                for path in paths:
                    if is_at(file, path):
                        path.unlink(missing_ok=True)

    def _publish(self, file: io.FileIO, path: Path) -> None:
        """Also removes the answers for other states of the refs, which nobody can ask for now."""
        own_state = self._key.name.rpartition("-")[0]
        others = self._cache.path(self._key).parent.glob(f"{_PREFIX}*")
        self._cache.space.remove(str(old) for old in others if not old.name.startswith(own_state))
        self._cache.publish(file, self._key, path)

    def _drop_oldest_spares(self) -> None:
        if len(os.listdir(self._spare.parent)) <= MOST_SPARE_FILES:  # noqa: PTH208 (far quicker)
            return
        drafts = disk.files_in(self._spare.parent)
        spares = sorted((info.st_ctime_ns, path) for path, info in drafts if path.endswith(SPARE))
        for _, path in spares[: -MOST_SPARE_FILES // 2]:
            Path(path).unlink(missing_ok=True)


class Recording(Draft):
    """The file of an answer that this process is writing. Closing it tells followers to stop."""

    def __init__(self, answer: Answer, file: io.FileIO, cache: Cache) -> None:
        super().__init__(file, cache.space)
        self._answer = answer

    def add(self, chunk: bytes) -> bool:
        """False if there is no room for it, and nobody shares it."""
        if self.size + len(chunk) > self._room_until:
            wanted = len(chunk) + min(self._space.step(), _STEP_BYTES)
            is_short = self._space.missing_on_disk(wanted) > 0
            if (is_short or self.size > self._space.limit) and self.stop_if_unshared():
                return False
            if is_short:
                self._space.make_room_on_disk(wanted)
            self._room_until = self.size + wanted
        self._append_all(chunk)
        return True

    def read_at(self, position: int, most: int) -> bytes:
        return disk.read_at(self._file, HEADER_BYTES + position, most)

    def stop_if_unshared(self) -> bool:
        return self._answer.withdraw_if_unshared(self._file)

    def end(self) -> None:
        """Lets the followers finish, without waiting for the disk."""
        write_header(self._file, Whole("", self.size, self._crc32, None, substitutes=False))

    def keep(self) -> None:
        self._answer.keep(self._file, self.seal_unflushed)

    def release(self) -> None:
        """Unlocks the file, which stays readable. Without an earlier `end`, its followers fail."""
        with contextlib.suppress(OSError):  # a file that is left counts as one whose writer died
            self._answer.discard(self._file)
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()


def _is_whole(file: io.FileIO) -> bool:
    has_stopped = is_unlocked(file)  # asked first, since the header is written before that
    header = read_header(file)
    if isinstance(header, Whole) and os.fstat(file.fileno()).st_size == HEADER_BYTES + header.size:
        return True
    if has_stopped:
        raise BuildError("the shared answer broke off")
    return False
