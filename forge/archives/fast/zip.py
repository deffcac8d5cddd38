"""Writes a zip: each file's pieces behind a header, and the directory at the end."""

import tempfile
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice

from zlib_ng import zlib_ng

from forge.archives import tarstream
from forge.archives.fast import zipformat
from forge.archives.fast.pieces import LAST_BLOCK, PIECE_BYTES, Bytes, Piece, Top
from forge.archives.fast.zipformat import DEFLATED, Member

_DIRECTORY_IN_MEMORY = 2**21


def encode(top: Top, pieces: Iterable[Piece], offset: int = 0) -> Iterator[Bytes]:
    """`offset` is the number of bytes that come before these entries."""
    count, rest = 0, chain([top.piece], pieces)
    with tempfile.SpooledTemporaryFile(_DIRECTORY_IN_MEMORY) as directory:
        for piece in rest:
            member = _member(top, piece)
            header = zipformat.local_header(member)
            if member.streamed:
                yield header
                length = len(header) + (yield from _streamed(member, chain([piece], rest)))
            else:
                whole = b"".join((header, piece.data, LAST_BLOCK if piece.size else b""))
                yield whole
                length = len(whole)
            directory.write(zipformat.central_header(member, offset))
            count, offset = count + 1, offset + length
        size = directory.tell()
        directory.seek(0)
        yield from tarstream.pieces(directory, PIECE_BYTES)
        yield zipformat.ending(count, size, offset, top.commit_id.encode())


def _member(top: Top, piece: Piece) -> Member:
    member = Member(top.folder + piece.name, piece.kind, piece.mode, top.modified_at)
    if not piece.size:  # a link's target is its content
        member.crc = zlib_ng.crc32(piece.data)
        member.size = member.packed_size = len(piece.data)
    elif piece.size <= PIECE_BYTES:
        member.method, member.size, member.crc = DEFLATED, piece.size, piece.crc
        member.packed_size = len(piece.data) + len(LAST_BLOCK)
    else:
        member.method, member.size, member.streamed = DEFLATED, piece.size, True
    return member


def _streamed(member: Member, pieces: Iterator[Piece]) -> Generator[Bytes, None, int]:
    """Completes the member as its pieces pass, and returns the number of bytes written."""
    for piece in islice(pieces, -(-member.size // PIECE_BYTES)):
        yield piece.data
        member.crc = zlib_ng.crc32_combine(member.crc, piece.crc, piece.length)
        member.packed_size += len(piece.data)
    member.packed_size += len(LAST_BLOCK)
    descriptor = zipformat.descriptor(member)
    yield LAST_BLOCK + descriptor
    return member.packed_size + len(descriptor)
