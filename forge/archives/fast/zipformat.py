"""The records of a zip file (APPNOTE 6.3), with zip64 wherever a number needs it."""

import functools
import stat
import struct
import time

import msgspec

from forge.archives import tarstream

STORED, DEFLATED = 0, 8

_MAX_16, _MAX_32 = 0xFFFF, 0xFFFFFFFF
# Use zip64 from a little below 4 GiB: deflate can grow its input, and a streamed entry's header is
# written before its compressed size is known.
_STREAMED_ZIP64_FROM = 2**32 - 2**28
_HAS_DESCRIPTOR, _UTF8_NAME = 1 << 3, 1 << 11
_MADE_ON_UNIX = 3 << 8 | 45
_DOS_FOLDER = 0x10
_DOS_EARLIEST, _DOS_LATEST = 315532800, 4354819198  # 1980 and 2107

_LOCAL = struct.Struct("<4sHHHIIIIHH")
_CENTRAL = struct.Struct("<4sHHHHIIIIHHHHHII")


class Member(msgspec.Struct, gc=False):
    name: bytes
    kind: bytes  # as in a tar header
    mode: int
    modified_at: int
    method: int = STORED
    crc: int = 0
    packed_size: int = 0
    size: int = 0
    streamed: bool = False  # the CRC and sizes follow the content

    @property
    def is_zip64(self) -> bool:
        return self.size >= _STREAMED_ZIP64_FROM


@functools.lru_cache(maxsize=8)
def _times(seconds: int) -> tuple[int, bytes]:
    """The DOS date and time, in UTC, and the extra field that holds the true time."""
    at = time.gmtime(min(max(seconds, _DOS_EARLIEST), _DOS_LATEST))
    date = (at.tm_year - 1980) << 9 | at.tm_mon << 5 | at.tm_mday
    clock = at.tm_hour << 11 | at.tm_min << 5 | at.tm_sec // 2
    return date << 16 | clock, struct.pack("<HHBi", 0x5455, 5, 1, min(max(seconds, 0), 2**31 - 1))


def _flags(member: Member) -> int:
    flags = _HAS_DESCRIPTOR if member.streamed else 0
    if not member.name.isascii():
        try:
            member.name.decode()
        except UnicodeDecodeError:
            return flags
        return flags | _UTF8_NAME
    return flags


def _attributes(member: Member) -> int:
    if member.kind == tarstream.FOLDER:
        return (stat.S_IFDIR | 0o755) << 16 | _DOS_FOLDER
    if member.kind == tarstream.LINK:
        return (stat.S_IFLNK | 0o777) << 16
    return (stat.S_IFREG | (0o755 if member.mode & 0o100 else 0o644)) << 16


def _zip64_extra(*numbers: int) -> bytes:
    return struct.pack(f"<HH{len(numbers)}Q", 1, 8 * len(numbers), *numbers) if numbers else b""


def local_header(member: Member) -> bytes:
    name = member.name
    dos_time, extra = _times(member.modified_at)
    numbers = (0, 0, 0) if member.streamed else (member.crc, member.packed_size, member.size)
    if member.is_zip64:
        numbers, extra = (0, _MAX_32, _MAX_32), _zip64_extra(0, 0) + extra
    fields = (45 if member.is_zip64 else 20, _flags(member), member.method, dos_time, *numbers)
    return _LOCAL.pack(b"PK\3\4", *fields, len(name), len(extra)) + name + extra


def descriptor(member: Member) -> bytes:
    layout = "<4sIQQ" if member.is_zip64 else "<4sIII"
    return struct.pack(layout, b"PK\7\x08", member.crc, member.packed_size, member.size)


def central_header(member: Member, offset: int) -> bytes:
    name = member.name
    dos_time, extra = _times(member.modified_at)
    sizes, large = (member.packed_size, member.size), []
    if member.is_zip64 or offset >= _MAX_32:
        sizes, large = (_MAX_32, _MAX_32), [member.size, member.packed_size, offset]
        offset, extra = _MAX_32, _zip64_extra(*large) + extra
    header = _CENTRAL.pack(
        b"PK\1\2",
        _MADE_ON_UNIX,
        45 if large else 20,
        _flags(member),
        member.method,
        dos_time,
        member.crc,
        *sizes,
        len(name),
        len(extra),
        0,
        0,
        0,
        _attributes(member),
        offset,
    )
    return header + name + extra


def ending(count: int, size: int, offset: int, comment: bytes) -> bytes:
    """What follows a central directory of `count` records and `size` bytes at `offset`."""
    records = b""
    if count >= _MAX_16 or max(size, offset) >= _MAX_32:
        numbers = (count, count, size, offset)
        records += struct.pack("<4sQHHII4Q", b"PK\6\6", 44, _MADE_ON_UNIX, 45, 0, 0, *numbers)
        records += struct.pack("<4sIQI", b"PK\6\7", 0, offset + size, 1)
    count, size, offset = min(count, _MAX_16), min(size, _MAX_32), min(offset, _MAX_32)
    numbers = (count, count, size, offset)
    return records + struct.pack("<4sHHHHIIH", b"PK\5\6", 0, 0, *numbers, len(comment)) + comment
