"""An organisation, group or user whose repositories are mirrored as they appear."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from forge.base.text import fold
from forge.records.addresses import Address, split_address
from forge.records.mirrors import Mirror


class OwnerApi(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"


def key_of(address: Address) -> str:
    return fold(f"{address.host}/{address.path}")


@dataclass(frozen=True)
class OwnerOptions:
    """What the operator chooses for an owner."""

    url: str
    api: OwnerApi
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    forks: bool = False
    archived: bool = True
    inherited: Mapping[str, Any] = field(default_factory=dict)  # mirrors' options, as JSON
    is_declared: bool = False  # in forge.toml

    @property
    def address(self) -> Address:
        return split_address(self.url)

    @property
    def key(self) -> str:
        return key_of(self.address)


@dataclass(frozen=True)
class Owner:
    key: str  # HOST/PATH, which also names its scheduled work
    options: OwnerOptions
    due_at: int | None  # None while it is being listed
    listed_at: int | None  # when a listing last succeeded
    failures: int  # of the listing, in a row
    error: str | None  # of the last listing, or of the repositories that it could not add


class Listed(NamedTuple):
    """A repository as its host lists it. Nothing here has been checked."""

    host_id: int
    path: str  # from the root of its site
    is_private: bool
    is_fork: bool
    is_archived: bool


class Tracked(NamedTuple):
    """What is remembered of one of an owner's repositories."""

    host_id: int
    path: str
    is_private: bool  # at the upstream
    holder_id: int | None = None  # its mirror
    is_removed: bool = False  # by the operator, so it is not added again
    vanished_at: int | None = None
    error: str | None = None


class OwnerNews(NamedTuple):
    """What one look at an owner found."""

    added: list[Mirror]
    notes: list[str]
    warnings: list[str]  # only new ones: an old one is not worth a mail from cron every hour
    has_failures: bool = False
    listed: int | None = None  # how many repositories, before any was left out
    has_new_failures: bool = False  # those that `warnings` tells of
