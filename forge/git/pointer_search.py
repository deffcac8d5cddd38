"""Searches many commits at once for Git LFS pointers."""

from collections.abc import Collection, Container, Generator
from pathlib import Path

from forge.git.command import Git, as_lines
from forge.git.process import Limits
from forge.records.lfs import MAX_POINTER_BYTES, Pointer, parse_pointer

# `--ignore-missing` concerns only the tips that are named, and must come before `--stdin`.
_LIST_BLOBS = (
    "rev-list",
    "--objects",
    "--no-object-names",
    "--filter=object:type=blob",
    "--filter-provided-objects",
    "--ignore-missing",
)


def new_pointers(
    path: Path, tips: Collection[str], searched: Collection[str], limits: Limits
) -> Generator[tuple[str, Pointer]]:
    """Each pointer, after its blob's id. Some that the `searched` tips lead to may come too."""
    with Git(path).stream(
        *_LIST_BLOBS,
        f"--filter=blob:limit={MAX_POINTER_BYTES + 1}",
        "--stdin",
        stdin=as_lines([*tips, *(f"^{tip}" for tip in searched)]),
        through=("git", "cat-file", "--buffer", "--batch=%(objectname) %(objectsize)"),
        limits=limits,
    ) as output:
        while (header := output.readline()).endswith(b"\n"):  # else git failed, which is raised
            blob_id, size = header.decode().split()
            if pointer := parse_pointer(output.read(int(size) + 1)[:-1]):
                yield blob_id, pointer


def blobs_in_trees(
    path: Path, tips: Collection[str], sought: Container[str], limits: Limits
) -> set[str]:
    """The sought blobs that are in the tips' own trees. A shared folder is read once."""
    arguments = (*_LIST_BLOBS, "--no-walk=unsorted", "--stdin")
    with Git(path).stream(*arguments, stdin=as_lines(tips), limits=limits) as lines:
        return {blob_id for line in lines if (blob_id := line.decode().strip()) in sought}
