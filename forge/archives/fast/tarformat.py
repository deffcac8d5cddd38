"""The headers of a tar file (POSIX ustar and pax), laid out as git lays them out."""

import struct

from forge.archives.fast.pieces import Piece
from forge.archives.tarstream import BLOCK_BYTES, GLOBAL_PAX, LINK, LOCAL_PAX

_RECORD_BYTES = 20 * BLOCK_BYTES
_NAME_BYTES, _PREFIX_BYTES = 100, 155
LARGEST_NUMBER = 8**11 - 1
_PAX_MODE = 0o666

_LAYOUT = struct.Struct("100s48s8sc100s88s167s")  # name, numbers, sum, kind, link, owner and prefix
_NUMBERS = b"%07o\0" + b"0000000\0" * 2 + b"%011o\0%011o\0"  # mode, user, group, size and time
_OWNER = b"ustar\x0000" + b"root".ljust(32, b"\0") * 2 + b"0000000\0" * 2
_SUM_OF_THE_REST = sum(_OWNER + b" " * 8)


def opening(commit_id: str, modified_at: int) -> bytes:
    records = {b"comment": commit_id.encode()}
    if modified_at > LARGEST_NUMBER:
        records[b"mtime"] = b"%d" % modified_at
    return _pax(b"pax_global_header", GLOBAL_PAX, records, modified_at)


def header(top: bytes, piece: Piece, modified_at: int) -> bytes:
    name, size = top + piece.name, piece.size
    link = bytes(piece.data) if piece.kind == LINK else b""
    prefix, records = b"", {}
    if len(name) > _NAME_BYTES:
        cut = name.rfind(b"/", 0, min(len(name) - 1, _PREFIX_BYTES))
        if cut > 0 and len(name) - cut - 1 <= _NAME_BYTES:
            prefix, name = name[:cut], name[cut + 1 :]
        else:
            records[b"path"], name = name, b"long-name.data"
    if len(link) > _NAME_BYTES:
        records[b"linkpath"], link = link, b"see the pax header"
    if size > LARGEST_NUMBER:
        records[b"size"], size = b"%d" % size, 0
    block = _block(name, piece.kind, piece.mode, size, modified_at, link, prefix)
    return _pax(b"pax_header", LOCAL_PAX, records, modified_at) + block if records else block


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK_BYTES)


def ending(size: int) -> bytes:
    """What follows `size` bytes of entries: two empty blocks, and the rest of a record."""
    return bytes(2 * BLOCK_BYTES + -(size + 2 * BLOCK_BYTES) % _RECORD_BYTES)


def _block(
    name: bytes,
    kind: bytes,
    mode: int,
    size: int,
    modified_at: int,
    link: bytes = b"",
    prefix: bytes = b"",
) -> bytes:
    numbers = _NUMBERS % (mode, size, min(modified_at, LARGEST_NUMBER))
    checksum = b"%07o" % sum(name + numbers + kind + link + prefix, _SUM_OF_THE_REST)
    return _LAYOUT.pack(name, numbers, checksum, kind, link, _OWNER, prefix)


def _pax(name: bytes, kind: bytes, records: dict[bytes, bytes], modified_at: int) -> bytes:
    content = b"".join(_pax_record(b" %s=%s\n" % each) for each in records.items())
    block = _block(name, kind, _PAX_MODE, len(content), modified_at)
    return block + content + padding(len(content))


def _pax_record(text: bytes) -> bytes:
    """A record starts with its own length, in which the length's digits count too."""
    length = len(text) + len(str(len(text) + len(str(len(text)))))
    return b"%d%s" % (length, text)
