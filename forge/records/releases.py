"""An upstream's releases and their assets, whichever host they come from."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from forge.base.errors import Cause

UNLISTED = 0  # the `host_id` of an asset that a request has brought, and no API has listed


@dataclass(frozen=True)
class Asset:
    """One version of a release's file. When the upstream replaces a file, that is a new asset."""

    tag: str
    name: str
    path: str  # its address below the release: GitHub's name, or GitLab's optional direct path
    url: str  # where the upstream offers it to a browser
    host_id: int
    place: str = ""  # the `uploads/...` or `packages/generic/...` of the project that a link names
    link_type: str = ""  # only GitLab's links have one
    is_external: bool = False  # a mere link to another site, which is never fetched
    label: str = ""
    content_type: str = ""
    size: int | None = None  # GitLab states none, so there it is known only once held
    stated_sha256: str | None = None
    created_at: int = 0
    updated_at: int = 0
    # The rest is ours, not the upstream's.
    id: int = 0  # rises within a mirror
    commit_id: str | None = None  # the release's, when this asset was first listed
    sha256: str | None = None  # of the kept file, once it is held
    held_at: int | None = None
    gone_at: int | None = None  # when we saw that the upstream had replaced or deleted it
    is_pinned: bool = False  # a pin makes its address give this version

    @property
    def file_name(self) -> str:
        return (self.path or self.place).rpartition("/")[2] or self.name

    @property
    def known_sha256(self) -> str | None:
        return self.sha256 or self.stated_sha256

    @property
    def holder(self) -> str:
        """Its name among the holders of kept files."""
        return f"asset:{self.id}"

    @property
    def description(self) -> str:
        return f"the asset {self.tag}/{self.name}" if self.tag else f"the file {self.place}"

    @property
    def slot(self) -> str:
        """Equal for the versions of one file of a release."""
        return self.path or self.name

    @property
    def tagged_slot(self) -> str:
        """Equal for the versions of one file of a mirror."""
        return f"{self.tag}\0{self.slot}"


def first_choice(versions: Iterable[Asset]) -> Asset | None:
    """What an address gives: a pinned version, the one held first, or else the upstream's."""
    usable = (each for each in versions if each.sha256 or not each.gone_at)
    return min(
        usable,
        key=lambda each: (not each.is_pinned, not each.sha256, each.held_at, each.id),
        default=None,
    )


@dataclass(frozen=True)
class Release:
    tag: str
    title: str
    notes: str
    author: str
    created_at: int
    published_at: int  # on GitLab this may lie in the future
    host_id: int = 0  # GitLab has none
    target: str = ""  # GitHub's `target_commitish`
    commit_id: str | None = None
    is_prerelease: bool = False
    is_latest: bool = False
    deleted_at: int | None = None  # when we saw that the upstream had deleted it
    assets: tuple[Asset, ...] = ()  # every version, oldest first

    @property
    def is_upcoming(self) -> bool:
        return self.published_at > time.time()

    def by_slot(self) -> dict[str, list[Asset]]:
        found: dict[str, list[Asset]] = {}
        for asset in self.assets:
            found.setdefault(asset.slot, []).append(asset)
        return found

    @property
    def offered(self) -> list[Asset]:
        """The assets that its addresses give here."""
        return [asset for each in self.by_slot().values() if (asset := first_choice(each))]


class Listed(NamedTuple):
    """A release as the upstream's API gives it."""

    release: Release
    knows_assets: bool  # False if the answer had no list of them, which is not an empty list


class Fetch(NamedTuple):
    """An asset that is waiting to be fetched, or whose last fetch failed."""

    asset_id: int
    wished_at: int | None  # when a visitor asked for it
    ahead_at: int | None  # when it is due because it matches `--assets`
    is_running: bool
    wait_until: int | None  # with no further sign of life by then, visitors stop waiting
    held_until: int | None  # after a failure, no visitor's wish is taken before this time
    failures: int
    cause: Cause | None
    error: str | None


@dataclass(frozen=True)
class ReleasesState:
    count: int = 0
    assets_held: int = 0
    assets_waiting: int = 0
    assets_failing: int = 0
    asset_error: str | None = None  # of one of the failing assets
    imported_at: int | None = None
    paused_until: int | None = None
    import_error: str | None = None
    import_cause: Cause | None = None
