"""Rescues what can still be read from damaged files. The caller holds the mirror's lock."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from forge.base.errors import CommandError
from forge.git import bitmaps, integrity, maintenance
from forge.git.command import Git, as_lines
from forge.git.process import Limits

_PIECE_BYTES = 2**20
_COUNT_IN_INDEX = 8 + 255 * 4  # the last entry of its fan-out table, in version 2


def rebuild_derived_files(path: Path, limits: Limits) -> list[Path]:
    """Mends the files that git can work out from others. Returns the damaged ones that remain."""
    maintenance.drop_commit_graph(path)
    bitmaps.drop(path)  # the sync that is repairing asks for new ones
    damaged = integrity.damaged_files(path)
    for file in damaged:
        if file.suffix in (".rev", ".bitmap") or file.name == "multi-pack-index":
            file.unlink()
    for pack in path.glob("objects/pack/pack-*.pack"):
        index = pack.with_suffix(".idx")
        if pack not in damaged and (index in damaged or not index.exists()):
            draft = pack.with_name("tmp_index.idx")
            Git(path).run("index-pack", "-o", str(draft), str(pack), limits=limits)
            draft.replace(index)
    return [file for file in damaged if file.suffix != ".idx" and file.exists()]


def replace_damaged(path: Path, limits: Limits) -> None:
    """Copies the readable objects that only damaged packs hold, then removes the damaged files.

    Fetch first: where an object is a delta of a damaged one, git uses the fetched copy instead.
    """
    damaged = integrity.damaged_files(path)
    for file in damaged:
        if len(file.parent.name) == 2:  # a loose object
            file.unlink()
    packs = [file for file in damaged if file.suffix == ".pack"]
    indexes = (pack.with_suffix(".idx") for pack in packs)
    listable = [index for index in indexes if index.exists() and index not in damaged]
    for index in listable:
        _restore_ends(index)
    wanted = _only_in(path, listable, packs, limits)
    if rescued := list(_readable(path, wanted, limits)):
        arguments = ("pack-objects", "-q", "--no-reuse-object", str(path / "objects/pack/pack"))
        Git(path).run(*arguments, stdin=as_lines(rescued), limits=limits)
    is_all_rescued = len(listable) == len(packs) and len(rescued) == len(wanted)
    # Looked at again, since a pack whose ends were restored or which was rewritten is sound now.
    still_damaged = set(packs).intersection(integrity.damaged_files(path)) if packs else set()
    for pack in still_damaged:
        for file in sorted(pack.parent.glob(f"{pack.stem}.*")):
            if is_all_rescued:
                file.unlink()
            else:  # someone who knows git's formats may still get more out of it
                (path / maintenance.DAMAGED_FOLDER).mkdir(exist_ok=True)
                file.replace(path / maintenance.DAMAGED_FOLDER / file.name)


def _restore_ends(index_path: Path) -> None:
    """Git will not open a pack unless its first and last bytes agree with its index."""
    with index_path.open("rb") as index:
        index.seek(_COUNT_IN_INDEX)
        count = index.read(4)
        index.seek(-40, os.SEEK_END)
        trailer = index.read(20)
    pack = index_path.with_suffix(".pack")
    pack.chmod(0o644)
    with pack.open("r+b") as file:
        file.write(b"PACK\0\0\0\2" + count)
        file.seek(max(file.tell(), pack.stat().st_size - 20))
        if file.read() != trailer:
            file.write(trailer)


def _only_in(path: Path, indexes: list[Path], damaged: list[Path], limits: Limits) -> list[str]:
    """The objects that these indexes list, and that no sound pack has."""
    listed = b""
    for index in map(Path.read_bytes, indexes):
        with Git(path).stream("show-index", stdin=index, limits=limits) as lines:
            listed += b"".join(line.split()[1] + b"\n" for line in lines)
    if not listed:
        return []
    with tempfile.TemporaryDirectory(prefix="forge-") as others:
        Path(others, "pack").mkdir()
        for file in path.glob("objects/pack/pack-*"):
            if file.with_suffix(".pack") not in damaged:
                Path(others, "pack", file.name).symlink_to(file)
        git = Git(path, env={"GIT_OBJECT_DIRECTORY": others})
        with git.stream("cat-file", "--batch-check", stdin=listed, limits=limits) as lines:
            return [line[:40].decode() for line in lines if line.endswith(b" missing\n")]


def _readable(path: Path, object_ids: list[str], limits: Limits) -> Iterator[str]:
    """Git stops at an object that it cannot read, so it is started again after that one."""
    done = 0
    while done < len(object_ids):
        stdin = as_lines(object_ids[done:])
        try:
            with Git(path).stream("cat-file", "--batch", stdin=stdin, limits=limits) as output:
                for object_id in object_ids[done:]:
                    done += 1
                    if (found := _hash_of_next(output)) is None:
                        output.close()
                        break
                    if found == object_id:
                        yield object_id
        except CommandError as error:
            if error.timed_out:
                raise


def _hash_of_next(output: IO[bytes]) -> str | None:
    """The hash of the next object from `cat-file --batch`. None if the output has ended early."""
    words = output.readline().split()
    if len(words) != 3:
        return "missing" if words[1:] == [b"missing"] else None
    left = int(words[2])
    digest = hashlib.sha1(b"%s %d\0" % (words[1], left), usedforsecurity=False)
    while left and (piece := output.read(min(left, _PIECE_BYTES))):
        digest.update(piece)
        left -= len(piece)
    return digest.hexdigest() if output.read(1) else None
