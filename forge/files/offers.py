"""Lets requests, in any process, read a draft while it is being downloaded.

    NAME.offer      names the draft, and is locked while that grows; at the end it gets its CRC
    NAME.followed   somebody has been sent a part of that draft
    NAME.spoiled    such a part was then thrown away, so its reader may hold the wrong bytes

These lie among the drafts, and expire as those do. An offer is withdrawn before its draft is
emptied, and a reader looks at the offer after each read. So it never joins two attempts' bytes.
"""

import contextlib
import fcntl
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from zlib_ng import zlib_ng

from forge.base import disk
from forge.base.errors import BuildError
from forge.base.growing import FIRST_BYTES, Growing, Progress
from forge.base.locks import is_at, is_unlocked
from forge.files.draft import Draft

_HELD_BACK_BYTES = 2**16  # the end of a draft, which readers get only once the file is kept
_NOTICE_BYTES = 512


class _Kept(NamedTuple):
    size: int
    crc32: int


class _Notice(msgspec.Struct):
    """What an offer's file holds."""

    version: int
    draft: str
    kept: _Kept | None = None


class Offers:
    """The offers of one file. They share a `name`, and differ in `version` if it is replaced."""

    def __init__(self, name: Path) -> None:
        self.offer = name.with_suffix(".offer")
        self.followed = name.with_suffix(".followed")
        self.spoiled = name.with_suffix(".spoiled")

    @contextlib.contextmanager
    def offering(
        self, version: int, draft: Draft, is_plausible: Callable[[], bool]
    ) -> Iterator[None]:
        """Wraps the download of a draft and its keeping. Readers fail if the block raises."""
        offer = _Offer(self, _Notice(version, draft.path.name), draft, is_plausible)
        draft.after_writing, draft.before_emptying = offer.open_if_ready, offer.withdraw
        with contextlib.closing(offer):
            yield
            offer.confirm()

    def follow(self, version: int) -> Growing | None:
        """None unless that version is on offer now."""
        with contextlib.suppress(OSError, BuildError), contextlib.ExitStack() as cleanup:
            offer = cleanup.enter_context(io.FileIO(self.offer))
            if is_unlocked(offer) or not (notice := _read(offer)) or notice.version != version:
                return None
            draft = cleanup.enter_context(io.FileIO(self.offer.with_name(notice.draft)))
            self.followed.touch(0o600)
            followed = _Followed(draft, offer)
            followed.progress()  # raises if it was withdrawn before the mark could be seen
            cleanup.pop_all()
            return followed
        return None


class _Offer:
    """The writer's side. It holds the draft's lock."""

    def __init__(
        self, paths: Offers, notice: _Notice, draft: Draft, is_plausible: Callable[[], bool]
    ) -> None:
        self._paths = paths
        self._notice = notice
        self._draft = draft
        self._is_plausible = is_plausible
        self._file: io.FileIO | None = None
        adds_to_offered_bytes = draft.size > 0 and self._was_offered()
        if not adds_to_offered_bytes:
            self.withdraw()

    def _was_offered(self) -> bool:
        with contextlib.suppress(FileNotFoundError), io.FileIO(self._paths.offer) as file:
            return _read(file) == self._notice
        return False

    def open_if_ready(self) -> None:
        if not self._file and self._draft.size >= FIRST_BYTES and self._is_plausible():
            self._paths.offer.unlink(missing_ok=True)
            self._file = disk.open_private(self._paths.offer)
            fcntl.flock(self._file, fcntl.LOCK_EX)
            _write(self._file, self._notice)

    def withdraw(self) -> None:
        self.close()
        with contextlib.suppress(FileNotFoundError):
            self._paths.followed.replace(self._paths.spoiled)
        self._paths.offer.unlink(missing_ok=True)

    def confirm(self) -> None:
        with contextlib.suppress(OSError):  # readers then fail, but the file is kept
            if self._file:
                kept = _Kept(self._draft.size, self._draft.crc32)
                _write(self._file, msgspec.structs.replace(self._notice, kept=kept))
                if is_at(self._file, self._paths.offer):
                    self._paths.offer.unlink()
                    self._paths.followed.unlink(missing_ok=True)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class _Followed(Growing):
    """The reader's side. It also checks what it has read, as over NFS a growing file has holes."""

    def __init__(self, draft: io.FileIO, offer: io.FileIO) -> None:
        super().__init__(draft, 0, self._is_kept)
        self._offer = offer
        self._kept: _Kept | None = None
        self._checked = self._crc32 = 0

    def _is_kept(self) -> bool:
        if self._kept:
            return True
        if not is_unlocked(self._offer):
            if not os.fstat(self._file.fileno()).st_nlink:  # by `forge forget` or `forge remove`
                raise BuildError("the download from the upstream was deleted")
            return False
        if not ((notice := _read(self._offer)) and notice.kept):
            raise BuildError("the download from the upstream failed, or began again")
        self._kept = notice.kept
        return True

    def progress(self) -> Progress:
        if self._is_kept() and self._kept:
            return Progress(self._kept.size, is_whole=True)
        size = os.fstat(self._file.fileno()).st_size
        return Progress(max(0, size - _HELD_BACK_BYTES), is_whole=False)

    def read_at(self, position: int, most: int) -> bytes:
        """Reads may overlap, but must leave no gap."""
        data = super().read_at(position, most)
        self._is_kept()  # raises if the draft may have been emptied before the read
        unchecked = memoryview(data)[self._checked - position :]
        self._crc32 = zlib_ng.crc32(unchecked, self._crc32)
        self._checked += len(unchecked)
        if self._kept and self._checked == self._kept.size and self._crc32 != self._kept.crc32:
            raise BuildError("the bytes that were read are not those that were kept")
        return data

    def close(self) -> None:
        self._offer.close()
        super().close()


def _read(offer: io.FileIO) -> _Notice | None:
    try:
        return msgspec.json.decode(os.pread(offer.fileno(), _NOTICE_BYTES, 0), type=_Notice)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _write(offer: io.FileIO, notice: _Notice) -> None:
    os.pwrite(offer.fileno(), msgspec.json.encode(notice).ljust(_NOTICE_BYTES), 0)
    os.fsync(offer.fileno())  # for readers on other machines
