"""The recorded checksums of exact archives."""

from typing import NamedTuple

from forge.records.files import Holding

ARCHIVE = "archive"  # the kind of holder of kept files


def holder_of(key: str) -> str:
    return f"{ARCHIVE}:{key}"


class Checksum(NamedTuple):
    """What an exact archive hashed to when it was first built, and when it was last built."""

    key: str
    commit_id: str
    file_name: str
    first_sha256: str
    first_built_at: int
    sha256: str
    size: int
    kept: bool = False  # its file was put among the kept files
    provisional: bool = False  # made by a git too old for it, so a later build may replace it

    @property
    def changed(self) -> bool:
        return self.sha256 != self.first_sha256

    @property
    def holding(self) -> Holding:
        return Holding(holder_of(self.key), self.sha256, self.size, self.file_name)
