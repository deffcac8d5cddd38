"""What a client asked for and did not get."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """What was lacking. Stored in the database, and public in `forge misses --json`."""

    NO_MIRROR = "no_mirror"
    NO_REF = "no_ref"
    NO_PATH = "no_path"
    NO_PULL = "no_pull"
    NO_ASSET = "no_asset"
    NO_LFS_OBJECT = "no_lfs_object"
    NO_SUBMODULE = "no_submodule"
    PULLS_OFF = "pulls_off"
    RELEASES_OFF = "releases_off"
    LFS_OFF = "lfs_off"
    OTHER_CHECKSUM = "other_checksum"
    NOT_FETCHED = "not_fetched"
    OVER_RATE = "over_rate"
    TOO_LARGE = "too_large"
    OVER_DISK = "over_disk"


class Miss(NamedTuple):
    """The requests for one address that failed for one reason. Its texts are untrusted."""

    address: str  # on this site, escaped, with only the query arguments that shape the answer
    reason: Reason
    # The mirror's name. Without a mirror, `HOST/PATH` or `PATH`, as the address spells it.
    repository: str
    mirror_id: int | None
    requests: int
    first_at: int
    last_at: int


class MissedRepository(NamedTuple):
    """All the misses of one repository that have one reason."""

    repository: str
    reason: Reason
    requests: int
    addresses: int
    first_at: int
    last_at: int
    example: str  # one of the addresses
