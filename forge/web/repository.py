"""Opens a mirror's repository for a view, and finds the place in it that a URL names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

from flask import g

from forge.base.errors import NotFoundError
from forge.git import walks
from forge.git.process import Limits
from forge.git.repository import Repository, open_repository
from forge.git.trees import Entry, find_entry, list_folder
from forge.markup.files import readme_rank
from forge.records.mirrors import Mirror
from forge.records.refs import FullCommit
from forge.store import revisions
from forge.store.revisions import Revision
from forge.web import arguments
from forge.web.site import site

README_FOLDERS = (".github", "", "docs")  # where GitHub looks for a repository's, in its order


@dataclass(frozen=True)
class Reader:
    """A repository that a view may read, with pygit2 or with the git program."""

    repository: Repository

    @property
    def path(self) -> Path:
        return self.repository.path

    @property
    def limits(self) -> Limits:
        return self.repository.limits

    def log(self, query: walks.LogQuery, skip: int, count: int) -> list[FullCommit]:
        commit_ids = walks.log(self.path, query, skip, count, self.limits)
        return [self.repository.full_commit(commit_id) for commit_id in commit_ids]

    def has_commit(self, commit_id: str | None) -> TypeGuard[str]:
        """For an id from a host's API, which may be empty or may never have been fetched."""
        return self.repository.is_commit(commit_id) if commit_id else False

    def first_parent_of(self, commit_id: str) -> str | None:
        return self.repository.first_parent(self.repository.full_commit(commit_id))


@contextmanager
def reading(mirror: Mirror) -> Iterator[Reader]:
    """Waits for one of the `reads` places. Everything read inside shares one `read_timeout`."""
    if mirror.last_success_at is None:  # there may be no repository yet
        raise NotFoundError("ref", "HEAD")
    with (
        site().costly_read() as limits,
        open_repository(site().store.repository(mirror.id), limits) as repository,
    ):
        yield Reader(repository)


@dataclass(frozen=True)
class Place:
    revision: Revision
    path: str = ""

    def entry(self, reader: Reader) -> Entry:
        return find_entry(reader.repository, self.revision.commit_id, self.path)

    @property
    def trail(self) -> list[tuple[str, str]]:
        """The name and path of each folder on the way here, for the breadcrumbs."""
        names = self.path.split("/") if self.path else []
        return [(name, "/".join(names[: n + 1])) for n, name in enumerate(names)]


def locate(mirror: Mirror, ref_and_path: str | None) -> Place:
    """With nothing named, the top of the default branch."""
    if not ref_and_path:
        return Place(revisions.default_revision(site().store, mirror))
    return place_at(*revisions.split_ref(site().store, mirror, ref_and_path, arguments.ref_type()))


def locate_ref(mirror: Mirror, ref: str | None) -> Place:
    """The top folder of exactly that ref, or of the default branch."""
    if not ref:
        return locate(mirror, None)
    return place_at(revisions.resolve(site().store, mirror, ref, arguments.ref_type()))


def locate_as_github(mirror: Mirror, ref_and_path: str) -> Place:
    """Also knows GitHub's further spellings of a ref, such as `master` for the default branch."""
    if arguments.ref_type():
        return locate(mirror, ref_and_path)
    return place_at(*revisions.split_github_ref(site().store, mirror, ref_and_path))


def place_at(revision: Revision, path: str = "") -> Place:
    """Also notes the revision as the one that the reader is on."""
    if revision.kind == "commit":  # a short id in our links could become ambiguous later
        revision = replace(revision, name=revision.commit_id)
    g.revision = revision  # the frame's tabs keep it, and an error page leads to its top folder
    return Place(revision, path)


def find_readme(reader: Reader, revision: Revision, folders: Iterable[str]) -> Entry | None:
    """The README of the first of these folders that has one."""
    for path in folders:
        with suppress(NotFoundError):
            folder = Place(revision, path).entry(reader)
            entries = list_folder(reader.repository, folder) if folder.kind == "folder" else []
            if readme := best_readme(entries):
                return readme
    return None


def best_readme(entries: list[Entry]) -> Entry | None:
    ranks = {readme_rank(each.name): each for each in entries if each.object_type == "blob"}
    best = min((rank for rank in ranks if rank is not None), default=None)
    return None if best is None else ranks[best]
