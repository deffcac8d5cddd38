"""Reads a commit's submodules, as `git clone --recursive` would take them."""

import threading
from contextlib import suppress

from cachetools import LRUCache

from forge.base.errors import BadObjectError, CommandError, NotFoundError, TooLargeError
from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.repository import Repository
from forge.git.trees import Entry, find_entry, list_folder
from forge.records.submodules import MAX_SUBMODULES, Submodule

MAX_GITMODULES_BYTES = 2**20

_REMEMBERED_BYTES = 4 * 2**20
_ENTRY_BYTES = 200  # what Python needs for a path and an address, beyond their text

Declared = dict[str, str]  # each submodule's address, by its path


class SubmoduleReader:
    """Remembers each `.gitmodules` that it has parsed, since most commits share theirs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._declared: LRUCache[str, Declared] = LRUCache(_REMEMBERED_BYTES, _size_of)

    def submodules(self, repository: Repository, commit_id: str) -> list[Submodule]:
        """By path. Git ignores one that `.gitmodules` lacks, or marks with `update = none`."""
        declared = self._declared_in(repository, commit_id)
        if len(declared) > MAX_SUBMODULES:
            raise TooLargeError(f".gitmodules names more than {MAX_SUBMODULES:,} submodules")
        folders = {path.rpartition("/")[0] for path in declared}
        entries = (each for name in folders for each in _inside(repository, commit_id, name))
        return sorted(
            Submodule(entry.path, entry.id, declared[entry.path])
            for entry in entries
            if entry.kind == "submodule" and entry.path in declared
        )

    def _declared_in(self, repository: Repository, commit_id: str) -> Declared:
        try:
            entry = find_entry(repository, commit_id, ".gitmodules")
        except NotFoundError:
            return {}
        if entry.kind != "file":
            return {}
        with self._lock:
            declared = self._declared.get(entry.id)
        if declared is None:
            declared = _parse(repository, entry.id)
            with self._lock, suppress(ValueError):  # too large to remember
                self._declared[entry.id] = declared
        return declared


def _size_of(declared: Declared) -> int:
    return _ENTRY_BYTES + sum(_ENTRY_BYTES + len(path) + len(url) for path, url in declared.items())


def _inside(repository: Repository, commit_id: str, path: str) -> list[Entry]:
    try:
        folder = find_entry(repository, commit_id, path)
    except NotFoundError:
        return []
    return list_folder(repository, folder) if folder.kind == "folder" else []


def _parse(repository: Repository, blob_id: str) -> Declared:
    """Git's own parser, since quoting and escapes must mean here what they mean in a clone."""
    if repository.size(blob_id) > MAX_GITMODULES_BYTES:
        raise TooLargeError(".gitmodules is over 1 MiB")
    arguments = ("config", "--no-includes", "--null", "--list", "--file", "-")
    # Not `--blob`, with which git would refuse a byte order mark that it accepts in a checkout.
    content = repository.content(blob_id)
    try:
        listing = Git().run(*arguments, stdin=content, limits=repository.limits)
    except CommandError as error:
        if error.timed_out:
            raise
        raise BadObjectError("malformed", f"git cannot read the .gitmodules {blob_id}") from None
    sections: dict[str, dict[str, str]] = {}
    for setting in from_bytes(listing).split("\0"):
        key, _, value = setting.partition("\n")
        section, _, name = key.rpartition(".")
        if section.startswith("submodule."):
            sections.setdefault(section, {})[name] = value
    return {
        each["path"]: each.get("url", "")
        for each in sections.values()
        if "path" in each and each.get("update") != "none"
    }
