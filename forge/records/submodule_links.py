"""What a mirror with `--submodules`, the parent, knows of its submodules at every depth.

Its commits lead to layouts, layouts to links, and links to further links. A link lasts while any
commit that the parent still has leads to it, and is current while a branch, tag or pin does.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from forge.base.text import fold, printable, to_bytes
from forge.records.mirrors import Mirror
from forge.records.submodules import Gap, GapReason, Submodule

_STEM_CHARS = 200


@dataclass(frozen=True)
class Layout:
    """One set of submodules, with every commit that had it while it was a tip or pinned."""

    key: str
    commit_ids: tuple[str, ...]
    links: tuple[str, ...]  # their keys
    is_current: bool = True


@dataclass(frozen=True)
class Link:
    """One commit of one submodule."""

    key: str
    trail: list[int]  # the mirrors of the submodules that it lies within, outermost first
    base: str  # the address of the innermost of those; empty if there is none
    path: str  # from the top of the parent
    url: str  # untrusted
    commit_id: str  # empty if the link only marks a `.gitmodules` that cannot be followed
    stem: str
    is_current: bool = True
    holder_id: int | None = None  # the submodule's mirror
    children: tuple[str, ...] = ()  # the keys of the commit's own submodules
    address: str = ""  # fit to show
    add_command: str = ""  # with which the operator could add the submodule's mirror
    objection: GapReason | None = None  # why forge may not add that mirror by itself
    reason: GapReason | None = None  # why it is a gap
    detail: str = ""
    failures: int = 0
    retry_at: int | None = None  # None unless it is a gap that may close by itself

    @property
    def is_held(self) -> bool:
        return self.holder_id is not None and self.reason is None

    @property
    def submodule(self) -> Submodule:
        return Submodule(self.path, self.commit_id, self.url)


class Followed(NamedTuple):
    """What one run over a parent's submodules has done."""

    added: list[Mirror]
    gaps: list[Gap]
    new_gaps: list[Gap]  # an old one is not worth a mail from cron
    error: str | None


def key_of(parts: Iterable[str]) -> str:
    """A key has the length of a commit id, so that the database can pack both in the same way."""
    return hashlib.sha256(to_bytes("\0".join(parts))).hexdigest()[:40]


def stem_of(address_or_name: str) -> str:
    """The last part, which a submodule's address shares with any mirror that can stand for it."""
    path = address_or_name.rstrip("/").removesuffix(".git").rstrip("/")
    return fold(printable(path.replace(":", "/").rpartition("/")[2]))[:_STEM_CHARS]


def reached(layouts: Iterable[Layout], links: Mapping[str, Link]) -> set[str]:
    """The keys of the links to which these layouts lead."""
    found: set[str] = set()
    level = {key for layout in layouts for key in layout.links}
    while level:
        new = {key for key in level - found if key in links}
        found |= new
        level = {child for key in new for child in links[key].children}
    return found
