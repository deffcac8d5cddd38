"""Writes and reads git bundles.

The header is ours, so that a bundle can hold exactly the refs that the database names.
"""

import re
import shutil
from collections.abc import Collection, Generator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

from forge.base.text import to_bytes
from forge.git.command import Git, as_lines
from forge.git.process import Limits

_SIGNATURE = b"# v2 git bundle\n"
_HEADER_LINE = re.compile(rb"(-?)([0-9a-f]{40})( .*)?\n")
_LONGEST_LINE = 2**17
_PIECE_BYTES = 2**20


def write_bundle(
    path: Path, refs: Mapping[str, str], known: Collection[str], file: IO[bytes], limits: Limits
) -> None:
    """With all that the refs lead to, except what its reader has behind the `known` tips."""
    git, revisions = Git(path), as_lines([*set(refs.values()), *(f"^{tip}" for tip in known)])
    file.write(_SIGNATURE)
    if known:
        with git.stream("rev-list", "--boundary", "--stdin", stdin=revisions, limits=limits) as ids:
            file.writelines(line for line in ids if line.startswith(b"-"))
    file.writelines(to_bytes(f"{tip} {ref}\n") for ref, tip in refs.items())
    file.write(b"\n")
    arguments = ("pack-objects", "--stdout", "--quiet", "--revs", "--thin", "--delta-base-offset")
    with git.stream(*arguments, stdin=revisions, limits=limits) as pack:
        shutil.copyfileobj(pack, file, _PIECE_BYTES)


def read_header(file: IO[bytes]) -> set[str]:
    """The commits that its reader must have. Raises ValueError if it is no bundle."""
    if file.readline(len(_SIGNATURE)) != _SIGNATURE:
        raise ValueError("it is no git bundle")
    needed = set()
    while (line := file.readline(_LONGEST_LINE)) != b"\n":
        if not (match := _HEADER_LINE.fullmatch(line)):
            raise ValueError("its header is malformed")
        if match[1]:
            needed.add(match[2].decode())
    return needed


def unpack(file: IO[bytes], path: Path, limits: Limits) -> None:
    """Takes the rest of the file as a fetch takes a pack: git works out each object's id itself."""

    def pieces() -> Generator[bytes]:
        yield from iter(partial(file.read, _PIECE_BYTES), b"")

    Git(path).run("index-pack", "--stdin", "--fix-thin", stdin=pieces(), limits=limits)
