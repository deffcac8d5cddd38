"""The difference between two commits, read from git within limits."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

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

_MAX_SUMMARY_BYTES = 2**25  # over 100,000 files
_NEXT_FILE = b"\ndiff --git "
_CHUNK_BYTES = 2**16
_CONFIG = [("core.bigFileThreshold", str(MAX_TEXT_BYTES))]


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


def read_diff(
    path: Path,
    old: str | None,
    new: str,
    limits: Limits,
    *,
    hunks: bool = True,
    only: Collection[str] = (),
) -> Diff:
    if not only:
        with open_repository(path, limits) as repository:
            refuse_vast_diff(repository, old, new, largest_read=MAX_TEXT_BYTES)
            limits = repository.limits
    ends = (old or EMPTY_TREE, new, "--", *(f":(literal){file}" for file in only))
    arguments = ("diff-tree", "-r", "-M", "-z", "--raw", "--numstat", *(["-p"] if hunks else []))
    with Git(path, _CONFIG).stream(*arguments, *ends, limits=limits) as output:
        summary, rest = _read_summary(output)
        files = _parse_summary(summary)
        shown = files[:MAX_FILES]
        if hunks and rest:
            shown = list(_with_hunks(shown, _sections(rest, output)))
            if output.read(1):
                output.close()
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    return Diff(shown, len(files), added, removed)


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
    fields = iter(from_bytes(summary).split("\0")[:-1])
    changes = []
    files: list[FileDiff] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, old_id, new_id, status = field[1:].split()
            old_path = next(fields, "")
            new_path = next(fields, "") if status[0] == "R" else old_path
            blob_id = old_id if status == "D" else new_id
            changes.append((status[0], old_path, new_path, old_mode, new_mode, blob_id))
            continue
        added, removed, name = field.split("\t", 2)
        if not name:  # a rename, whose two paths follow
            next(fields, ""), next(fields, "")
        counts = (0, 0, True) if added == "-" else (int(added), int(removed), False)
        files.append(FileDiff(*changes[len(files)], *counts))
    return files


def _sections(data: bytes, output: IO[bytes]) -> Iterator[bytes | None]:
    """Each file's part of the patch, or None for one too large to hold."""
    is_too_large = False
    while True:
        while (end := data.find(_NEXT_FILE)) >= 0:
            yield None if is_too_large else data[: end + 1]
            data, is_too_large = data[end + 1 :], False
        if len(data) > MAX_FILE_BYTES:
            data, is_too_large = data[-len(_NEXT_FILE) :], True
        if not (chunk := output.read(_CHUNK_BYTES)):
            yield None if is_too_large else data
            return
        data += chunk


def _with_hunks(files: list[FileDiff], sections: Iterator[bytes | None]) -> Iterator[FileDiff]:
    lines_left, bytes_left = MAX_LINES, MAX_BYTES
    for file in files:
        # Git writes a change of type as a deletion and a creation.
        parts = [next(sections, None) for _ in range(2 if file.status == "T" else 1)]
        hunks = b"".join(
            part[part.find(b"\n@@") + 1 :] for part in parts if part and b"\n@@" in part
        )
        lines = hunks.count(b"\n")
        fits = lines <= min(MAX_FILE_LINES, lines_left)
        if None in parts or not fits or len(hunks) > min(MAX_FILE_BYTES, bytes_left):
            yield file
        else:
            lines_left, bytes_left = lines_left - lines, bytes_left - len(hunks)
            yield replace(file, hunks=hunks)
