"""Finds the Git LFS pointers among a repository's files."""

from forge.base.errors import TooLargeError
from forge.git.attributes import files_with
from forge.git.repository import Repository
from forge.git.trees import MAX_LISTING_BYTES
from forge.records.lfs import MAX_POINTER_BYTES, Pointer, parse_pointer


def pointer_in(repository: Repository, blob_id: str) -> Pointer | None:
    is_small = repository.size(blob_id) <= MAX_POINTER_BYTES
    return parse_pointer(repository.content(blob_id)) if is_small else None


def lfs_files(repository: Repository, commit_id: str) -> dict[str, Pointer]:
    """By path, the pointers that a checkout replaces with their content. Reads the whole tree."""
    path, limits = repository.path, repository.limits
    filtered = files_with(path, commit_id, "filter=lfs", limits, MAX_LISTING_BYTES)
    if filtered is None:
        raise TooLargeError("the commit has too many Git LFS files")
    return {
        entry.path: pointer
        for entry in filtered
        if entry.kind == "file" and (pointer := pointer_in(repository, entry.id))
    }
