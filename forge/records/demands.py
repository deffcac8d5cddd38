"""A demand: what a request has found lacking, and has asked a sync or a worker to fetch."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from forge.base.text import fold, printable, to_bytes

MAX_OPEN_DEMANDS = 2000  # of one lane
SECONDS_REMEMBERED = 300
SECONDS_REMEMBERED_IN_A_MIRROR = 60
SECONDS_AFTER_FAILURE = 30
_SECONDS_AFTER_TOO_LARGE = 86400  # finding that out again would cost a whole download
_SECONDS_AFTER_ADDING = 3  # short, since the operator may remove the new mirror again

# A clone does not say which tag it is for, so it waits this long for the upstream's list of refs.
SECONDS_TO_LIST = 2
CHECKS_A_MINUTE = 6  # of one mirror, for clones

_CHARS_SHOWN_IN_KEY = 200


class DemandLane(StrEnum):
    """Each lane has its own job slots, so that a large download delays no check for new refs."""

    MIRRORS = "mirrors"
    REFS = "refs"
    FILES = "files"


class Want(StrEnum):
    """Stored in the database. The comments say what a demand's subject is."""

    MIRROR = "mirror"  # `HOST/PATH` or `PATH`, as the request spelled it
    NEWS = "news"  # empty; the demand is for whichever branches and tags are new
    REF = "ref"  # the ref's name, which serves only to tell such demands apart
    COMMITS = "commits"  # full ids, with spaces between them
    PULL = "pull"  # a number
    ASSET = "asset"  # `UnlistedAsset.subject`
    RELEASES = "releases"  # the kind of API, a space, and a name as for a ref

    @property
    def lane(self) -> DemandLane:
        if self is Want.MIRROR:
            return DemandLane.MIRRORS
        return DemandLane.FILES if self in (Want.ASSET, Want.RELEASES) else DemandLane.REFS


class Ending(StrEnum):
    """Stored in the database."""

    DONE = "done"
    MISSING = "missing"  # the upstream lacks it, or would need a login
    UNREACHABLE = "unreachable"
    FAILED = "failed"
    TOO_LARGE = "too_large"
    OVER_DISK = "over_disk"


@dataclass(frozen=True)
class Demand:
    want: Want
    subject: str  # untrusted
    sources: tuple[str, ...]  # the addresses to ask, in order; an existing mirror has one
    mirror_id: int | None = None
    terms: str = ""  # the limits that apply, so that a refusal is forgotten when they change

    @cached_property
    def key(self) -> str:
        """Equal for requests that one fetch serves. It also names the work in logs."""
        sources = [fold(each).removesuffix(".git") for each in self.sources]
        is_new = self.want is Want.MIRROR
        shown = fold(self.subject) if is_new else f"{sources[0]}, {self.want} {self.subject}"
        digest = hashlib.sha256(to_bytes(repr((shown, sources, self.mirror_id, self.terms))))
        words = printable(shown.partition("\n")[0])[:_CHARS_SHOWN_IN_KEY].split()
        return f"{' '.join(words)} ({digest.hexdigest()[:16]})"

    def seconds_remembered(self, ending: Ending) -> int:
        """For so long, the same request gets the same answer and costs the upstream nothing."""
        if ending in (Ending.UNREACHABLE, Ending.FAILED):
            return SECONDS_AFTER_FAILURE
        if ending is Ending.TOO_LARGE:
            return _SECONDS_AFTER_TOO_LARGE
        if ending is Ending.DONE and self.want is Want.MIRROR:
            return _SECONDS_AFTER_ADDING
        # A pipeline may be polling for a tag or an asset that is about to be published.
        return SECONDS_REMEMBERED if self.want is Want.MIRROR else SECONDS_REMEMBERED_IN_A_MIRROR


def without_hash(key: str) -> str:
    """The readable part of a `Demand.key`."""
    return key.rpartition(" (")[0]


class DemandState(NamedTuple):
    ending: Ending | None  # None while it is open
    is_running: bool
    has_answer: bool  # the upstream has answered, and the rest is under way
    runs: int  # since it was last forgotten
    expires_at: int | None


class UnlistedAsset(NamedTuple):
    """An asset that is known only by its address, since no API has been asked."""

    url: str
    tag: str = ""
    path: str = ""
    place: str = ""  # these three are as in `Asset`

    @property
    def subject(self) -> str:
        return "\n".join(self)

    @classmethod
    def of(cls, demand: Demand) -> "UnlistedAsset":
        return cls._make(demand.subject.split("\n"))


class DemandMet(NamedTuple):
    """How the work ended, for a terminal or a log."""

    text: str
    is_trouble: bool = False
