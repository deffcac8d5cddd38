"""What an exact archive hashed to."""

from typing import NamedTuple


class Checksum(NamedTuple):
    """What an exact archive hashed to when it was first built, and when it was last built."""

    key: str
    file_name: str
    first_sha256: str
    first_built_at: int
    sha256: str
    size: int

    @property
    def changed(self) -> bool:
        return self.sha256 != self.first_sha256
