"""A pin: an address of a mirror that gives one kept file, whatever else changes."""

from enum import StrEnum
from typing import NamedTuple

from forge.records.files import Digest


class Origin(StrEnum):
    SITE = "site"  # one of our own recipes gave the bytes, or a file that was here already
    UPSTREAM = "upstream"


class Pin(NamedTuple):
    key: str  # of the address below its mirror
    url_key: str  # of the whole URL, for when that no longer leads to the mirror
    url: str
    sha256: str
    sha512: str
    size: int
    file_name: str
    content_type: str
    origin: Origin
    commit_ids: list[str]  # `forge forget` of any of these ends the pin
    pinned_at: int

    @property
    def holder(self) -> str:
        return f"pin:{self.key}"

    def has(self, digest: Digest) -> bool:
        return digest.hex == (self.sha256 if digest.algorithm == "sha256" else self.sha512)
