"""The records of a zip file (APPNOTE 6.3), with zip64 wherever a number needs it."""

import stat
import struct
import time

from zlib_ng import zlib_ng

from forge.archives.fast.pieces import LAST_BLOCK, PIECE_BYTES, Piece, Top
from forge.archives.tarstream import FOLDER, LINK

_STORED, _DEFLATED = 0, 8
_MAX_16, _MAX_32 = 0xFFFF, 0xFFFFFFFF
# Use zip64 from a little below 4 GiB: deflate can grow its input, and a streamed entry's header is
# written before its compressed size is known.
_STREAMED_ZIP64_FROM = 2**32 - 2**28
_HAS_DESCRIPTOR, _UTF8_NAME = 1 << 3, 1 << 11
_PLAIN_VERSION, _ZIP64_VERSION = 20, 45
_MADE_ON_UNIX = 3 << 8 | _ZIP64_VERSION
_DOS_EARLIEST, _DOS_LATEST = 315532800, 4354819198  # 1980 and 2107
_ATTRIBUTES = {FOLDER: (stat.S_IFDIR | 0o755) << 16 | 0x10, LINK: (stat.S_IFLNK | 0o777) << 16}
_OF_A_FILE, _OF_A_PROGRAM = (stat.S_IFREG | 0o644) << 16, (stat.S_IFREG | 0o755) << 16

_LOCAL = b"PK\3\4"
_CENTRAL = struct.pack("<4sH", b"PK\1\2", _MADE_ON_UNIX)
# In both headers: version, flags, method, time, CRC, both sizes, and lengths of name and extra.
_SHARED = struct.Struct("<HHHIIIIHH")
_PLACE = struct.Struct("<6xII")  # the rest of a central header: attributes and offset

_Fields = tuple[bytes, bytes]  # of both headers: `_SHARED`, and the name with the extra fields


class Records:
    """For the entries of one archive, which share a time and a top folder."""

    def __init__(self, top: Top) -> None:
        self._top = top.folder
        at = time.gmtime(min(max(top.modified_at, _DOS_EARLIEST), _DOS_LATEST))
        date = (at.tm_year - 1980) << 9 | at.tm_mon << 5 | at.tm_mday
        self._time = date << 16 | at.tm_hour << 11 | at.tm_min << 5 | at.tm_sec // 2
        # The DOS time above is in UTC, and to two seconds. This extra field holds the true time.
        self._extra = struct.pack("<HHBi", 0x5455, 5, 1, min(max(top.modified_at, 0), 2**31 - 1))

    def whole(self, piece: Piece, offset: int) -> tuple[bytes, bytes]:
        """An entry of one piece as it lies in the file, and its record in the directory."""
        data = piece.data
        if piece.size:
            crc, size, end = piece.crc, piece.size, LAST_BLOCK
        else:  # a link's target is its content
            crc, size, end = zlib_ng.crc32(data), len(data), b""
        packed_size = len(data) + len(end)
        fields = self._fields(piece, crc, packed_size, size)
        if offset < _MAX_32:
            listed = _listed(piece, fields, offset)
        else:
            listed = self._listed64(piece, crc, packed_size, size, offset)
        return b"".join((_LOCAL, *fields, data, end)), listed

    def before_pieces(self, piece: Piece) -> bytes:
        """The header of an entry whose CRC and packed size are known only after its last piece."""
        if piece.size >= _STREAMED_ZIP64_FROM:
            return _LOCAL + b"".join(self._fields(piece, 0, _MAX_32, _MAX_32, _zip64_extra(0, 0)))
        return _LOCAL + b"".join(self._fields(piece, 0, 0, 0))

    def after_pieces(
        self, piece: Piece, crc: int, packed_size: int, offset: int
    ) -> tuple[bytes, bytes]:
        """What follows such an entry, and its record in the directory."""
        numbers, is_zip64 = (crc, packed_size, piece.size), piece.size >= _STREAMED_ZIP64_FROM
        descriptor = struct.pack("<4sIQQ" if is_zip64 else "<4sIII", b"PK\7\x08", *numbers)
        if is_zip64 or offset >= _MAX_32:
            return descriptor, self._listed64(piece, *numbers, offset)
        return descriptor, _listed(piece, self._fields(piece, *numbers), offset)

    def _listed64(self, piece: Piece, crc: int, packed_size: int, size: int, offset: int) -> bytes:
        zip64 = _zip64_extra(size, packed_size, offset)
        return _listed(piece, self._fields(piece, crc, _MAX_32, _MAX_32, zip64), _MAX_32)

    def _fields(
        self, piece: Piece, crc: int, packed_size: int, size: int, zip64: bytes = b""
    ) -> _Fields:
        name, extra = self._top + piece.name, zip64 + self._extra
        version = _ZIP64_VERSION if zip64 else _PLAIN_VERSION
        method = _DEFLATED if piece.size else _STORED
        flags = _HAS_DESCRIPTOR if piece.size > PIECE_BYTES else 0
        if not name.isascii() and _is_utf8(name):
            flags |= _UTF8_NAME
        fixed = _SHARED.pack(
            version, flags, method, self._time, crc, packed_size, size, len(name), len(extra)
        )
        return fixed, name + extra


def _listed(piece: Piece, fields: _Fields, offset: int) -> bytes:
    of_a_file = _OF_A_PROGRAM if piece.mode & 0o100 else _OF_A_FILE
    place = _PLACE.pack(_ATTRIBUTES.get(piece.kind, of_a_file), offset)
    return b"".join((_CENTRAL, fields[0], place, fields[1]))


def _is_utf8(name: bytes) -> bool:
    try:
        name.decode()
    except UnicodeDecodeError:
        return False
    return True


def _zip64_extra(*numbers: int) -> bytes:
    return struct.pack(f"<HH{len(numbers)}Q", 1, 8 * len(numbers), *numbers)


def ending(count: int, size: int, offset: int, comment: bytes) -> bytes:
    """What follows a central directory of `count` records and `size` bytes at `offset`."""
    records = b""
    if count >= _MAX_16 or max(size, offset) >= _MAX_32:
        versions, numbers = (_MADE_ON_UNIX, _ZIP64_VERSION), (count, count, size, offset)
        records += struct.pack("<4sQHHII4Q", b"PK\6\6", 44, *versions, 0, 0, *numbers)
        records += struct.pack("<4sIQI", b"PK\6\7", 0, offset + size, 1)
    count, size, offset = min(count, _MAX_16), min(size, _MAX_32), min(offset, _MAX_32)
    numbers = (count, count, size, offset)
    return records + struct.pack("<4sHHHHIIH", b"PK\5\6", 0, 0, *numbers, len(comment)) + comment
