"""Chooses the encoder for a format."""

from collections.abc import Callable, Generator, Iterator
from importlib import metadata
from typing import IO

from zlib_ng import zlib_ng

from forge import __version__
from forge.archives import tarstream
from forge.archives.fast import bzip2, gzip, zip
from forge.archives.fast.deflate import PIECE_BYTES
from forge.archives.fast.pool import Pool
from forge.archives.formats import Format
from forge.git.archive import Source

# An archive's bytes depend on these versions, but not on the number of threads.
VERSION = f"{__version__} {zlib_ng.ZLIBNG_RUNTIME_VERSION} {metadata.version('deflate')}"

ENCODERS: dict[Format, Callable[[IO[bytes], Pool], Iterator[bytes]]] = {
    Format.ZIP: zip.encode,
    Format.TAR_GZ: gzip.encode,
    Format.TAR_BZ2: bzip2.encode,
    Format.TAR: lambda tar, _pool: tarstream.pieces(tar, PIECE_BYTES),
}


def fast_bytes(source: Source, archive_format: Format, pool: Pool) -> Generator[bytes]:
    with source.tar() as tar:
        try:
            yield from ENCODERS[archive_format](tar, pool)
        except tarstream.BadTarError as error:
            if tar.read(1):
                raise
            cut_short = error  # if git failed, its own message is the one to raise
        else:
            return
    raise cut_short
