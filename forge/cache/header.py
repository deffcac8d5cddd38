"""The line at the start of each cached file, which says how its build ended.

Whoever has the file open can read it, in any process, whatever has happened to the file's path.
"""

import io
import os
from typing import Literal

import msgspec

HEADER_BYTES = 512

_LONGEST_MESSAGE_BYTES = 400


class Building(msgspec.Struct, tag="building"):
    """The builder is writing, or has died if the file's lock is free."""

    substitutes: bool = False  # set before the first byte, for those who follow the build


class Whole(msgspec.Struct, tag="whole"):
    name: str  # so that one file cannot pass for another
    size: int
    crc32: int
    sha256: str | None
    substitutes: bool


class Failed(msgspec.Struct, tag="failed"):
    """Everyone who waited for the build gets this error."""

    cause: Literal["disk full", "busy", "timeout", "too large", "other"]
    message: str


class Abandoned(msgspec.Struct, tag="abandoned"):
    """The builder gave up, as when its commit was forgotten. Those who waited start anew."""


Header = Building | Whole | Failed | Abandoned

_DECODER: msgspec.json.Decoder[Header] = msgspec.json.Decoder(Header)


def read_header(file: io.FileIO) -> Header | None:
    try:
        return _DECODER.decode(os.pread(file.fileno(), HEADER_BYTES, 0))
    except (msgspec.DecodeError, UnicodeError):
        return None


def write_header(file: io.FileIO, header: Header) -> None:
    """Every header has the same size, so one can replace another even on a full disk."""
    if isinstance(header, Failed):
        message = header.message[:_LONGEST_MESSAGE_BYTES]
        while len(msgspec.json.encode(message)) > _LONGEST_MESSAGE_BYTES:
            message = message[:-1]
        header = Failed(header.cause, message)
    os.pwrite(file.fileno(), msgspec.json.encode(header).ljust(HEADER_BYTES - 1) + b"\n", 0)
