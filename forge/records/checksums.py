"""The recorded checksums of archives."""

from typing import NamedTuple

from forge.records.files import Holding

ARCHIVE = "archive"  # the kind of holder of kept files


def holder_of(key: str) -> str:
    return f"{ARCHIVE}:{key}"


def key_of(holder: str) -> str | None:
    kind, _, key = holder.partition(":")
    return key if kind == ARCHIVE else None


class Checksum(NamedTuple):
    """What an archive hashed to when it was first built, and when it was last built."""

    key: str
    commit_id: str
    file_name: str
    first_sha256: str
    first_built_at: int
    sha256: str
    size: int
    kept: bool = False  # its file was put among the kept files
    # A later build may replace this checksum without a warning. That is so for a branch's archive,
    # and for one that was built by a git too old to give the exact bytes.
    provisional: bool = False

    @property
    def changed(self) -> bool:
        return self.sha256 != self.first_sha256

    @property
    def holding(self) -> Holding:
        return Holding(holder_of(self.key), self.sha256, self.size, self.file_name)
