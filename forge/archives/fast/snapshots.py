"""Keeps the pieces of a few of a mirror's commits, one file of the cache for each commit.

A snapshot is the commit's id, and then batches of pieces, each behind its length and CRC. A CRC
covers all that came before it too, so a batch that is sound but out of place is noticed as well.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass

import msgspec
from zlib_ng import zlib_ng

from forge.archives.fast.pieces import PIECE_BYTES, Piece
from forge.base.content import Content
from forge.cache.draft import Draft
from forge.cache.folder import Cache, Key, Shelf

SNAPSHOTS_OF_A_MIRROR = 3

_ID_BYTES = 40
_FRAME = struct.Struct("<II")
_MOST_BATCH_BYTES = 4 * PIECE_BYTES
_BYTES_AROUND_A_PIECE = 32  # its numbers and their framing, roughly
_DECODER = msgspec.msgpack.Decoder(list[Piece])


class DamagedError(Exception):
    """A snapshot does not hold what was written to it."""


@dataclass(frozen=True)
class Snapshot:
    key: Key
    commit_id: str
    content: Content

    def pieces(self) -> Iterator[Piece]:
        """Checks each batch before it gives any piece of it."""
        crc = zlib_ng.crc32(self.commit_id.encode())
        try:
            self.content.seek(_ID_BYTES)
            while frame := self.content.read(_FRAME.size):
                length, expected = _FRAME.unpack(frame)
                batch = self.content.read(min(length, _MOST_BATCH_BYTES))
                if (crc := zlib_ng.crc32(batch, crc)) != expected:
                    raise DamagedError
                yield from _DECODER.decode(batch)
        except (OSError, struct.error, msgspec.DecodeError) as error:
            raise DamagedError from error


@dataclass(frozen=True)
class Snapshots:
    cache: Cache
    shelf: Shelf
    version: str  # of all that shapes a piece
    is_current: Callable[[Shelf], bool]

    def _keys(self) -> list[Key]:
        """The one used most recently first, and unused ones last."""
        names = (f"{self.version}-{n}.pieces" for n in range(SNAPSHOTS_OF_A_MIRROR))
        keys = [Key(self.shelf, name) for name in names]
        return sorted(keys, key=self.cache.last_used, reverse=True)

    def opened(self, cleanup: ExitStack) -> Iterator[Snapshot]:
        for key in self._keys():
            if content := self.cache.find(key, is_use=False):
                cleanup.enter_context(closing(content))
                with suppress(OSError):
                    yield Snapshot(key, content.read(_ID_BYTES).decode("latin-1"), content)

    def note_use(self, snapshot: Snapshot) -> None:
        if content := self.cache.find(snapshot.key):
            content.close()

    def discard(self, snapshot: Snapshot) -> None:
        self.cache.discard(snapshot.key)

    def drafting(self) -> AbstractContextManager[Draft | None]:
        """A draft to replace the snapshot used longest ago. None while another build writes it."""
        return self.cache.replacing(self._keys()[-1], self.is_current)


def recorded(draft: Draft, commit_id: str, pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Writes the pieces to a snapshot as they pass."""
    draft.write([commit_id.encode()])
    crc = zlib_ng.crc32(commit_id.encode())
    for batch in _batches(pieces):
        encoded = msgspec.msgpack.encode(batch)
        crc = zlib_ng.crc32(encoded, crc)
        draft.write([_FRAME.pack(len(encoded), crc) + encoded])
        yield from batch


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece.name) + len(piece.data) + _BYTES_AROUND_A_PIECE
        if size >= PIECE_BYTES // 4:
            yield batch
            batch, size = [], 0
    yield batch
