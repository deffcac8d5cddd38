"""What an import needs of a host."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from forge.records.pulls import Details, Snapshot
from forge.upstreams.client import Answer, RefusedError, Revalidator


class GoneError(Exception):
    """The API has no pull request of that number."""

    def __init__(self, refusal: RefusedError) -> None:
        self.refusal = refusal


@dataclass
class Feed:
    """What is remembered of a list of the whole repository's latest comments."""

    newest: int
    etag: str = ""
    seen: dict[int, tuple[int, int]] = field(default_factory=dict)  # id: number, time


class Touch(NamedTuple):
    """A comment that was written, edited or, with no time, deleted."""

    number: int
    comment_id: int
    updated_at: int | None


class Host(Protocol):
    first_page: str  # of pull requests, the most recently updated first

    def listed(self, page: Answer) -> tuple[list[Details], str | None]:
        """A page's pull requests, and the next page."""

    def read(self, number: int, source: Revalidator, listed: Details | None) -> Snapshot:
        """`listed` is what is known of it so far."""

    def touched(self, feeds: dict[str, Feed], since: int) -> Iterator[Touch]:
        """Updates the feeds, which start at `since` if they are new."""

    def audit(self, candidates: list[Snapshot]) -> dict[int, bool]:
        """For as many as a few requests can cover: whether each has changed since it was read.

        Together with the first page and the feeds, this is at most five requests.
        """
