"""A folder of files that can be made again. Each is built once, across threads and processes.

    building/7-2-NAME   a build under way, for mirror 7; the file is also the build's lock
    7-2/NAME            a finished file; 2 is the mirror's generation, which `forge forget` raises
    7-2/NAME.ahead      the same, built before anyone asked for it
    size                the ledger

Everyone who wants a file opens its draft, and the first to lock the draft builds it. The others
wait for the lock, or read the draft as it grows, and learn the outcome from the header of the file
that they hold open. A draft is never used for a second build, and only its header can say that it
is whole, so any file or folder here may be deleted at any moment.
"""

import contextlib
import fcntl
import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from forge.base import disk
from forge.base.content import Content
from forge.base.errors import BuildError, DiskFullError, ForgeError
from forge.base.locks import is_at, try_lock
from forge.cache.draft import Draft, error_of, sealed_content
from forge.cache.following import AbandonedError, BuildThreads, Followed, log_failure
from forge.cache.header import Failed, Whole, read_header
from forge.cache.space import DRAFTS, Space

AHEAD_SUFFIX = ".ahead"

_FILE_MODE = 0o600

Build = Callable[[Draft], None]


class Shelf(NamedTuple):
    """The folder of one mirror's files, in one generation."""

    mirror_id: int
    generation: int

    def __str__(self) -> str:
        return f"{self.mirror_id}-{self.generation}"


class Key(NamedTuple):
    shelf: Shelf
    name: str  # made from everything that shapes the bytes
    is_ahead: bool = False

    @property
    def file_name(self) -> str:
        return self.name + AHEAD_SUFFIX if self.is_ahead else self.name


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.space = Space(folder, limit)
        self.builds = BuildThreads()

    def find(self, key: Key, *, is_use: bool = True) -> Content | None:
        """A file that has been cut or written to is removed, so that it is built again."""
        path = self.path(key)
        if not (file := disk.open_if_present(path)):
            return None
        if content := sealed_content(file, key.name):
            if is_use:
                with contextlib.suppress(OSError):
                    os.fchmod(file.fileno(), _FILE_MODE)  # renews the ctime, which eviction goes by
            return content
        with file:
            if is_at(file, path):
                self.discard(key)
        return None

    def last_used(self, key: Key) -> int:
        """In nanoseconds, or 0 if there is no such file."""
        status = disk.status_of(self.path(key))
        return status.st_ctime_ns if status else 0

    def discard(self, key: Key) -> None:
        self.space.remove([str(self.path(key))])

    def promote(self, ahead: Key) -> None:
        """Makes a file that was built ahead an ordinary one."""
        with contextlib.suppress(OSError):  # another request has done it, or it was evicted
            self.path(ahead).replace(self.path(ahead._replace(is_ahead=False)))

    def is_being_built(self, key: Key) -> bool:
        return self.draft_path(key).exists()

    def get(self, key: Key, build: Build, is_wanted: Callable[[Shelf], bool]) -> Content:
        """The file, once we or someone else have built it. A failed build raises for all."""
        try:
            while True:  # if the build that we wait for is abandoned, one of us starts the next
                if found := self.find(key) or self._build_or_wait(key, build, is_wanted):
                    return found
        except OSError as error:
            raise self._explained(error) from error

    def follow(
        self, key: Key, build: Build, is_wanted: Callable[[Shelf], bool], least_seconds: float = 0
    ) -> Content | Followed:
        """Like `get`, but returns a build under way once it has bytes and the time has passed.

        If nobody is building the file, `build` runs on a thread of its own.
        """
        try:
            while True:
                with contextlib.suppress(AbandonedError):
                    return self.find(key) or self._follow(key, build, is_wanted, least_seconds)
        except OSError as error:
            raise self._explained(error) from error

    @contextlib.contextmanager
    def replacing(self, key: Key, is_wanted: Callable[[Shelf], bool]) -> Iterator[Draft | None]:
        """A draft for a file that nobody waits for, and whose reader checks its content.

        None if someone else is writing it.
        """
        path = self.draft_path(key)
        with self._open_draft(path) as file:
            if not (try_lock(file) and is_at(file, path)):
                yield None
                return
            try:
                file.truncate(0)  # a builder may have died in it
                draft = Draft(file, self.space)
                draft.begin()
                yield draft
                draft.seal_unflushed(key.name)
                if is_wanted(key.shelf):
                    self.discard(key)
                    self.publish(file, key, path)
            finally:
                self._drop_draft(file, key)

    def _build_or_wait(
        self, key: Key, build: Build, is_wanted: Callable[[Shelf], bool]
    ) -> Content | None:
        path = self.draft_path(key)
        with contextlib.ExitStack() as cleanup:
            file = cleanup.enter_context(self._open_draft(path))
            fcntl.flock(file, fcntl.LOCK_EX)
            self._build_if_first(file, key, build, is_wanted)
            fcntl.flock(file, fcntl.LOCK_UN)
            if isinstance(header := read_header(file), Failed):
                raise error_of(header)
            if not isinstance(header, Whole):
                return None
            content = self._finished(file, key)
            cleanup.pop_all()
            return content

    def _follow(
        self, key: Key, build: Build, is_wanted: Callable[[Shelf], bool], least_seconds: float
    ) -> Content | Followed:
        with contextlib.ExitStack() as cleanup:
            file = cleanup.enter_context(self._open_draft(self.draft_path(key)))
            ours = self._start_if_free(file, key, build, is_wanted)
            followed = Followed(file)
            try:
                is_whole = followed.wait(least_seconds=least_seconds).is_whole
            except ForgeError:
                if ours:
                    ours.result()  # raises the build's own error, which says more than the header
                raise
            if ours:
                ours.add_done_callback(log_failure)
            result = self._finished(file, key) if is_whole else followed
            cleanup.pop_all()
            return result

    def _start_if_free(
        self, draft: io.FileIO, key: Key, build: Build, is_wanted: Callable[[Shelf], bool]
    ) -> Future[None] | None:
        """The builder opens the draft anew, since a reader cannot test a lock that it shares."""
        with contextlib.ExitStack() as cleanup:
            try:
                file = cleanup.enter_context(io.FileIO(self.draft_path(key), "r+"))
            except FileNotFoundError:
                return None
            if not (os.path.sameopenfile(file.fileno(), draft.fileno()) and try_lock(file)):
                return None
            if os.fstat(file.fileno()).st_size:  # its build is over, and must not seem to go on
                self._drop_draft(file, key)
                return None

            def build_and_unlock() -> None:
                with file:
                    self._build_if_first(file, key, build, is_wanted)

            outcome = self.builds.start(build_and_unlock)
            cleanup.pop_all()
            return outcome

    def _build_if_first(
        self, file: io.FileIO, key: Key, build: Build, is_wanted: Callable[[Shelf], bool]
    ) -> None:
        """The caller holds the draft's lock."""
        try:
            if not is_at(file, self.draft_path(key)) or os.fstat(file.fileno()).st_size:
                return
            if finished := self.find(key):  # between the caller's first look and its lock
                finished.close()
            elif self._fill(file, key, build).is_worth_caching and is_wanted(key.shelf):
                self.publish(file, key, self.draft_path(key))
        finally:
            self._drop_draft(file, key)

    def _drop_draft(self, file: io.FileIO, key: Key) -> None:
        """Removes our own draft, or that of a builder that died, unless it has been published."""
        if is_at(file, path := self.draft_path(key)):
            path.unlink(missing_ok=True)

    def _finished(self, file: io.FileIO, key: Key) -> Content:
        if content := sealed_content(file, key.name):
            return content
        raise BuildError(f"another program has changed {self.draft_path(key)} during its build")

    def _open_draft(self, path: Path) -> io.FileIO:
        while True:
            try:
                return disk.open_private(path)
            except FileNotFoundError:
                self.make_drafts_folder()

    def make_drafts_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # the cache was deleted again
            (self.folder / DRAFTS).mkdir(exist_ok=True)

    def _fill(self, file: io.FileIO, key: Key, build: Build) -> Draft:
        draft = Draft(file, self.space)
        try:
            try:
                draft.begin()
                build(draft)
                draft.seal(key.name)
            except OSError as error:
                raise self._explained(error) from error
        except BaseException as error:
            draft.fail(error)
            raise
        return draft

    def publish(self, file: io.FileIO, key: Key, draft: Path) -> None:
        """Moves a draft onto its shelf. If that fails, those who hold it open still get it."""
        path = self.path(key)
        with contextlib.suppress(OSError):
            if is_at(file, draft) and self.space.admit(os.fstat(file.fileno()).st_size):
                path.parent.mkdir(exist_ok=True)
                draft.replace(path)
                self.space.make_room()

    def _explained(self, error: OSError) -> BuildError | DiskFullError:
        if disk.is_full(error):
            return DiskFullError(f"the disk is full, although the cache gave way: {error}")
        return BuildError(f"cannot build a file in {self.folder}: {error}")

    def path(self, key: Key) -> Path:
        return self.folder / str(key.shelf) / key.file_name

    def draft_path(self, key: Key) -> Path:
        return self.folder / DRAFTS / f"{key.shelf}-{key.file_name}"
