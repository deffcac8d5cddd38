"""Works out which commits and Git LFS objects an archive needs, and where this site has them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from forge.archives.spec import Archive
from forge.archives.tarstream import TarReader, reading_tar
from forge.base.errors import IncompleteError, NotFoundError, UnarchivableError
from forge.base.memory import Memory
from forge.base.text import from_bytes
from forge.git.archive import Source
from forge.git.lfs import lfs_files
from forge.git.repository import Repository
from forge.git.submodules import SubmoduleReader
from forge.git.survey import MAX_PATHS, Survey, Surveyor
from forge.records.addresses import Address
from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror, Token
from forge.records.submodules import MAX_DEPTH, MAX_SUBMODULES, Submodule
from forge.store.finding import Finder
from forge.store.folder import Store
from forge.store.submodules import mirrors_for

_MOST_REMEMBERED_PATHS = 50_000


@dataclass(frozen=True)
class Part:
    """One commit in an archive. The keys of both mappings are paths in that commit."""

    mirror: Mirror
    commit_id: str
    survey: Survey
    folder: str = ""  # below the archive's top folder, with its slash
    submodules: Mapping[str, "Part"] = field(default_factory=dict)
    lfs_files: Mapping[str, Pointer] = field(default_factory=dict)

    def with_inner(self) -> Iterator["Part"]:
        yield self
        for each in self.submodules.values():
            yield from each.with_inner()

    @property
    def substitutes(self) -> bool:
        return any(each.survey.substitutes for each in self.with_inner())


class Lack(NamedTuple):
    """A submodule whose commit is not here."""

    address: Address
    commit_id: str
    holders: list[Mirror]  # that stand for it, and that the visitor may see


class LackingPartsError(IncompleteError):
    """The message names the first missing submodule. `lacks` lists all that a fetch could bring."""

    def __init__(self, first: IncompleteError, lacks: list[Lack]) -> None:
        super().__init__(first.reason, first.path, first.detail)
        self.lacks = lacks


class _Question(NamedTuple):
    mirror_id: int
    generation: int  # a commit stays for as long as this does
    commit_id: str
    path: str
    with_submodules: bool
    with_lfs: bool


class _Needs(NamedTuple):
    survey: Survey
    submodules: list[Submodule]
    lfs_files: dict[str, Pointer]


class PartFinder:
    """Remembers what each commit needs, but never which mirror a visitor may have it from."""

    def __init__(self, store: Store, surveyor: Surveyor) -> None:
        self.store = store
        self._surveyor = surveyor
        self._reader = SubmoduleReader()
        self._needs: Memory[_Question, _Needs] = Memory(
            _MOST_REMEMBERED_PATHS, lambda needs: 2 + len(needs.submodules) + len(needs.lfs_files)
        )

    def find(
        self, mirror: Mirror, archive: Archive, token: Token | None
    ) -> tuple[Archive, Part | None]:
        """Raises if a part is missing. An archive that needs none becomes the plain one."""
        if not (archive.with_submodules or archive.with_lfs):
            return archive, None
        top = _Search(self, archive, token).top(mirror)
        _refuse_if_too_large(top, self.store.settings.archive_max_size)
        has_lfs = any(each.lfs_files for each in top.with_inner())
        archive = replace(archive, with_submodules=bool(top.submodules), with_lfs=has_lfs)
        return archive, top if top.submodules or has_lfs else None

    def needs(self, question: _Question) -> _Needs | None:
        """None if the mirror lacks the commit."""
        needs = self._needs.get(question)
        if needs is None:
            with self.store.looking_up(question.mirror_id) as repository:
                if not repository.is_commit(question.commit_id):
                    return None
                needs = self._read(repository, question)
            self._needs.set(question, needs)
        return needs

    def _read(self, repository: Repository, question: _Question) -> _Needs:
        commit_id = question.commit_id
        survey = self._surveyor.survey(repository, commit_id)
        submodules = []
        if question.with_submodules:
            submodules = self._reader.submodules(repository, commit_id)
        pointers = lfs_files(repository, commit_id) if question.with_lfs and survey.filters else {}
        start = f"{question.path}/" if question.path else ""
        paths = {each.path for each in submodules} | pointers.keys()
        paths = {path for path in paths if f"{path}/".startswith(start)}
        if paths and survey.ignores:
            source = Source(repository.path, commit_id, "", "", survey, repository.limits)
            paths &= _not_ignored(source, paths)
        return _Needs(
            survey,
            [each for each in submodules if each.path in paths],
            {path: pointer for path, pointer in pointers.items() if path in paths},
        )


def _not_ignored(source: Source, paths: set[str]) -> set[str]:
    """Git is asked, since `export-ignore` can also leave out a whole folder around a path."""
    found = set()
    with reading_tar(source.tar(only=sorted(paths))) as tar:
        reader = TarReader(tar)
        for entry in reader:
            found.add(from_bytes(entry.name).removesuffix("/"))
            reader.skip(entry.size)
    return found


@dataclass(frozen=True)
class _Search:
    """One request's walk through an archive's submodules, at every depth."""

    finder: PartFinder
    archive: Archive
    token: Token | None
    numbers: Iterator[int] = field(default_factory=lambda: count(1))  # counts the submodules met

    def top(self, mirror: Mirror) -> Part:
        commit_id, upstream = self.archive.commit_id, mirror.options.upstream
        if not (needs := self._needs(mirror, commit_id, self.archive.path)):
            raise NotFoundError("commit", commit_id)
        return self._filled(Part(mirror, commit_id, needs.survey), needs, upstream, depth=0)

    def _needs(self, mirror: Mirror, commit_id: str, path: str = "") -> _Needs | None:
        archive = self.archive
        question = _Question(
            mirror.id, mirror.generation, commit_id, path, archive.with_submodules, archive.with_lfs
        )
        return self.finder.needs(question)

    def _filled(self, part: Part, needs: _Needs, address: Address, depth: int) -> Part:
        if needs.submodules and depth >= MAX_DEPTH:
            raise UnarchivableError("nesting", f"{MAX_DEPTH}")
        inner, failures = {}, []
        for each in needs.submodules:
            try:
                inner[each.path] = self._inner(part, address, each, depth)
            except LackingPartsError as failure:
                failures.append(failure)
        if failures:
            raise LackingPartsError(failures[0], [lack for each in failures for lack in each.lacks])
        return replace(part, submodules=inner, lfs_files=needs.lfs_files)

    def _inner(self, parent: Part, reached_at: Address, submodule: Submodule, depth: int) -> Part:
        if next(self.numbers) > MAX_SUBMODULES:
            raise UnarchivableError("submodules", f"{MAX_SUBMODULES:,}")
        path, commit_id = parent.folder + submodule.path, submodule.commit_id
        if not (address := submodule.address(reached_at)):
            raise LackingPartsError(IncompleteError("no address", path), [])
        with self.finder.store.db.reading() as connection:
            holders = mirrors_for(
                Finder(connection, self.token), parent.mirror, reached_at, submodule
            )
        # A relative address is shown as written, since resolving it would reveal the upstream's.
        shown = submodule.url if submodule.is_relative else address.url
        failure = IncompleteError("no commit", path, commit_id) if holders else None
        for mirror in holders:
            if not mirror.last_success_at:  # it has no repository yet
                continue
            needs = self._needs(mirror, commit_id)
            if needs and needs.lfs_files and not mirror.options.lfs:
                failure = IncompleteError("no lfs", path)
            elif needs:
                part = Part(mirror, commit_id, needs.survey, f"{path}/")
                return self._filled(part, needs, address, depth + 1)
        failure = failure or IncompleteError("no mirror", path, shown)
        lacks = [] if failure.reason == "no lfs" else [Lack(address, commit_id, holders)]
        raise LackingPartsError(failure, lacks)


def _refuse_if_too_large(top: Part, max_size: int) -> None:
    parts = list(top.with_inner())
    if sum(each.survey.paths for each in parts) > MAX_PATHS:
        raise UnarchivableError("paths", f"{MAX_PATHS:,}")
    lfs_size = sum(pointer.size for each in parts for pointer in each.lfs_files.values())
    if lfs_size + sum(each.survey.size for each in parts) > max_size:
        raise UnarchivableError("size", f"{max_size:,}")
