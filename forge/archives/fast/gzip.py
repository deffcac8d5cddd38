"""Writes tar.gz as a single gzip member, because some readers silently ignore any later ones."""

import struct
from collections.abc import Iterator
from typing import IO

from forge.archives.fast.deflate import PIECE_BYTES, Deflation
from forge.archives.fast.pool import Pool
from forge.archives.tarstream import pieces

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"  # deflate, no name, no time, Unix


def encode(tar: IO[bytes], pool: Pool) -> Iterator[bytes]:
    deflation = Deflation(pieces(tar, PIECE_BYTES), pool)
    yield _HEADER
    yield from deflation
    yield struct.pack("<II", deflation.crc, deflation.size % 2**32)
