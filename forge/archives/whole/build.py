"""Chooses how an archive of several parts is written."""

import io
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from forge.archives.exact import exact_bytes
from forge.archives.fast.build import encoded, fast_bytes
from forge.archives.fast.pieces import Piece, deflated, raw_pieces_of
from forge.archives.fast.pool import Pool
from forge.archives.fast.reuse import pieces_of
from forge.archives.fast.snapshots import Snapshots
from forge.archives.formats import Format
from forge.archives.spec import Archive
from forge.archives.tarstream import reading_tar
from forge.archives.whole.files import PartFiles
from forge.archives.whole.pieces import joined_pieces
from forge.archives.whole.tar import joined_tar
from forge.base.text import to_bytes
from forge.git.archive import Source
from forge.git.command import clean_environment
from forge.git.process import pipeline
from forge.records.mirrors import Mirror

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Only git can write GitLab's zip, and it holds each Git LFS file in memory for that.
LARGEST_LFS_FILE_FOR_GIT = 512 * 2**20

_BUFFER_BYTES = 2**18


def whole_bytes(
    files: PartFiles, archive: Archive, snapshots_of: Callable[[Mirror], Snapshots], pool: Pool
) -> Generator[bytes]:
    source = _JoinedSource(**vars(files.source), files=files)
    if archive.is_fast and archive.format in (Format.ZIP, Format.TAR_GZ):

        def reused(each: PartFiles) -> Generator[Piece]:
            return pieces_of(each.source, snapshots_of(each.part.mirror), pool)

        pieces = joined_pieces(files, reused, partial(deflated, pool=pool))
        return encoded(source, archive.format, pieces)
    if archive.is_fast:
        return fast_bytes(source, archive.format, snapshots_of(files.part.mirror), pool)
    if archive.format is Format.ZIP and not _can_git_zip(files):
        return encoded(source, Format.ZIP, _stable_pieces(source, pool))
    return exact_bytes(source, archive.recipe)


def _can_git_zip(files: PartFiles) -> bool:
    sizes = (pointer.size for pointer in files.part.lfs_files.values())
    return not files.part.submodules and max(sizes, default=0) <= LARGEST_LFS_FILE_FOR_GIT


def _stable_pieces(source: Source, pool: Pool) -> Generator[Piece]:
    """For a zip that people may pin, and that git cannot write."""
    top = len(to_bytes(f"{source.stem}/"))
    with reading_tar(source.tar()) as tar:
        for piece in deflated(raw_pieces_of(tar), pool, is_stable=True):
            if name := piece.name[top:]:
                piece.name = name
                yield piece


@dataclass(frozen=True, kw_only=True)
class _JoinedSource(Source):
    """Stands in for `git archive`, so that the usual recipes compress the whole."""

    files: PartFiles

    def tar(
        self, through: Sequence[str] = (), only: Sequence[str] = ()
    ) -> AbstractContextManager[IO[bytes]]:
        chunks = joined_tar(self.files)
        if through:
            return pipeline([through], clean_environment(), self.limits, chunks)
        return _as_file(chunks)

    def zip(self, zone: str) -> AbstractContextManager[IO[bytes]]:
        return self.zip_with_lfs(zone, self.files.lfs_paths())


@contextmanager
def _as_file(chunks: Generator[bytes]) -> Iterator[IO[bytes]]:
    with closing(chunks), io.BufferedReader(_ChunkReader(chunks), _BUFFER_BYTES) as file:
        yield file


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        target = memoryview(buffer)
        chunk = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(target), len(chunk))
        target[:size], self._rest = chunk[:size], chunk[size:]
        return size
