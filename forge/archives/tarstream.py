"""Reads the tar stream that `git archive` writes, several times as fast as `tarfile` does."""

import functools
import struct
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, NamedTuple

FILE, LINK, FOLDER = b"0", b"2", b"5"
LOCAL_PAX, GLOBAL_PAX = b"x", b"g"
BLOCK_BYTES = 512

# Name, mode, size, time, checksum, kind, link target and prefix. The other fields are skipped.
_HEADER = struct.Struct("100s7s17x11sx11sx8sc100s88x155s12x")
_END = bytes(BLOCK_BYTES)
_MAX_PAX_BYTES = 2**20
_MAX_TEXT_BYTES = 2**16 - 1  # of a name or the comment, in a zip
_ADLER_MODULUS = 65521
_SKIPPED_AT_ONCE = 2**20


class BadTarError(Exception):
    """The stream ended early, or is not what git writes."""


class Entry(NamedTuple):
    name: bytes
    kind: bytes
    mode: int
    modified_at: int
    size: int
    link_target: bytes


def pieces(stream: IO[bytes], size: int) -> Iterator[bytes]:
    return iter(functools.partial(stream.read, size), b"")


@contextmanager
def reading_tar(git: AbstractContextManager[IO[bytes]]) -> Iterator[IO[bytes]]:
    """If the stream ends early because git failed, git's own message is the one to raise."""
    with git as tar:
        try:
            yield tar
        except BadTarError as error:
            if tar.read(1):
                raise
            cut_short = error
        else:
            return
    raise cut_short


class TarReader:
    """After each entry, the caller takes its content through `read`, `read_in_pieces` or `skip`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._global: dict[bytes, bytes] = {}
        self.headers = b""  # all that lay between the previous entry's content and this one's

    @property
    def comment(self) -> bytes:
        """Git stores the commit's id here."""
        return self._global.get(b"comment", b"")

    def __iter__(self) -> Iterator[Entry]:
        local: dict[bytes, bytes] = {}
        earlier = b""
        while (header := self._exactly(BLOCK_BYTES)) != _END:
            try:
                entry = _parse_header(header, self._global | local if local else self._global)
                if entry.kind in (LOCAL_PAX, GLOBAL_PAX):
                    if entry.size > _MAX_PAX_BYTES:
                        raise ValueError("an extended header is over 1 MiB")
                    padded = self._exactly(entry.size + -entry.size % BLOCK_BYTES)
                    earlier += header + padded
                    records = _parse_pax(padded[: entry.size])
                    if entry.kind == LOCAL_PAX:
                        local.update(records)
                    else:
                        self._global.update(records)
                    continue
            except ValueError as error:
                raise BadTarError(f"bad tar header: {error}") from None
            self.headers = earlier + header
            local, earlier = {}, b""
            yield entry
        for _ in pieces(self._stream, 2**16):  # the padding, which git must be able to write
            pass

    def read(self, size: int) -> memoryview:
        return memoryview(self._exactly(size + -size % BLOCK_BYTES))[:size]

    def read_in_pieces(self, size: int, piece_size: int) -> Iterator[bytes]:
        for start in range(0, size, piece_size):
            yield self._exactly(min(piece_size, size - start))
        self._exactly(-size % BLOCK_BYTES)

    def skip(self, size: int) -> None:
        for _ in self.read_in_pieces(size, _SKIPPED_AT_ONCE):
            pass

    def _exactly(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise BadTarError("the tar stream ends early")
        return data


def _parse_header(header: bytes, pax: dict[bytes, bytes]) -> Entry:
    name, mode, size, modified_at, checksum, kind, link, prefix = _HEADER.unpack(header)
    # Adler-32's low half is one more than the sum of the bytes, and far quicker than `sum`. The
    # checksum's own field counts as spaces.
    total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(checksum) + 8 * ord(" ")
    if (total - int(checksum.partition(b"\0")[0], 8)) % _ADLER_MODULUS:
        raise ValueError("wrong checksum")
    name = name.partition(b"\0")[0]
    if prefix[0]:
        name = prefix.partition(b"\0")[0] + b"/" + name
    size = int(pax[b"size"]) if b"size" in pax else int(size, 8)
    if not 0 <= size < 2**63:
        raise ValueError("impossible size")
    target = b""
    if kind == LINK:
        target = pax.get(b"linkpath") or link.partition(b"\0")[0]
    return Entry(
        pax.get(b"path", name),
        kind,
        int(mode, 8),
        int(pax[b"mtime"]) if b"mtime" in pax else int(modified_at, 8),
        size,
        target,
    )


def _parse_pax(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Records have the form `LENGTH KEY=VALUE\\n`, where the length counts all of it."""
    while data:
        digits, _, _ = data[:20].partition(b" ")
        length = int(digits)
        if not len(digits) < length <= len(data):
            raise ValueError("bad length of an extended record")
        key, _, value = data[len(digits) + 1 : length - 1].partition(b"=")
        if len(value) > _MAX_TEXT_BYTES:
            raise ValueError("a name is 64 KiB or longer")
        yield key, value
        data = data[length:]
