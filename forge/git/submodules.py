"""Reads a commit's submodules, as `git clone --recursive` would take them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from forge.base.errors import BadObjectError, TooLargeError
from forge.base.memory import Memory
from forge.git.committed_config import parse_config
from forge.git.repository import Repository
from forge.git.trees import Entry, find_file, list_folder_at
from forge.records.submodules import MAX_SUBMODULES, Submodule

MAX_GITMODULES_BYTES = 2**20

_REMEMBERED_BYTES = 4 * 2**20
_ENTRY_BYTES = 200  # what Python needs for a path and an address, beyond their text


class Section(NamedTuple):
    url: str
    is_skipped: bool  # by a recursive clone, because of `update = none`


Declared = dict[str, Section]  # by the submodule's path
_ABSENT = Section("", is_skipped=True)


class SubmoduleReader:
    """Remembers each `.gitmodules` that it has parsed, since most commits share theirs."""

    def __init__(self) -> None:
        self._declared: Memory[str, Declared] = Memory(_REMEMBERED_BYTES, _size_of)

    def submodules(self, repository: Repository, commit_id: str) -> list[Submodule]:
        """By path. Git ignores one that `.gitmodules` lacks, or marks with `update = none`."""
        sections = self._declared_in(repository, commit_id)
        declared = {path: each.url for path, each in sections.items() if not each.is_skipped}
        if len(declared) > MAX_SUBMODULES:
            raise TooLargeError(f".gitmodules names more than {MAX_SUBMODULES:,} submodules")
        folders = {path.rpartition("/")[0] for path in declared}
        entries = (each for name in folders for each in list_folder_at(repository, commit_id, name))
        return sorted(
            Submodule(entry.path, entry.id, declared[entry.path])
            for entry in entries
            if entry.kind == "submodule" and entry.path in declared
        )

    def addresses(self, repository: Repository, commit_id: str) -> set[str]:
        """All that `.gitmodules` gives, whether or not the tree has a submodule for it."""
        return {section.url for section in self._declared_in(repository, commit_id).values()}

    def described(
        self, repository: Repository, commit_id: str, entries: Iterable[Entry]
    ) -> list[Submodule]:
        """For showing: even those that git ignores, and without addresses if none can be read."""
        if not (links := [each for each in entries if each.kind == "submodule"]):
            return []
        declared: Declared = {}
        with suppress(BadObjectError, TooLargeError):
            declared = self._declared_in(repository, commit_id)
        return [Submodule(path, id_, declared.get(path, _ABSENT).url) for path, _, id_ in links]

    def _declared_in(self, repository: Repository, commit_id: str) -> Declared:
        if not (entry := find_file(repository, commit_id, ".gitmodules")):
            return {}
        declared = self._declared.get(entry.id)
        if declared is None:
            declared = _parse(repository, entry.id)
            self._declared.set(entry.id, declared)
        return declared


def _size_of(declared: Declared) -> int:
    text = sum(len(path) + len(each.url) for path, each in declared.items())
    return text + _ENTRY_BYTES * (len(declared) + 1)


def _parse(repository: Repository, blob_id: str) -> Declared:
    if repository.size(blob_id) > MAX_GITMODULES_BYTES:
        raise TooLargeError(".gitmodules is over 1 MiB")
    content = repository.content(blob_id)
    return _sections(parse_config(content, f"the .gitmodules {blob_id}", repository.limits))


def _sections(settings: list[tuple[str, str]]) -> Declared:
    """As in git, the last value wins, and so does the last section to claim a path."""
    by_name: dict[str, dict[str, str]] = {}
    owners: dict[str, str] = {}
    for key, value in settings:
        section, _, variable = key.rpartition(".")
        kind, _, name = section.partition(".")
        # Git passes over a name that leaves its folder, and a value that looks like an option.
        is_unsafe = not name or ".." in re.split(r"[/\\]", name) or value.startswith("-")
        if kind == "submodule" and not is_unsafe:
            by_name.setdefault(name, {})[variable] = value
            if variable == "path":
                owners[value] = name
    return {
        path: Section(by_name[name].get("url", ""), by_name[name].get("update") == "none")
        for path, name in owners.items()
        if by_name[name]["path"] == path
    }
