"""Git LFS objects, and the pointers that stand for them in a repository."""

import re
from typing import NamedTuple

from forge.base.errors import Cause
from forge.records.fetching import SMALL_BYTES, Lane

LFS = "lfs"  # the kind of holder of kept files
MAX_POINTER_BYTES = 1023
LASTING_CAUSES = (Cause.MISSING, Cause.TOO_LARGE)  # asking again soon would not help

# What git-lfs accepts, which is more than it writes.
_END = rb"(?:\r?\n)+"
_EXTENSIONS = rb"(?:ext-[0-9]-\w\S* sha256:[0-9a-f]{64}%b)*" % _END
_VERSION = rb"(?:https://(?:git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)"
_VERSION_LINE = b"version " + _VERSION + _END
_OID_LINE = rb"oid sha256:([0-9a-f]{64})" + _END
_SIZE_LINE = rb"size \+?0*([0-9]{1,18})\s*"
_POINTER = re.compile(
    rb"\s*" + _EXTENSIONS + _VERSION_LINE + _EXTENSIONS + _OID_LINE + _EXTENSIONS + _SIZE_LINE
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


def part_of(wished: Pointer) -> str:
    """A mirror has one job for each part: `ahead`, `small`, and the id of each large wish.

    So small objects share their requests, and no wish waits behind a large download.
    """
    return wished.oid if wished.size > SMALL_BYTES else Lane.SMALL.value


def lane_of(part: str) -> Lane:
    return Lane(part) if part in (Lane.AHEAD.value, Lane.SMALL.value) else Lane.LARGE


class ObjectFetch(NamedTuple):
    """An object that is waiting to be fetched, or whose last fetch failed."""

    pointer: Pointer
    wished_at: int | None  # when a visitor asked for it
    ahead_at: int | None  # when it is due because a tip has it
    held_until: int | None  # after a failure, no visitor's wish is taken before this time
    failures: int
    cause: Cause | None
    error: str | None

    def is_on_hold(self, now: float) -> bool:
        return (self.held_until or 0) > now


class LfsObject(NamedTuple):
    """An id that a mirror's pointers name."""

    size: int  # the likeliest to be true of `sizes`
    sizes: tuple[int, ...]  # several if a pointer lies
    cause: Cause | None  # why its fetch failed, for as long as a wish would not be taken


class LfsState(NamedTuple):
    held: int
    held_bytes: int
    waiting: int
    failing: int
    cause: Cause | None  # of one of the failing objects
    error: str | None  # for the operator only
    index_error: str | None  # for the operator only


class LfsFetched(NamedTuple):
    """What one job did."""

    objects: int
    state: LfsState
    new_error: str | None  # one that earlier jobs have not reported
