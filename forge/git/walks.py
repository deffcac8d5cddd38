"""Queries that walk the history. They can take any time, so git runs them, under a deadline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.process import Limits

_MOST_SKIPPED = 2**31 - 1


@dataclass(frozen=True)
class LogQuery:
    tips: Sequence[str]  # commit ids, or ranges of them; none means every branch and tag
    excluded: Sequence[str] = ()
    path: str = ""
    since: int | None = None
    until: int | None = None
    author: str = ""
    committer: str = ""
    first_parent: bool = False
    topological: bool = False

    def arguments(self) -> list[str]:
        options = {
            f"--max-age={self.since}": self.since is not None,
            f"--min-age={self.until}": self.until is not None,
            f"--author={self.author}": self.author,
            f"--committer={self.committer}": self.committer,
            "--fixed-strings": self.author or self.committer,
            "--regexp-ignore-case": self.author or self.committer,
            "--first-parent": self.first_parent,
            "--topo-order": self.topological,
        }
        return [
            *(option for option, is_wanted in options.items() if is_wanted),
            *(self.tips or ("--branches", "--tags")),
            *(f"^{commit_id}" for commit_id in self.excluded),
            *(("--", f":(literal){self.path}") if self.path else ("--",)),
        ]


def window(skip: int, count: int) -> tuple[str, str]:
    """The options for one page of a log. A count of -1 means all that remain."""
    return f"--skip={min(skip, _MOST_SKIPPED)}", f"--max-count={count}"


def log(path: Path, query: LogQuery, skip: int, count: int, limits: Limits) -> list[str]:
    arguments = (*window(skip, count), *query.arguments())
    return Git(path).run("rev-list", *arguments, limits=limits).decode().split()


def count(path: Path, query: LogQuery, limits: Limits) -> int:
    return int(Git(path).run("rev-list", "--count", *query.arguments(), limits=limits))


def ancestor(path: Path, commit_id: str, steps: str, limits: Limits) -> str | None:
    arguments = ("rev-parse", "--quiet", "--verify", commit_id + steps)
    found = Git(path).run(*arguments, limits=limits, success=(0, 1))
    return found.decode().strip() or None


def merge_base(path: Path, one: str, others: Sequence[str], limits: Limits) -> str | None:
    """With several `others`, the merge base of `one` and an imagined merge of them all."""
    found = Git(path).run("merge-base", one, *others, limits=limits, success=(0, 1))
    return found.decode().strip() or None


def is_ancestor(path: Path, older: str, newer: str, limits: Limits) -> bool:
    """False too if the older commit is missing."""
    found = Git(path).run("merge-base", older, newer, limits=limits, success=(0, 1, 128))
    return found.decode().strip() == older


def refs_containing(
    path: Path, commit_id: str, prefixes: Sequence[str], limits: Limits
) -> list[str]:
    arguments = ("for-each-ref", "--format=%(refname)", f"--contains={commit_id}", *prefixes)
    return [from_bytes(ref) for ref in Git(path).run(*arguments, limits=limits).splitlines()]
