"""Joins git's tars into one, and puts content in place of Git LFS pointers.

Each entry keeps git's own bytes. So without submodules the result is what `git archive` gives with
Git LFS installed, as on GitLab, but no file is ever in memory whole. These bytes must never change.
"""

from collections.abc import Generator, Iterator
from contextlib import closing

from forge.archives.fast import tarformat
from forge.archives.fast.pieces import PIECE_BYTES, Piece
from forge.archives.tarstream import BLOCK_BYTES, Entry, TarReader, reading_tar
from forge.archives.whole.files import PartFiles
from forge.base.text import to_bytes

_SIZE, _CHECKSUM = slice(124, 136), slice(148, 156)


def joined_tar(files: PartFiles) -> Generator[bytes]:
    size = 0
    with closing(_entries(files, is_top=True)) as chunks:
        for chunk in chunks:
            size += len(chunk)
            yield chunk
    yield tarformat.ending(size)


def _entries(files: PartFiles, *, is_top: bool) -> Generator[bytes]:
    top = to_bytes(f"{files.source.stem}/")
    with reading_tar(files.source.tar()) as tar:
        reader = TarReader(tar)
        for entry in reader:
            name = entry.name.removeprefix(top)
            if not (name or is_top):  # the parent has written this folder, and its own commit's id
                continue
            if content := files.lfs_content(name):
                reader.skip(entry.size)
                with content:
                    yield _resized(reader.headers, entry, content.size)
                    yield from content.pieces()
                    yield tarformat.padding(content.size)
            else:
                yield from _copied(reader, entry)
            if inner := files.submodule(name):
                yield from _entries(inner, is_top=False)


def _copied(reader: TarReader, entry: Entry) -> Iterator[bytes]:
    yield reader.headers
    if entry.size:
        yield from reader.read_in_pieces(entry.size, PIECE_BYTES)
        yield tarformat.padding(entry.size)


def _resized(headers: bytes, entry: Entry, size: int) -> bytes:
    if size > tarformat.LARGEST_NUMBER:
        piece = Piece(entry.name, entry.kind, entry.mode, size)
        return tarformat.header(b"", piece, entry.modified_at)
    header = bytearray(headers[-BLOCK_BYTES:])
    header[_SIZE], header[_CHECKSUM] = b"%011o\0" % size, b" " * 8
    header[_CHECKSUM] = b"%07o\0" % sum(header)
    return headers[:-BLOCK_BYTES] + header
