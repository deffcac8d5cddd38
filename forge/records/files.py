"""Kept files, and the digests by which people name bytes."""

from typing import Literal, NamedTuple


class Digest(NamedTuple):
    algorithm: Literal["sha256", "sha512"]
    hex: str  # in lower case

    def __str__(self) -> str:
        return f"SHA-{self.algorithm.removeprefix('sha')} {self.hex}"


class Holding(NamedTuple):
    """One thing of a mirror that needs a kept file."""

    holder: str  # its kind, a colon and a short id, such as `archive:KEY`
    sha256: str
    size: int
    name: str  # what to call the file in a message
