"""An archive's entries, each deflated by itself, so that any zip or tar.gz can be joined from them.

A piece's bytes depend only on its own file. It ends on a byte boundary and leaves the stream open.
"""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

import msgspec
from zlib_ng import zlib_ng

from forge.archives.fast.pool import Pool
from forge.archives.tarstream import FOLDER, TarReader

PIECE_BYTES = 2**20
LAST_BLOCK = b"\x03\x00"  # an empty one, which ends a deflate stream
RAW_DEFLATE = -15

_LEVEL = 4  # within 3% of the size that git's own compression gives
_STABLE_LEVEL = 6
_WINDOW_BYTES = 2**15
_ENTRY_BYTES = 512  # counted for each, so that a batch of empty files is bounded too

Bytes = bytes | memoryview


class Piece(msgspec.Struct, array_like=True, gc=False):
    """A folder, a link, a file, or up to `PIECE_BYTES` of a larger file."""

    name: bytes  # below the top folder; a folder's ends in a slash
    kind: bytes  # as in a tar header
    mode: int
    size: int = 0  # of the whole file
    data: memoryview = memoryview(b"")  # deflated, or a link's target
    start: int = 0  # in the file
    crc: int = 0  # of this part of the file

    @property
    def length(self) -> int:
        return min(self.size - self.start, PIECE_BYTES)


# A piece whose data is not deflated yet, and the bytes that come before it in its file.
RawPiece = tuple[Piece, Bytes]


def raw_pieces_of(tar: IO[bytes]) -> Iterator[RawPiece]:
    """A tar's entries, sorted by name. Git's own order differs only for submodules."""
    reader = TarReader(tar)
    folders: list[Piece] = []  # git writes the submodule `a/` before the file `a.txt`
    for name, kind, mode, _, size, link_target in reader:
        while folders and folders[-1].name <= name:
            yield folders.pop(), b""
        if kind == FOLDER:
            folders.append(Piece(name, kind, mode))
        elif size <= PIECE_BYTES:
            data = reader.read(size)
            yield Piece(name, kind, mode, size, data if size else memoryview(link_target)), b""
        else:
            yield from cut(Piece(name, kind, mode, size), reader.read_in_pieces(size, PIECE_BYTES))
    yield from ((folder, b"") for folder in reversed(folders))


def cut(file: Piece, content: Iterable[bytes]) -> Iterator[RawPiece]:
    """One file's pieces. Each chunk of `content` but the last must have `PIECE_BYTES`."""
    before = b""
    for number, chunk in enumerate(content):
        data, start = memoryview(chunk), number * PIECE_BYTES
        yield Piece(file.name, file.kind, file.mode, file.size, data, start), before
        before = chunk[-_WINDOW_BYTES:]


def deflated(raw: Iterable[RawPiece], pool: Pool, *, is_stable: bool = False) -> Iterator[Piece]:
    """`is_stable` takes the slower zlib, whose bytes do not change with its version."""
    for pieces in pool.map(partial(_deflate, is_stable=is_stable), _batches(raw)):
        yield from pieces


def _batches(raw_pieces: Iterable[RawPiece]) -> Iterator[list[RawPiece]]:
    batch, size = [], 0
    for piece, before in raw_pieces:
        batch.append((piece, before))
        size += len(piece.data) + _ENTRY_BYTES
        if size >= PIECE_BYTES // 2:
            yield batch
            batch, size = [], 0
    yield batch


def _deflate(batch: list[RawPiece], *, is_stable: bool) -> list[Piece]:
    library, level = (zlib, _STABLE_LEVEL) if is_stable else (zlib_ng, _LEVEL)
    for piece, before in batch:
        if piece.size:
            piece.crc = zlib_ng.crc32(piece.data)
            compressor = library.compressobj(level, zlib.DEFLATED, RAW_DEFLATE, zdict=before)
            packed = compressor.compress(piece.data) + compressor.flush(zlib.Z_SYNC_FLUSH)
            piece.data = memoryview(packed)
    return [piece for piece, _ in batch]


class Top(msgspec.Struct, frozen=True):
    """What an archive says beyond its entries."""

    folder: bytes  # with its slash
    modified_at: int
    commit_id: str

    @property
    def piece(self) -> Piece:
        return Piece(b"", FOLDER, 0o775)
