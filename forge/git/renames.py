"""The history of a file under each name that it has had.

`git log --follow` cannot be paged or filtered, since it misses a rename in any commit that it
leaves out. It also tracks one name at a time, and so loses work on branches that cross a rename.
Here each name has a walk of its own, and the walks are merged by date.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from forge.base.errors import BadObjectError, DiffLimitError, NotFoundError
from forge.base.text import from_bytes
from forge.git.changes import refuse_vast_diff
from forge.git.command import Git
from forge.git.diffs import DIFF_CONFIG, MAX_TEXT_BYTES
from forge.git.repository import Repository
from forge.git.trees import Kind, find_entry
from forge.git.walks import window


class LogEntry(NamedTuple):
    commit_id: str
    path: str  # the name at that commit
    renamed_from: str = ""


class _Step(NamedTuple):
    at: int
    commit_id: str
    earlier: list[str]  # its nearest ancestors that change the path


@dataclass
class _Walk:
    rank: int  # among equal dates, a walk comes before those that it led to
    path: str
    steps: Iterator[_Step]
    awaited: set[str] = field(default_factory=set)  # other steps are of an older file of this name


def follow(repository: Repository, tip: str, path: str, expected: int) -> Iterator[LogEntry]:
    """Newest first. Git is asked for `expected` commits at first, and for the rest if need be."""
    queue: list[tuple[int, int, _Step, _Walk]] = []
    names: list[str] = []  # of each walk, in the order of their starts
    visited, listed = set[tuple[str, str]](), set[str]()

    def advance(walk: _Walk, *, is_new: bool = False) -> None:
        if not (is_new or walk.awaited):
            return
        for step in walk.steps:
            if is_new or step.commit_id in walk.awaited:
                walk.awaited.discard(step.commit_id)
                heapq.heappush(queue, (-step.at, walk.rank, step, walk))
                return

    def start(commit_id: str, name: str) -> None:
        steps = _steps(repository, commit_id, name, expected)
        names.append(name)
        advance(_Walk(len(names), name, steps), is_new=True)

    start(tip, path)
    while queue:
        _, _, step, walk = heapq.heappop(queue)
        if (step.commit_id, walk.path) not in visited:
            visited.add((step.commit_id, walk.path))
            renames, renamed_from = _renames(repository, step.commit_id, walk.path, names)
            if step.commit_id not in listed:
                listed.add(step.commit_id)
                yield LogEntry(step.commit_id, walk.path, renamed_from)
            for earlier in step.earlier:
                # Behind a rename, the last change to this name deleted an unrelated file.
                if not renames or kind_at(repository, earlier, walk.path):
                    walk.awaited.add(earlier)
            for parent, old_path in renames.items():
                start(parent, old_path)
        advance(walk)


def kind_at(repository: Repository, commit_id: str, path: str) -> Kind | None:
    try:
        return find_entry(repository, commit_id, path).kind
    except (NotFoundError, BadObjectError):
        return None


def _steps(repository: Repository, tip: str, path: str, expected: int) -> Iterator[_Step]:
    for skip, most in ((0, expected), (expected, -1)):
        options = (*window(skip, most), "--timestamp", "--parents")
        arguments = (*options, tip, "--", f":(literal){path}")
        output = Git(repository.path).run("rev-list", *arguments, limits=repository.limits)
        lines = output.decode().splitlines()
        for at, commit_id, *earlier in map(str.split, lines):
            yield _Step(int(at), commit_id, earlier)
        if len(lines) < most:
            return


def _renames(
    repository: Repository, commit_id: str, path: str, known: list[str]
) -> tuple[dict[str, str], str]:
    """The file's other name in each parent that has one, and its old name if it is renamed here."""
    parents = list(filter(repository.has, repository.full_commit(commit_id).parents))
    lacking = [parent for parent in parents if kind_at(repository, parent, path) is None]
    if not lacking or kind_at(repository, commit_id, path) in (None, "folder"):
        return {}, ""
    # A file that is merged in from under another name, time after time, needs only one search.
    likely = dict.fromkeys(known) if len(lacking) < len(parents) else {}
    gone = [name for name in likely if kind_at(repository, commit_id, name) is None]
    renames = {}
    for parent in lacking:
        name = next((each for each in gone if kind_at(repository, parent, each) == "file"), "")
        if name := name or _old_name(repository, parent, commit_id, path):
            renames[parent] = name
    renamed_from = next(iter(renames.values()), "") if lacking == parents else ""
    return renames, renamed_from


def _old_name(repository: Repository, old: str, new: str, path: str) -> str:
    try:
        refuse_vast_diff(repository, old, new, largest_read=MAX_TEXT_BYTES)
    except (DiffLimitError, BadObjectError):
        return ""
    arguments = ("diff-tree", "-r", "-M", "-z", "--diff-filter=R", "--name-status", old, new)
    output = Git(repository.path, DIFF_CONFIG).run(*arguments, limits=repository.limits)
    fields = from_bytes(output).split("\0")
    return dict(zip(fields[2::3], fields[1::3], strict=True)).get(path, "")
