"""Searches the text files of one commit for a phrase, with `git grep`."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import CommandError
from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.patterns import in_any_case
from forge.git.process import Limits

MAX_FILES = 1000
MAX_SECONDS = 10
MAX_OUTPUT_BYTES = 2**25

_ONLY_STARS = str.maketrans({"?": "[?]", "[": "[[]", "\\": "[\\\\]"})


@dataclass(frozen=True)
class GrepQuery:
    """A pattern is for a whole path, in any case. Its `*` stands for any text, slashes too."""

    text: str
    match_case: bool = False
    wanted: Sequence[Sequence[str]] = ()  # a path must match one pattern of each group
    unwanted: Sequence[str] = ()

    def pathspecs(self) -> list[str]:
        """Git joins patterns by "or", so it can apply only one group. `admits` does the rest."""
        wanted = self.wanted[0] if self.wanted else ()
        return [
            *(f":(icase){each.translate(_ONLY_STARS)}" for each in wanted),
            *(f":(icase,exclude){each.translate(_ONLY_STARS)}" for each in self.unwanted),
        ]

    def admits(self, path: str) -> bool:
        return all(
            any(fnmatchcase(path.lower(), each.lower().translate(_ONLY_STARS)) for each in group)
            for group in self.wanted
        )


class Counts(NamedTuple):
    lines_by_path: dict[str, int]
    is_full: bool = False  # there are more than MAX_FILES
    is_late: bool = False  # the time ran out


class Hit(NamedTuple):
    number: int
    line: bytes


def count_lines(path: Path, commit_id: str, query: GrepQuery, only: str, limits: Limits) -> Counts:
    """The files that hold the text, in git's order. `only` is one file's path, or empty."""
    pathspecs = [f":(literal){only}"] if only else query.pathspecs()
    # Half of the time is left for reading the lines.
    limits = replace(limits, seconds=min(MAX_SECONDS, limits.seconds / 2))
    counts: dict[str, int] = {}
    try:
        with closing(_grep(path, commit_id, query, "--count", pathspecs, limits)) as records:
            for file, count in records:
                if query.admits(file):
                    if len(counts) == MAX_FILES:
                        return Counts(counts, is_full=True)
                    counts[file] = int(count)
    except CommandError as error:
        if not error.timed_out:
            raise
        return Counts(counts, is_late=True)
    return Counts(counts)


def read_lines(
    path: Path, commit_id: str, query: GrepQuery, files: Sequence[str], most: int, limits: Limits
) -> dict[str, list[Hit]]:
    """The first lines of each file that hold the text."""
    hits: dict[str, list[Hit]] = {file: [] for file in files}
    if files:
        pathspecs = [f":(literal){file}" for file in files]
        for file, rest in _grep(path, commit_id, query, "--line-number", pathspecs, limits):
            if file in hits and len(hits[file]) < most:
                number, _, line = rest.partition(b"\0")
                hits[file].append(Hit(int(number), line))
    return hits


def _grep(
    path: Path, commit_id: str, query: GrepQuery, form: str, pathspecs: list[str], limits: Limits
) -> Generator[tuple[str, bytes]]:
    """Each record's path, and what follows that. It ends early at `MAX_OUTPUT_BYTES`."""
    options = ("-I", "-z", "--threads=2", form, *_pattern(query))
    with Git(path).stream(
        "grep", *options, commit_id, "--", *pathspecs, limits=limits, success=(0, 1)
    ) as output:
        left, record = MAX_OUTPUT_BYTES, b""
        while line := output.readline(left):
            left -= len(line)
            record += line
            file, is_whole, rest = record.partition(b"\0")  # a path may hold line breaks
            if is_whole and rest.endswith(b"\n"):
                yield from_bytes(file[len(commit_id) + 1 :]), rest[:-1]
                record = b""
        if not left:
            output.close()


def _pattern(query: GrepQuery) -> list[str]:
    if query.match_case:
        return ["--fixed-strings", "-e", query.text]
    if all(letter.isascii() or letter.lower() == letter.upper() for letter in query.text):
        return ["--fixed-strings", "--ignore-case", "-e", query.text]  # much the quicker
    return ["--extended-regexp", "--ignore-case", "-e", in_any_case(query.text)]
