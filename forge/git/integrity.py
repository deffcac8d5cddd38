"""Finds damage in a repository's files."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from forge.base import disk
from forge.base.errors import CommandError
from forge.git import bitmaps
from forge.git.command import Git, as_lines
from forge.git.process import Limits

KNOWN_PACKS = "known-packs"

_SUM_BYTES = 20
_PIECE_BYTES = 2**20
# Each of these ends with the SHA-1 of all that comes before.
_SELF_CHECKING = (
    "pack/pack-*.pack",
    "pack/pack-*.idx",
    "pack/pack-*.rev",
    "pack/pack-*.bitmap",
    "pack/multi-pack-index",
    "info/commit-graph",
    "info/commit-graphs/*.graph",
)
_NO_COMMIT_GRAPH = (("core.commitGraph", "false"),)  # it would vouch for commits that are gone


def note_packs(path: Path) -> None:
    """Records the packs' names and sizes, so that the loss of one can be noticed cheaply."""
    files = sorted([*path.glob("objects/pack/pack-*.pack"), *path.glob("objects/pack/pack-*.idx")])
    sizes = {file.name: file.stat().st_size for file in files}
    if sizes != known_packs(path):
        lines = "".join(f"{size} {name}\n" for name, size in sizes.items())
        disk.replace_file(path / KNOWN_PACKS, lines.encode())


def known_packs(path: Path) -> dict[str, int]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        lines = (path / KNOWN_PACKS).read_text("ascii").splitlines()
        return {name: int(size) for size, name in map(str.split, lines)}
    return {}


def changed_packs(path: Path) -> list[Path]:
    """The known packs that are gone or have another size, as also after a `git gc` by hand."""
    changed = []
    for name, size in known_packs(path).items():
        file = path / "objects/pack" / name
        status = disk.status_of(file)
        if not status or status.st_size != size:
            changed.append(file)
    return changed


def damaged_files(path: Path) -> list[Path]:
    """Reads every byte. Git checked each object when it arrived, so unchanged bytes are sound.

    A full `git fsck` would be slower, and would also reject the malformed commits that many old
    projects have in their history.
    """
    objects = path / "objects"
    files = [file for pattern in _SELF_CHECKING for file in sorted(objects.glob(pattern))]
    files += sorted(path.glob(f"{bitmaps.FOLDER}/pack/multi-pack-index*"))
    loose = sorted(objects.glob("[0-9a-f][0-9a-f]/" + "[0-9a-f]" * 38))
    return [
        *(file for file in files if not _ends_with_its_sum(file)),
        *(file for file in loose if not _is_named_by_its_hash(file)),
        *filter(_names_a_missing_graph, objects.glob("info/commit-graphs/commit-graph-chain")),
    ]


def _names_a_missing_graph(chain: Path) -> bool:
    present = {os.fsencode(file.stem) for file in chain.parent.glob("graph-*.graph")}
    return any(b"graph-" + line not in present for line in chain.read_bytes().splitlines())


def _ends_with_its_sum(path: Path) -> bool:
    digest, left = hashlib.sha1(usedforsecurity=False), path.stat().st_size - _SUM_BYTES
    with path.open("rb") as file:
        while left > 0 and (piece := file.read(min(left, _PIECE_BYTES))):
            digest.update(piece)
            left -= len(piece)
        return file.read() == digest.digest()


def _is_named_by_its_hash(path: Path) -> bool:
    digest = hashlib.sha1(usedforsecurity=False)
    try:
        for piece in _inflated(path):
            digest.update(piece)
    except zlib.error:
        return False
    return digest.hexdigest() == path.parent.name + path.name


def _inflated(path: Path) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    with path.open("rb") as file:
        # Small pieces, since each can grow a thousandfold.
        yield from map(inflater.decompress, iter(partial(file.read, 2**14), b""))
    if not inflater.eof or inflater.unused_data:
        raise zlib.error


def require_whole(path: Path, tips: Collection[str], limits: Limits, *options: str) -> None:
    """Raises unless every object that the tips lead to is present. `options` are git's own."""
    arguments = (*options, "rev-list", "--objects", "--quiet", "--stdin")
    if tips:
        Git(path, _NO_COMMIT_GRAPH).run(*arguments, stdin=as_lines(tips), limits=limits)


def is_whole(path: Path, tips: Collection[str], limits: Limits, *options: str) -> bool:
    try:
        require_whole(path, tips, limits, *options)
    except CommandError as error:
        if error.timed_out:
            raise
        return False
    return True


def broken_tips(path: Path, tips: Collection[str], limits: Limits) -> set[str]:
    """The tips that lead to a missing object, found by halving."""
    if is_whole(path, tips, limits):
        return set()
    if len(tips) == 1:
        return set(tips)
    ordered, half = sorted(tips), len(tips) // 2
    return broken_tips(path, ordered[:half], limits) | broken_tips(path, ordered[half:], limits)
