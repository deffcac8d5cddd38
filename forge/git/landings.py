"""Finds where commits entered a branch, in one pass over its history."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from forge.git.command import Git
from forge.git.process import Limits


class Landing(NamedTuple):
    # The oldest commit in the branch's first-parent history that contains the wanted commit: a
    # merge, or the wanted commit itself.
    by: str
    # The first parent of the merge that brought it in, which may have been a merge into another
    # branch; None if `by` is the wanted commit itself.
    after: str | None


def find_landings(
    path: Path, tip: str, wanted: Collection[str], limits: Limits
) -> dict[str, Landing]:
    """The landing of each wanted commit that is in the history of `tip`."""
    with Git(path).stream("rev-list", "--topo-order", "--parents", tip, limits=limits) as lines:
        return _trace(lines, tip.encode(), {commit_id.encode() for commit_id in wanted})


def _trace(lines: Iterable[bytes], tip: bytes, wanted: set[bytes]) -> dict[str, Landing]:
    found = {}
    next_on_line, depth = tip, 0
    # "The line" is the tip's first-parent history. Git lists children first, and each passes to its
    # parents the oldest commit of the line that contains it, as (depth, commit, first parent).
    inherited: dict[bytes, tuple[int, bytes, bytes]] = {}
    merged_onto: dict[tuple[bytes, bytes], bytes] = {}  # by wanted commit and commit of the line
    for line in lines:
        commit, *parents = line.split()
        entry = inherited.pop(commit, (0, b"", b""))
        if commit == next_on_line:
            depth, next_on_line = depth + 1, parents[0] if parents else b""
            entry = depth, commit, next_on_line
        _, by, after = entry
        for merged in wanted.intersection(parents[1:]):
            merged_onto[merged, by] = parents[0]
        if commit in wanted:
            after = merged_onto.get((commit, by), after)
            found[commit.decode()] = Landing(by.decode(), None if by == commit else after.decode())
        for parent in parents:
            inherited[parent] = max(entry, inherited.get(parent, entry))
    return found
