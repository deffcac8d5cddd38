"""A mirror, its groups, and the tokens that open it."""

from dataclasses import dataclass
from typing import NamedTuple

from forge.base.errors import Cause
from forge.records.addresses import Address
from forge.records.pulls import HostKind
from forge.records.times import LATEST_TIME

MAX_NAME_SEGMENTS = 20
NEVER = LATEST_TIME  # as the time of a next sync
LEAST_GRACE = 600  # seconds by which a sync may be late, however short its interval


@dataclass(frozen=True)
class MirrorOptions:
    """What the operator chooses for a mirror."""

    upstream: Address
    description: str = ""
    interval: int | None = None  # None follows the `sync_interval` setting
    branches: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    credential: str | None = None
    private: bool = False
    pulls: bool = False
    api: str | None = None  # github, gitlab or none; None detects it from the addresses
    api_url: str | None = None
    api_credential: str | None = None
    freeze_tags: bool = False
    releases: bool = False
    assets: tuple[str, ...] = ()  # patterns of the assets to fetch before anyone asks
    submodules: bool = False
    lfs: bool = False
    lfs_url: str | None = None  # None finds the server as git-lfs would


@dataclass(frozen=True)
class Mirror:
    id: int
    name: str
    options: MirrorOptions
    pending: bool  # being added or removed, and so shown to nobody
    created_at: int
    default_branch: str | None
    default_commit_count: int
    branch_count: int
    tag_count: int
    refs_digest: str | None
    last_attempt_at: int | None
    last_success_at: int | None
    last_error: str | None
    last_cause: Cause | None
    failure_count: int
    next_sync_at: int
    sync_requests: int  # counts up, so that a sync can tell whether another was asked for meanwhile
    # The `owner/repo` that names its archives and their top folders. Once served, it never changes.
    archive_name: str
    awaits_true_name: bool  # it is new and unnamed, so `archive_name` may still become the true one
    true_name: str | None  # what the upstream calls itself, if it has told
    next_name_check_at: int  # when a sync may next ask the API for its name and description
    upstream_id: int | None  # the project's number on its GitLab
    upstream_description: str  # as its API last gave it
    host_kind: HostKind | None  # as its refs or its API have shown
    web_url: str | None  # the upstream's home page, as its API gives it
    pull_count: int
    open_pull_count: int
    release_count: int
    has_pins: bool
    generation: int  # rises whenever commits are destroyed
    warning: str | None  # what the last successful sync could not get
    repository_bytes: int | None  # None until a sync has measured it
    last_demand_at: int | None  # only if a request made it: about when a build last used it
    imported_at: int | None  # only if it comes from exports: when the last one was imported

    @property
    def is_imported(self) -> bool:
        """An imported mirror gets its content from exports, and never asks its upstream."""
        return self.imported_at is not None

    @property
    def fetches_assets(self) -> bool:
        return self.options.releases and not self.is_imported

    @property
    def is_on_demand(self) -> bool:
        return self.last_demand_at is not None

    @property
    def description(self) -> str:
        return self.options.description or self.upstream_description

    @property
    def differs_from_true_name(self) -> bool:
        """Whether its archives may be named otherwise than the upstream's.

        Only the last two parts of a name go into an archive.
        """
        true_name = self.true_name or self.archive_name
        return true_name.split("/")[-2:] != self.archive_name.split("/")[-2:]

    def interval(self, default: int) -> int:
        return self.options.interval or default

    def is_overdue(self, now: int, default_interval: int) -> bool:
        """Whether a whole further interval has passed with no run, as when cron has stopped."""
        return now - self.next_sync_at > max(self.interval(default_interval), LEAST_GRACE)


@dataclass(frozen=True)
class Group:
    """The mirrors whose names start with a path, such as an owner's."""

    path: str
    is_of_aliases: bool = False  # their aliases start with it instead
    # If the path is `HOST` or `HOST/OWNER`, the mirrors of upstreams there belong to it too.
    places: tuple[str, ...] = ()  # what such an upstream's `Address.place` may start with
    web_hosts: tuple[str, ...] = ()  # what its `Address.host` must be, if it is a web address
    has_folders: bool = False  # the mirrors of folders that are named `OWNER/...` belong to it


class Token(NamedTuple):
    """A visitor's right to see private mirrors."""

    id: int
    name: str
    all_mirrors: bool
    created_at: int
    other_ids: tuple[int, ...] = ()  # of further tokens with which the same browser signed in


SEES_ALL = Token(0, "operator", all_mirrors=True, created_at=0)
