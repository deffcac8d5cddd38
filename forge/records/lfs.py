"""Git LFS objects, and the pointers that stand for them in a repository."""

import re
from typing import NamedTuple

LFS = "lfs"  # the kind of holder of kept files
MAX_POINTER_BYTES = 1023

_POINTER = re.compile(
    rb"\s*version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n"
    rb"(?:ext-\S+ \S+\r?\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\n"
    rb"size ([0-9]{1,18})\s*"
)


class Pointer(NamedTuple):
    oid: str  # the content's SHA-256
    size: int

    @property
    def holder(self) -> str:
        return f"{LFS}:{self.oid}"


def parse_pointer(content: bytes) -> Pointer | None:
    match = _POINTER.fullmatch(content) if len(content) <= MAX_POINTER_BYTES else None
    return Pointer(match[1].decode(), int(match[2])) if match else None
