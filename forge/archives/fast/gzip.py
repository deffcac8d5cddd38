"""Writes tar.gz as a single gzip member, because some readers silently ignore any later ones."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain

from zlib_ng import zlib_ng

from forge.archives.fast import tarformat
from forge.archives.fast.pieces import PIECE_BYTES, RAW_DEFLATE, Bytes, Piece, Top

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"  # deflate, no name, no time, Unix
_LEVEL = 1  # for tar's headers, which more effort makes hardly smaller


def encode(top: Top, pieces: Iterable[Piece]) -> Iterator[Bytes]:
    """The tar's headers and padding are deflated here, and go between the pieces."""
    yield _HEADER
    compressor = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, RAW_DEFLATE)
    between = bytearray(tarformat.opening(top.commit_id, top.modified_at))
    crc = size = 0
    for piece in chain([top.piece], pieces):
        if not piece.start:
            between += tarformat.header(top.folder, piece, top.modified_at)
        if between and (piece.size or len(between) > PIECE_BYTES):
            # After a full flush, no later header refers back across the piece.
            yield compressor.compress(between) + compressor.flush(zlib_ng.Z_FULL_FLUSH)
            crc, size = zlib_ng.crc32(between, crc), size + len(between)
            between.clear()
        if piece.size:
            yield piece.data
            length = piece.length
            crc, size = zlib_ng.crc32_combine(crc, piece.crc, length), size + length
            between += tarformat.padding(length)
    between += tarformat.ending(size + len(between))
    yield compressor.compress(between) + compressor.flush()
    yield struct.pack("<II", zlib_ng.crc32(between, crc), (size + len(between)) % 2**32)
