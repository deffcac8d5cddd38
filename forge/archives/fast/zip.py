"""Writes a zip: each file's pieces behind a header, and the directory at the end."""

import tempfile
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice

from zlib_ng import zlib_ng

from forge.archives import tarstream
from forge.archives.fast.pieces import LAST_BLOCK, PIECE_BYTES, Bytes, Piece, Top
from forge.archives.fast.zipformat import Records, ending

_DIRECTORY_IN_MEMORY = 2**21
_DIRECTORY_STEP = 2**16


def encode(top: Top, pieces: Iterable[Piece], offset: int = 0) -> Iterator[Bytes]:
    """`offset` is the number of bytes that come before these entries."""
    records = Records(top)
    rest = chain([top.piece], pieces)  # `_streamed` takes a large file's later pieces from it
    count = 0
    directory = bytearray()
    with tempfile.SpooledTemporaryFile(_DIRECTORY_IN_MEMORY) as earlier:
        for piece in rest:
            if piece.size > PIECE_BYTES:
                length, listed = yield from _streamed(records, piece, rest, offset)
            else:
                entry, listed = records.whole(piece, offset)
                length = len(entry)
                yield entry
            count, offset = count + 1, offset + length
            directory += listed
            if len(directory) >= _DIRECTORY_STEP:
                earlier.write(directory)
                directory.clear()
        earlier.write(directory)
        size = earlier.tell()
        earlier.seek(0)
        yield from tarstream.pieces(earlier, PIECE_BYTES)
        yield ending(count, size, offset, top.commit_id.encode())


def _streamed(
    records: Records, first: Piece, rest: Iterator[Piece], offset: int
) -> Generator[Bytes, None, tuple[int, bytes]]:
    """Returns the number of bytes written, and the entry's record in the directory."""
    header = records.before_pieces(first)
    yield header
    crc, packed_size = 0, len(LAST_BLOCK)
    for piece in chain([first], islice(rest, (first.size - 1) // PIECE_BYTES)):
        yield piece.data
        crc = zlib_ng.crc32_combine(crc, piece.crc, piece.length)
        packed_size += len(piece.data)
    descriptor, listed = records.after_pieces(first, crc, packed_size, offset)
    yield LAST_BLOCK + descriptor
    return len(header) + packed_size + len(descriptor), listed
