"""What the status page tells an operator."""

from typing import NamedTuple

from forge.records.submodules import Gap


class Trouble(NamedTuple):
    """All the failures of one kind that one mirror or owner has."""

    name: str
    error: str | None  # of one of them
    cause: str | None = None
    times: int = 1  # how many things fail, or how often in a row one did
    since: int | None = None
    gaps: tuple[Gap, ...] = ()


class Work(NamedTuple):
    name: str
    kind: str
    is_shown: bool  # it has a page to link to, unlike an owner or a mirror that is being added
    started_at: int | None


class TagChange(NamedTuple):
    name: str
    tag: str
    at: int
    is_deleted: bool
    is_reannotated: bool
    was_frozen: bool
    is_frozen_now: bool
    old_commit_id: str | None
    new_commit_id: str | None


class AssetChange(NamedTuple):
    name: str
    tag: str
    asset: str
    at: int
    is_held: bool
    is_replaced: bool


class Size(NamedTuple):
    name: str
    size: int


class KeptUsage(NamedTuple):
    total: int  # each file once, though it may be of several kinds
    by_kind: dict[str, int]
    by_mirror: list[tuple[int, int]]  # ids and sizes, the largest first
    summed_at: int | None = None  # set if the sums are remembered, and so may be behind
