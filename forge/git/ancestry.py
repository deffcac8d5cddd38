"""Compares every branch with the default branch in one pass over the history.

A depth-first walk, starting at the default branch, numbers the commits so that parents come before
children. The default branch's history is then all the numbers below some bound, and any commit's
ancestors form a few runs of consecutive numbers. A child needs only its parents' runs. A chain of
commits shares one tuple of runs, and a tuple is dropped once its last child is numbered, so memory
use is a few integers for each commit.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from forge.git.command import Git, as_lines
from forge.git.process import Limits

# The bounds of half-open runs: start, end, start, end, ..., start. The last run's end is left out,
# because that run always ends with the commit itself.
Runs = tuple[int, ...]


@dataclass
class Comparison:
    # For each tip: how many of its commits the default branch has too, and how many it lacks.
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The moves (old, new) in which the old tip is an ancestor of the new one.
    fast_forwards: set[tuple[str, str]] = field(default_factory=set)


class _Graph:
    """The parents of each commit, in flat arrays. To save memory, only `named` commits keep ids."""

    def __init__(self, lines: Iterable[bytes], named: Collection[str]) -> None:
        self.first_parent = array("i")
        self.other_parents: dict[int, tuple[int, ...]] = {}
        self.children = array("i")
        self.nodes: dict[str, int] = {}
        wanted = {commit_id.encode() for commit_id in named}
        # Git lists children first, so a commit's id need only be remembered from when a child names
        # it until its own line.
        awaited: dict[bytes, int] = {}
        for line in lines:
            commit, *parent_ids = line.split()
            node = awaited.pop(commit) if commit in awaited else self._add_node()
            if commit in wanted:
                self.nodes[commit.decode()] = node
            parents = []
            for parent_id in parent_ids:
                if parent_id not in awaited:
                    awaited[parent_id] = self._add_node()
                parents.append(awaited[parent_id])
                self.children[parents[-1]] += 1
            if parents:
                self.first_parent[node] = parents[0]
                if len(parents) > 1:
                    self.other_parents[node] = tuple(parents[1:])

    def _add_node(self) -> int:
        self.first_parent.append(-1)
        self.children.append(0)
        return len(self.children) - 1

    def parents(self, node: int) -> tuple[int, ...]:
        first = self.first_parent[node]
        return (first, *self.other_parents.get(node, ())) if first >= 0 else ()


class _Numbering:
    def __init__(self, graph: _Graph) -> None:
        self._graph = graph
        self._runs: dict[int, Runs] = {}
        self.numbers = array("i", [-1]) * len(graph.children)
        self.count = 0

    def walk(self, tip: int) -> Iterator[tuple[int, Runs]]:
        """Numbers the tip's ancestors that have no number yet, and yields each with its runs."""
        numbers, children = self.numbers, self._graph.children
        stack = array("i", [tip] if numbers[tip] < 0 else [])
        counts_on_entry = array("i", [self.count])
        while stack:
            parents = self._graph.parents(stack[-1])
            for parent in parents:
                if numbers[parent] < 0:
                    stack.append(parent)
                    counts_on_entry.append(self.count)
                    break
            else:
                node = stack.pop()
                runs = self._inherit(parents, counts_on_entry.pop())
                numbers[node] = self.count
                self.count += 1
                if children[node]:
                    self._runs[node] = runs
                for parent in parents:
                    children[parent] -= 1
                    if not children[parent]:
                        del self._runs[parent]
                yield node, runs

    def _inherit(self, parents: tuple[int, ...], count_on_entry: int) -> Runs:
        if count_on_entry == 0:  # every commit numbered so far is an ancestor
            return (0,)
        if len(parents) == 1 and self.numbers[parents[0]] == self.count - 1:
            return self._runs[parents[0]]
        closed = ((*self._runs[parent], self.numbers[parent] + 1) for parent in parents)
        spans = chain.from_iterable(zip(runs[::2], runs[1::2], strict=True) for runs in closed)
        merged: list[int] = []
        for start, end in sorted([*spans, (self.count, self.count + 1)]):
            if not merged or start > merged[-1]:
                merged += (start, end)
            elif end > merged[-1]:
                merged[-1] = end
        return tuple(merged[:-1])


def compare(
    lines: Iterable[bytes], default: str, tips: Collection[str], moves: Collection[tuple[str, str]]
) -> Comparison:
    """`lines` are those of `git rev-list --topo-order --parents` for all the tips."""
    graph = _Graph(lines, {*tips, *(old for old, _ in moves)})
    tip_ids = {graph.nodes[tip]: tip for tip in tips}
    earlier = defaultdict(list)
    for old, new in moves:
        if old in graph.nodes:
            earlier[new].append(old)

    result = Comparison()
    numbering = _Numbering(graph)
    default_count = len(graph.children)  # an upper bound, until the default branch is numbered
    for start in (default, *tips):
        for node, runs in numbering.walk(graph.nodes[start]):
            if tip := tip_ids.get(node):
                bounds = (*runs, numbering.count)
                result.counts[tip] = _split(bounds, default_count)
                for old in earlier.get(tip, ()):
                    if bisect_right(bounds, numbering.numbers[graph.nodes[old]]) % 2:
                        result.fast_forwards.add((old, tip))
        default_count = min(default_count, numbering.count)
    return result


def _split(bounds: Runs, limit: int) -> tuple[int, int]:
    """How many of the numbers in the runs are below the limit, and how many are not."""
    cut = bisect_right(bounds, limit)
    lower = (*bounds[:cut], limit) if cut % 2 else bounds[:cut]
    below = sum(lower[1::2]) - sum(lower[::2])
    return below, sum(bounds[1::2]) - sum(bounds[::2]) - below


def compare_branches(
    path: Path,
    default: str,
    tips: Collection[str],
    moves: Collection[tuple[str, str]],
    limits: Limits,
) -> Comparison:
    """Counts each tip against the default one, and tells which moves lost no commit."""
    arguments = ("rev-list", "--topo-order", "--parents", "--stdin")
    with Git(path).stream(*arguments, stdin=as_lines(tips), limits=limits) as lines:
        try:
            return compare(lines, default, tips, moves)
        except KeyError as error:  # output cut short: let git's own failure be the one raised
            cut_short = error
    raise cut_short
