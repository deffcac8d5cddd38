"""Where the submodules in a folder or in a diff lead for this visitor, and which are lacking."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from forge.base.errors import ForgeError
from forge.db.submodules.queries import gaps
from forge.git.diffs import FileDiff
from forge.git.trees import Entry, find_entry
from forge.records.mirrors import Mirror
from forge.records.submodules import Gap, Submodule
from forge.store.finding import Finder
from forge.store.submodules import mirrors_for_each
from forge.web.access import visitor_token
from forge.web.repository import Reader
from forge.web.site import site
from forge.web.urls import Links

_MODE = "160000"  # git's for a submodule


class Target(NamedTuple):
    submodule: Submodule
    mirror: Mirror | None  # the best that has the commit, or else the best
    is_held: bool

    @property
    def files_url(self) -> str | None:
        if not (self.mirror and self.is_held):
            return None
        return Links(self.mirror).page(f"tree/{self.submodule.commit_id}")


class Move(NamedTuple):
    """A change to a submodule. An end is None where the path was no submodule."""

    old: Target | None
    new: Target | None

    @property
    def compare_url(self) -> str | None:
        old, new = self
        if not (old and new and old.is_held and new.is_held and old.mirror):
            return None
        old_id, new_id = old.submodule.commit_id, new.submodule.commit_id
        if old.mirror != new.mirror or old_id == new_id:
            return None
        # Two dots, since a submodule may as well move back, or to another line of history.
        return Links(old.mirror).page(f"compare/{old_id}..{new_id}")


def targets_of(
    mirror: Mirror, reader: Reader, commit_id: str, entries: Iterable[Entry]
) -> dict[str, Target]:
    """By path, for those of the entries that are submodules."""
    if not (submodules := site().submodules.described(reader.repository, commit_id, entries)):
        return {}
    token = visitor_token()
    with site().store.db.reading() as connection:
        finder = Finder(connection, token)
        found = mirrors_for_each(finder, mirror, mirror.options.upstream, submodules)
    return {each.path: _target(each, mirrors) for each, mirrors in found.items()}


def moves_in(
    mirror: Mirror, reader: Reader, old: str | None, new: str, changes: Collection[FileDiff]
) -> dict[str, Move]:
    """By the new path, for those of the changes that concern a submodule."""

    def targets(commit_id: str, paths: Iterable[str]) -> dict[str, Target]:
        entries = (find_entry(reader.repository, commit_id, path) for path in paths)
        return targets_of(mirror, reader, commit_id, entries)

    before = targets(old, (c.old_path for c in changes if c.old_mode == _MODE)) if old else {}
    after = targets(new, (c.new_path for c in changes if c.new_mode == _MODE))
    return {
        each.new_path: Move(before.get(each.old_path), after.get(each.new_path))
        for each in changes
        if _MODE in (each.old_mode, each.new_mode)
    }


def gaps_of(mirror: Mirror) -> list[Gap]:
    if not mirror.options.submodules:
        return []
    token = visitor_token()
    with site().store.db.reading() as connection:
        return gaps(connection, mirror.id, token)


def gap_at(mirror: Mirror, submodule: Submodule) -> Gap | None:
    """The gap for that very commit, or else any at its path: one gap may stand for many commits."""
    there = (each for each in gaps_of(mirror) if each.path == submodule.path)
    return max(there, key=lambda each: each.commit_id == submodule.commit_id, default=None)


def _target(submodule: Submodule, mirrors: list[Mirror]) -> Target:
    holder = next((each for each in mirrors if _holds(each, submodule.commit_id)), None)
    return Target(submodule, holder or next(iter(mirrors), None), holder is not None)


def _holds(mirror: Mirror, commit_id: str) -> bool:
    """A submodule's mirror that is damaged, or has no repository yet, must not break the page."""
    with suppress(ForgeError), site().store.looking_up(mirror.id) as repository:
        return repository.is_commit(commit_id)
    return False
