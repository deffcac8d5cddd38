"""Chooses the encoder for a format."""

import hashlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

from zlib_ng import zlib_ng

from forge import __version__
from forge.archives import tarstream
from forge.archives.fast import bzip2, gzip, zip
from forge.archives.fast.pieces import PIECE_BYTES, Bytes, Piece, Top
from forge.archives.fast.pool import Pool
from forge.archives.fast.reuse import pieces_of
from forge.archives.fast.snapshots import Snapshots
from forge.archives.formats import Format
from forge.base.text import to_bytes
from forge.git.archive import Source
from forge.git.command import require_git
from forge.git.repository import open_repository

# An archive's bytes depend on these, but not on the number of threads or on any snapshot.
VERSION = f"{__version__} pieces {zlib_ng.ZLIBNG_RUNTIME_VERSION}"

_CHUNK_BYTES = 2**18


def snapshot_version() -> str:
    """Covers git's version too, since another git may apply attributes in another way."""
    return hashlib.sha256(f"{VERSION} {require_git()}".encode()).hexdigest()[:16]


def fast_bytes(
    source: Source, archive_format: Format, snapshots: Snapshots, pool: Pool
) -> Generator[bytes]:
    if archive_format in (Format.ZIP, Format.TAR_GZ):
        yield from encoded(source, archive_format, pieces_of(source, snapshots, pool))
    elif archive_format is Format.TAR_BZ2:
        with source.tar() as tar:
            yield from bzip2.encode(tar, pool)
    else:
        with source.tar() as tar:
            yield from tarstream.pieces(tar, PIECE_BYTES)


def encoded(source: Source, archive_format: Format, pieces: Generator[Piece]) -> Generator[bytes]:
    """A zip or a tar.gz of these pieces."""
    encode = zip.encode if archive_format is Format.ZIP else gzip.encode
    with closing(pieces):
        yield from _in_chunks(encode(_top_of(source), pieces))


def _top_of(source: Source) -> Top:
    with open_repository(source.repository) as repository:
        committed_at = repository.commit(source.commit_id).committed_at
    return Top(to_bytes(f"{source.stem}/"), committed_at, source.commit_id)


def _in_chunks(parts: Iterable[Bytes]) -> Iterator[bytes]:
    chunk, size = [], 0
    for part in parts:
        chunk.append(part)
        size += len(part)
        if size >= _CHUNK_BYTES:
            yield b"".join(chunk)
            chunk, size = [], 0
    yield b"".join(chunk)
