"""Finds the files of one commit whose paths resemble what someone typed."""

import functools
import heapq
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import TooLargeError
from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.process import Limits

MAX_FOUND = 1000
MAX_LISTING_BYTES = 2**27  # over a million paths

_FILE = re.compile(r"\d+ blob \w+\t([^\0]*)\0|[^\0]*\0")


class Found(NamedTuple):
    paths: list[str]  # the best MAX_FOUND, best first
    total: int


def find_files(path: Path, commit_id: str, typed: str, limits: Limits) -> Found:
    """A path matches if it holds the letters of each word, in order and in any case."""
    words = _words(typed)
    pattern = re.compile("".join(f"(?={_letters_in_order(word).pattern})" for word in words))
    best: list[tuple[int, int, str]] = []
    total = 0
    for listed in _listing(path, commit_id, limits):
        paths = [each for each in listed if pattern.match(each.lower())]
        total += len(paths)
        best = heapq.nsmallest(MAX_FOUND, [*best, *(_ranked(each, words) for each in paths)])
    return Found([each for _, _, each in best], total)


def matched_spans(file: str, typed: str) -> list[tuple[int, int]]:
    """Where each word is: as a whole if it can be, and as near to the path's end as it can be."""
    spans: list[tuple[int, int]] = []
    lowered = file.lower()
    if len(lowered) != len(file):  # a few letters, such as İ, become two
        return spans
    for word in _words(typed):
        parts, start = [word] if word in lowered else list(word), len(file)
        for part in reversed(parts):
            start = lowered.rfind(part, 0, start)
        for part in parts:  # forwards again, which draws the letters together
            start = lowered.find(part, start) + len(part)
            spans.append((start - len(part), start))
    return spans


def _words(typed: str) -> list[str]:
    """Any gap may be filled, so a `*` adds nothing. Nor does the start of a pasted path."""
    words = typed.lower().replace("**/", "").replace("*", "").split()
    return [re.sub(r"^\.?/(?=.)", "", word) for word in words]


@functools.lru_cache(maxsize=256)
def _letters_in_order(word: str) -> re.Pattern[str]:
    """A pattern that never backtracks, so its time is linear whatever was typed."""
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, word)))


def _ranked(file: str, words: Sequence[str]) -> tuple[int, int, str]:
    lowered = file.lower()
    return sum(_distance(lowered, word) for word in words), len(file) if words else 0, file


def _distance(file: str, word: str) -> int:
    name = file.rpartition("/")[2]
    closest_first = (
        word in (file, name),
        name.startswith(word),
        word in name,
        word in file,
        bool(_letters_in_order(word).match(name)),
        True,
    )
    return closest_first.index(True)


def _listing(path: Path, commit_id: str, limits: Limits) -> Iterator[list[str]]:
    """Git lists folders too, so the limit on its output also stops it in a tree without files."""
    size, rest = 0, b""
    with closing(Git(path).chunks("ls-tree", "-r", "-t", "-z", commit_id, limits=limits)) as chunks:
        for chunk in chunks:
            size += len(chunk)
            if size > MAX_LISTING_BYTES:
                raise TooLargeError("the tree has too many entries")
            whole, end, rest = (rest + chunk).rpartition(b"\0")
            yield list(filter(None, _FILE.findall(from_bytes(whole + end))))
