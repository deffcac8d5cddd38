"""The records of a zip file (APPNOTE 6.3), with zip64 wherever a number needs it."""

import stat
import struct
import time

from zlib_ng import zlib_ng

from forge.archives.fast.pieces import LAST_BLOCK, Piece, Top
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


class Records:
    """For the entries of one archive, which share a time and a top folder."""

    def __init__(self, top: Top) -> None:
        self._top = top.folder
        at = time.gmtime(min(max(top.modified_at, _DOS_EARLIEST), _DOS_LATEST))
        date = (at.tm_year - 1980) << 9 | at.tm_mon << 5 | at.tm_mday
        self._time = date << 16 | at.tm_hour << 11 | at.tm_min << 5 | at.tm_sec // 2
        # That is in UTC, and to two seconds. This field holds the true time.
        self._extra = struct.pack("<HHBi", 0x5455, 5, 1, min(max(top.modified_at, 0), 2**31 - 1))

    def whole(self, piece: Piece, offset: int) -> tuple[bytes, bytes]:
        """An entry of one piece as it lies in the file, and its record in the directory."""
        name, data, size, extra = self._top + piece.name, piece.data, piece.size, self._extra
        if size:
            method, crc, packed_size, end = (
                _DEFLATED,
                piece.crc,
                len(data) + len(LAST_BLOCK),
                LAST_BLOCK,
            )
        else:  # a link's target is its content
            size = packed_size = len(data)
            method, crc, end = _STORED, zlib_ng.crc32(data), b""
        flags = 0 if name.isascii() else _encoding_flag(name)
        shared = _SHARED.pack(
            _PLAIN_VERSION, flags, method, self._time, crc, packed_size, size, len(name), len(extra)
        )
        if offset < _MAX_32:  # as nearly always; this is what a reused archive spends its time on
            place = _PLACE.pack(_attributes(piece), offset)
            listed = b"".join((_CENTRAL, shared, place, name, extra))
        else:
            listed = self._listed64(piece, flags, method, crc, (size, packed_size, offset))
        return b"".join((_LOCAL, shared, name, extra, data, end)), listed

    def before_pieces(self, piece: Piece) -> bytes:
        """The header of an entry whose CRC and packed size are known only after its last piece."""
        name, flags = self._top + piece.name, _streamed_flags(self._top + piece.name)
        version, size, extra = _PLAIN_VERSION, 0, self._extra
        if piece.size >= _STREAMED_ZIP64_FROM:
            version, size, extra = _ZIP64_VERSION, _MAX_32, _zip64_extra(0, 0) + extra
        fields = (version, flags, _DEFLATED, self._time, 0, size, size, len(name), len(extra))
        return _LOCAL + _SHARED.pack(*fields) + name + extra

    def after_pieces(
        self, piece: Piece, crc: int, packed_size: int, offset: int
    ) -> tuple[bytes, bytes]:
        """What follows such an entry, and its record in the directory."""
        name, size, extra = self._top + piece.name, piece.size, self._extra
        flags, is_zip64 = _streamed_flags(name), size >= _STREAMED_ZIP64_FROM
        layout = "<4sIQQ" if is_zip64 else "<4sIII"
        descriptor = struct.pack(layout, b"PK\7\x08", crc, packed_size, size)
        if is_zip64 or offset >= _MAX_32:
            numbers = (size, packed_size, offset)
            return descriptor, self._listed64(piece, flags, _DEFLATED, crc, numbers)
        fields = (_PLAIN_VERSION, flags, _DEFLATED, self._time, crc, packed_size, size)
        shared = _SHARED.pack(*fields, len(name), len(extra))
        return descriptor, _CENTRAL + shared + _PLACE.pack(
            _attributes(piece), offset
        ) + name + extra

    def _listed64(
        self, piece: Piece, flags: int, method: int, crc: int, numbers: tuple[int, int, int]
    ) -> bytes:
        """`numbers` are the size, the packed size and the offset."""
        name, extra = self._top + piece.name, _zip64_extra(*numbers) + self._extra
        fields = (_ZIP64_VERSION, flags, method, self._time, crc, _MAX_32, _MAX_32)
        shared = _SHARED.pack(*fields, len(name), len(extra))
        return _CENTRAL + shared + _PLACE.pack(_attributes(piece), _MAX_32) + name + extra


def _encoding_flag(name: bytes) -> int:
    try:
        name.decode()
    except UnicodeDecodeError:
        return 0
    return 0 if name.isascii() else _UTF8_NAME


def _streamed_flags(name: bytes) -> int:
    return _HAS_DESCRIPTOR | _encoding_flag(name)


def _attributes(piece: Piece) -> int:
    return _ATTRIBUTES.get(piece.kind) or (_OF_A_PROGRAM if piece.mode & 0o100 else _OF_A_FILE)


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
