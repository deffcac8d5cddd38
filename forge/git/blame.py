"""Which commit last changed each line of a file."""

import re
from pathlib import Path
from typing import NamedTuple

from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.process import Limits

_GROUP = re.compile(
    rb"^(?P<id>[0-9a-f]{40}) \d+ (?P<start>\d+) (?P<length>\d+)\n(?:(?!filename |previous ).*\n)*"
    rb"(?:previous (?P<parent>[0-9a-f]{40}) (?P<path>.*)\n)?",
    re.MULTILINE,
)


class BlameGroup(NamedTuple):
    start: int  # the first line's number, from 1
    length: int
    commit_id: str
    before: str  # `COMMIT/PATH` of the file before that commit, unless the commit created it


def read_blame(path: Path, commit_id: str, file: str, limits: Limits) -> list[BlameGroup]:
    """In the order of the file's lines."""
    output = Git(path).run("blame", "--incremental", commit_id, "--", file, limits=limits)
    groups: list[BlameGroup] = []
    for group in sorted(map(_group, _GROUP.finditer(output))):
        if groups and groups[-1].commit_id == group.commit_id:
            groups[-1] = groups[-1]._replace(length=groups[-1].length + group.length)
        else:
            groups.append(group)
    return groups


def _group(found: re.Match[bytes]) -> BlameGroup:
    before = f"{found['parent'].decode()}/{_unquoted(found['path'])}" if found["parent"] else ""
    return BlameGroup(int(found["start"]), int(found["length"]), found["id"].decode(), before)


def _unquoted(path: bytes) -> str:
    """Git writes an unusual path as a C string."""
    if path.startswith(b'"'):
        path = path[1:-1].decode("unicode_escape").encode("latin-1")
    return from_bytes(path)
