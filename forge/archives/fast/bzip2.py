"""One bzip2 stream, spliced from blocks that are compressed on several threads."""

import bz2
from collections.abc import Iterator
from typing import IO, NamedTuple

from forge.archives.fast.pool import Pool
from forge.archives.tarstream import pieces

# bzip2 first applies run-length coding, which can grow the input by a quarter. A piece of this size
# still fits into one 900 kB block after that.
PIECE_BYTES = 700_000

_HEADER = b"BZh9"
_END_MARK = 0x177245385090
_TRAILER_BITS = 48 + 32


class _Block(NamedTuple):
    bits: int
    length: int
    crc: int


def _trailer(crc: int) -> int:
    return _END_MARK << 32 | crc


def _compress(piece: bytes) -> _Block:
    body = bz2.compress(piece, 9)[len(_HEADER) :]
    crc = int.from_bytes(body[6:10])
    # A block can end at any bit, so find its end by looking for the stream's trailer. In a stream
    # of one block, the trailer holds that block's CRC.
    tail = int.from_bytes(body[-11:])
    for padding in range(8):
        if (tail >> padding) % 2**_TRAILER_BITS == _trailer(crc):
            extra = padding + _TRAILER_BITS
            return _Block(int.from_bytes(body) >> extra, 8 * len(body) - extra, crc)
    raise ValueError("libbz2 did not put the piece into a single block")


def encode(tar: IO[bytes], pool: Pool) -> Iterator[bytes]:
    yield _HEADER
    spare = spare_length = 0  # the last bits so far, which do not fill a byte yet
    crc = 0
    for block in pool.map(_compress, pieces(tar, PIECE_BYTES)):
        crc = ((crc << 1 | crc >> 31) ^ block.crc) % 2**32
        bits = spare << block.length | block.bits
        whole_bytes, spare_length = divmod(spare_length + block.length, 8)
        spare = bits & ((1 << spare_length) - 1)
        yield (bits >> spare_length).to_bytes(whole_bytes)
    padding = -spare_length % 8
    ending = (spare << _TRAILER_BITS | _trailer(crc)) << padding
    yield ending.to_bytes((spare_length + _TRAILER_BITS + padding) // 8)
