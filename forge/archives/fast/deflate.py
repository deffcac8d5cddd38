"""One deflate stream, compressed in pieces on several threads."""

from collections.abc import Iterable, Iterator

from deflate import deflate_compress
from zlib_ng import zlib_ng

from forge.archives.fast.pool import Pool

PIECE_BYTES = 2**20
# Both stay within 5% of the size that git's own compression gives.
_ZLIB_LEVEL = 4
_LIBDEFLATE_LEVEL = 3

_WINDOW_BYTES = 2**15
_RAW = -15
_EMPTY_FINAL_BLOCK = b"\x03\x00"


def deflate_whole(data: bytes | memoryview) -> memoryview:
    """libdeflate cannot stream, but on a small file it takes a third less time than zlib-ng."""
    return memoryview(deflate_compress(data, _LIBDEFLATE_LEVEL))


def _deflate_piece(primed: tuple[bytes, bytes]) -> bytes:
    before, piece = primed
    compressor = zlib_ng.compressobj(_ZLIB_LEVEL, zlib_ng.DEFLATED, _RAW, zdict=before)
    # A sync flush ends on a byte boundary without ending the stream, so pieces can be joined.
    return compressor.compress(piece) + compressor.flush(zlib_ng.Z_SYNC_FLUSH)


class Deflation:
    """Iterating gives the stream; afterwards `crc` and `size` describe the input."""

    def __init__(self, pieces: Iterable[bytes], pool: Pool) -> None:
        self._pieces = pieces
        self._pool = pool
        self.crc = 0
        self.size = 0

    def __iter__(self) -> Iterator[bytes]:
        yield from self._pool.map(_deflate_piece, self._primed())
        yield _EMPTY_FINAL_BLOCK

    def _primed(self) -> Iterator[tuple[bytes, bytes]]:
        before = b""
        for piece in self._pieces:
            self.crc = zlib_ng.crc32(piece, self.crc)
            self.size += len(piece)
            yield before, piece
            before = piece[-_WINDOW_BYTES:]
