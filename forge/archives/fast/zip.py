"""A zip of the tar stream's entries: small files deflated in batches, large ones in pieces."""

import tempfile
from collections.abc import Iterator
from typing import IO

from zlib_ng import zlib_ng

from forge.archives.fast import zipformat
from forge.archives.fast.deflate import PIECE_BYTES, Deflation, deflate_whole
from forge.archives.fast.pool import Pool
from forge.archives.fast.zipformat import DEFLATED, STORED, Member
from forge.archives.tarstream import LINK, Entry, TarReader, pieces

_DIRECTORY_IN_MEMORY = 2**21
_ENTRY_OVERHEAD = 512  # so that a batch of empty files is bounded too

Batch = list[tuple[Entry, bytes | memoryview]]


def _pack(batch: Batch) -> tuple[bytes, list[tuple[Member, int]]]:
    """Returns the batch as zip data, and each member with the number of bytes that it takes."""
    parts: list[bytes | memoryview] = []
    members = []
    for entry, content in batch:
        packed: bytes | memoryview = deflate_whole(content) if content else b""
        method = DEFLATED
        if len(packed) >= len(content) or entry.kind == LINK:
            packed, method = content, STORED
        member = Member(entry, method, zlib_ng.crc32(content), len(packed), len(content))
        header = zipformat.local_header(member)
        parts += (header, packed)
        members.append((member, len(header) + len(packed)))
    return b"".join(parts), members


class _Writer:
    def __init__(self, tar: IO[bytes], pool: Pool, directory: IO[bytes]) -> None:
        self._reader = TarReader(tar)
        self._entries = iter(self._reader)
        self._pool = pool
        self._directory = directory
        self._large: Entry | None = None
        self._offset = 0
        self._count = 0

    def __iter__(self) -> Iterator[bytes]:
        while True:
            for data, members in self._pool.map(_pack, self._batches_until_large_file()):
                for member, length in members:
                    self._list(member, length)
                yield data
            if self._large is None:
                break
            yield from self._stream(self._large)
        size = self._directory.tell()
        self._directory.seek(0)
        yield from pieces(self._directory, PIECE_BYTES)
        yield zipformat.ending(self._count, size, self._offset, self._reader.comment)

    def _batches_until_large_file(self) -> Iterator[Batch]:
        self._large = None
        batch: Batch = []
        size = 0
        for entry in self._entries:
            if entry.size > 2 * PIECE_BYTES:
                self._large = entry
                break
            content = self._reader.read(entry.size)
            batch.append((entry, entry.link_target or content))
            size += entry.size + _ENTRY_OVERHEAD
            if size >= PIECE_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    def _stream(self, entry: Entry) -> Iterator[bytes]:
        member = Member(entry, DEFLATED, 0, 0, entry.size, streamed=True)
        header = zipformat.local_header(member)
        yield header
        deflation = Deflation(self._reader.read_in_pieces(entry.size, PIECE_BYTES), self._pool)
        packed_size = 0
        for data in deflation:
            packed_size += len(data)
            yield data
        member = member._replace(crc=deflation.crc, packed_size=packed_size)
        descriptor = zipformat.descriptor(member)
        yield descriptor
        self._list(member, len(header) + packed_size + len(descriptor))

    def _list(self, member: Member, length: int) -> None:
        self._directory.write(zipformat.central_header(member, self._offset))
        self._offset += length
        self._count += 1


def encode(tar: IO[bytes], pool: Pool) -> Iterator[bytes]:
    with tempfile.SpooledTemporaryFile(_DIRECTORY_IN_MEMORY) as directory:
        yield from _Writer(tar, pool, directory)
