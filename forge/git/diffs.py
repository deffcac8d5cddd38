"""The difference between two commits, read from git within limits."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, NamedTuple

from forge.base.errors import TooLargeError
from forge.base.text import from_bytes
from forge.git.changes import refuse_vast_diff
from forge.git.command import Git
from forge.git.process import Limits
from forge.git.repository import open_repository

MAX_FILES = 1000
MAX_FILE_LINES = 3000
MAX_FILE_BYTES = 2**18
MAX_LINES = 20_000
MAX_BYTES = 2**21
MAX_TEXT_BYTES = 2**25  # larger files count as binary, or git would load both versions
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
DIFF_CONFIG = [("core.bigFileThreshold", str(MAX_TEXT_BYTES))]

_MAX_SUMMARY_BYTES = 2**25  # over 100,000 files
_NEXT_FILE = b"\ndiff --git "
_CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class FileDiff:
    status: str  # A, D, M, R (renamed) or T (a file became a link, or the like)
    old_path: str
    new_path: str
    old_mode: str
    new_mode: str
    blob_id: str  # the new content's, or the old one's if the file was deleted
    added: int
    removed: int
    is_binary: bool
    hunks: bytes | None = None  # None where a limit left them out


@dataclass(frozen=True)
class Diff:
    files: list[FileDiff]  # at most MAX_FILES
    file_count: int
    added: int
    removed: int


class _Change(NamedTuple):
    """The first fields of a `FileDiff`, which git lists before any counts."""

    status: str
    old_path: str
    new_path: str
    old_mode: str
    new_mode: str
    blob_id: str


class OpenDiff(NamedTuple):
    files: list[FileDiff]  # all of them, without hunks
    hunks: Iterator[bytes | None]  # each file's in turn, or None for those too large to hold


def read_diff(
    path: Path,
    old: str | None,
    new: str,
    limits: Limits,
    *,
    hunks: bool = True,
    only: Collection[str] = (),
) -> Diff:
    with open_diff(path, old, new, limits, hunks=hunks, only=only) as (files, each_hunks):
        shown = list(_with_hunks(files[:MAX_FILES], each_hunks)) if hunks else files[:MAX_FILES]
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    return Diff(shown, len(files), added, removed)


@contextmanager
def open_diff(
    path: Path,
    old: str | None,
    new: str,
    limits: Limits,
    *,
    hunks: bool = True,
    only: Collection[str] = (),
    ignore_space: bool = False,
    most_bytes: int = MAX_FILE_BYTES,
) -> Iterator[OpenDiff]:
    """Git is ended on leaving, so the hunks that are not read cost nothing."""
    if not only:
        with open_repository(path, limits) as repository:
            refuse_vast_diff(repository, old, new, largest_read=MAX_TEXT_BYTES)
            limits = repository.limits
    ends = (old or EMPTY_TREE, new, "--", *(f":(literal){file}" for file in only))
    options = ["-r", "-M", "-z", "--raw", "--numstat"]
    if hunks:
        options.append("--patch")
    if ignore_space:
        options.append("--ignore-all-space")
    with Git(path, DIFF_CONFIG).stream("diff-tree", *options, *ends, limits=limits) as output:
        summary, rest = _read_summary(output)
        files = _parse_summary(summary)
        yield OpenDiff(files, _hunks_of(files, _sections(rest, output, most_bytes)))
        if output.read(1):
            output.close()


def _read_summary(output: IO[bytes]) -> tuple[bytes, bytes]:
    """The list of changed files, which ends at an empty field, and what was read past it."""
    data = bytearray()
    while chunk := output.read(_CHUNK_BYTES):
        data += chunk
        end = data.find(b"\0\0", max(0, len(data) - len(chunk) - 1))
        if end >= 0:
            return bytes(data[: end + 1]), bytes(data[end + 2 :]) + output.read(1)
        if len(data) > _MAX_SUMMARY_BYTES:
            raise TooLargeError("too many files changed")
    return bytes(data), b""


def _parse_summary(summary: bytes) -> list[FileDiff]:
    """Git lists the files, then their counts. It gives none for a change of ignored whitespace."""
    fields = iter(from_bytes(summary).split("\0")[:-1])
    changes: deque[_Change] = deque()
    files: list[FileDiff] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, old_id, new_id, status = field[1:].split()
            old_path = next(fields, "")
            new_path = next(fields, "") if status[0] == "R" else old_path
            blob_id = old_id if status == "D" else new_id
            changes.append(_Change(status[0], old_path, new_path, old_mode, new_mode, blob_id))
            continue
        added, removed, name = field.split("\t", 2)
        if not name:  # a rename, whose two paths follow
            _, name = next(fields, ""), next(fields, "")
        change = changes.popleft()
        while change.new_path != name:
            change = changes.popleft()
        counts = (0, 0, True) if added == "-" else (int(added), int(removed), False)
        files.append(FileDiff(*change, *counts))
    return files


def _sections(start: bytes, output: IO[bytes], most_bytes: int) -> Iterator[bytes | None]:
    """Each file's part of the patch, or None for one too large to hold."""
    data, searched, is_too_large = bytearray(start), 0, False
    while True:
        while (end := data.find(_NEXT_FILE, searched)) >= 0:
            yield None if is_too_large else bytes(data[: end + 1])
            del data[: end + 1]
            searched, is_too_large = 0, False
        if len(data) > most_bytes:
            data, is_too_large = data[-len(_NEXT_FILE) :], True
        if not (chunk := output.read(_CHUNK_BYTES)):
            yield None if is_too_large else bytes(data)
            return
        searched = max(0, len(data) - len(_NEXT_FILE))
        data += chunk


def _hunks_of(files: list[FileDiff], sections: Iterator[bytes | None]) -> Iterator[bytes | None]:
    for file in files:
        # Git writes a change of type as a deletion and a creation.
        parts = [next(sections, None) for _ in range(2 if file.status == "T" else 1)]
        hunks = (part[part.find(b"\n@@") + 1 :] for part in parts if part and b"\n@@" in part)
        yield None if None in parts else b"".join(hunks)


def _with_hunks(files: list[FileDiff], each_hunks: Iterator[bytes | None]) -> Iterator[FileDiff]:
    lines_left, bytes_left = MAX_LINES, MAX_BYTES
    for file, hunks in zip(files, each_hunks, strict=False):
        if hunks is None or not fits(hunks, lines_left, bytes_left):
            yield file
        else:
            lines_left, bytes_left = lines_left - hunks.count(b"\n"), bytes_left - len(hunks)
            yield replace(file, hunks=hunks)


def fits(hunks: bytes, lines_left: int, bytes_left: int) -> bool:
    """Whether one file's hunks are within their own limits, and what remains of a whole diff's."""
    most_lines, most_bytes = min(MAX_FILE_LINES, lines_left), min(MAX_FILE_BYTES, bytes_left)
    return len(hunks) <= most_bytes and hunks.count(b"\n") <= most_lines
