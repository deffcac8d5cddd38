"""Finds or builds archives, records their checksums, and keeps those that cannot be rebuilt."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from typing import IO

from forge.archives import selftest
from forge.archives.exact import exact_bytes
from forge.archives.fast import build as fast
from forge.archives.fast.pool import Pool
from forge.archives.files import stored_name
from forge.archives.spec import Archive, Recipe
from forge.archives.tarstream import BadTarError, pieces
from forge.base.errors import BuildError, CommandError, ForgeError
from forge.base.folders import bytes_in
from forge.base.locks import locked
from forge.base.slots import Slots
from forge.base.text import printable
from forge.cache.folder import Cache, Write, open_if_present
from forge.db import checksums
from forge.git.archive import Attributes, Source, read_attributes
from forge.git.process import Limits
from forge.records.checksums import Checksum
from forge.store.folder import Store

AroundBuild = Callable[[Archive], AbstractContextManager[None]]

log = logging.getLogger(__name__)


class Archives:
    def __init__(self, store: Store, around_build: AroundBuild) -> None:
        settings = store.settings
        self._store = store
        self._around_build = around_build
        self.cache = Cache(store.cached_archives, settings.cache_size)
        self._slots = Slots(settings.archive_builds, settings.archive_queue)
        self._limits = Limits(settings.archive_timeout)
        self._pool = Pool()
        self.cache.make_room()
        self.mismatches = _check_host()

    def close(self) -> None:
        self._pool.close()

    def version(self, archive: Archive) -> str:
        """Names the bytes without building them: the key, and the tools that would be used."""
        mismatch = self.mismatches.get(archive.recipe)
        tools = fast.VERSION if archive.recipe is Recipe.FAST else mismatch and mismatch.sha256
        return hashlib.sha256(f"{archive.key} {tools or ''}".encode()).hexdigest()[:32]

    def find(self, archive: Archive) -> IO[bytes] | None:
        kept = archive.recipe is not Recipe.FAST and open_if_present(self._kept_path(archive))
        return kept or self.cache.find(self.cached_name(archive))

    def cached_name(self, archive: Archive) -> str:
        return stored_name(archive, self.version(archive))

    def build(self, archive: Archive) -> IO[bytes]:
        """Waits for the archive, which is built once however many ask for it."""
        try:
            return self.cache.get(self.cached_name(archive), partial(self._build, archive))
        except (CommandError, BadTarError, OSError) as error:
            raise BuildError(f"cannot build {printable(archive.file_name)}: {error}") from error

    def may_differ_when_rebuilt(self, archive: Archive) -> bool:
        return not self._kept_path(archive).exists() and self._attributes(archive).substitutes

    def sha256(self, archive: Archive, file: IO[bytes]) -> str:
        if archive.recipe is Recipe.FAST:
            return _hash(file)
        with self._store.db.reading() as connection:
            known = checksums.by_key(connection, archive.mirror_id, [archive.key]).get(archive.key)
        if known and known.size == os.fstat(file.fileno()).st_size:
            return known.sha256
        return self._record(archive, file, _hash(file))

    def _attributes(self, archive: Archive) -> Attributes:
        repository = self._store.repository(archive.mirror_id)
        return read_attributes(repository, archive.commit_id, self._limits)

    def _build(self, archive: Archive, file: IO[bytes], write: Write) -> None:
        with self._slots.take(), self._around_build(archive):
            repository = self._store.repository(archive.mirror_id)
            attributes = self._attributes(archive)
            source = Source(
                repository, archive.commit_id, archive.stem, archive.path, attributes, self._limits
            )
            if archive.recipe is Recipe.FAST:
                with closing(fast.fast_bytes(source, archive.format, self._pool)) as chunks:
                    write(chunks)
            elif attributes.substitutes:
                self._build_for_good(archive, source, file, write)
            else:
                self._record(archive, file, _write_exact(source, archive.recipe, write))

    def _build_for_good(
        self, archive: Archive, source: Source, file: IO[bytes], write: Write
    ) -> None:
        """Its bytes depend on today's refs, so the first server to build it decides them."""
        with locked(self._store.lock(f"-/archive/{archive.mirror_id}/{archive.key}")):
            if kept := open_if_present(self._kept_path(archive)):  # kept since the caller looked
                with kept:
                    write(pieces(kept, 2**20))
                return
            sha256 = _write_exact(source, archive.recipe, write)
            if self._has_room_to_keep(archive, file):
                self._keep(archive, file)
        self._record(archive, file, sha256)

    def _record(self, archive: Archive, file: IO[bytes], sha256: str) -> str:
        size = os.fstat(file.fileno()).st_size
        built = Checksum(archive.key, archive.file_name, sha256, int(time.time()), sha256, size)
        with self._store.db.writing() as connection:
            recorded = checksums.record(connection, archive.mirror_id, archive.commit_id, built)
        if recorded.changed:
            log.error(
                "CHECKSUM CHANGED: %s was first served with SHA-256 %s and is now %s. "
                "Builds that pin it will fail. Run `forge doctor`.",
                *(printable(archive.file_name), recorded.first_sha256, sha256),
            )
        return sha256

    def _kept_path(self, archive: Archive) -> Path:
        return self._store.kept_archives / stored_name(archive, archive.key)

    def _has_room_to_keep(self, archive: Archive, file: IO[bytes]) -> bool:
        # Tags are few. Commits and paths are not, and a crawler could fill the disk with them.
        if archive.kind == "tag" and not archive.path:
            return True
        used = bytes_in(self._store.kept_archives)
        return used + os.fstat(file.fileno()).st_size <= self._store.settings.kept_archives_size

    def _keep(self, archive: Archive, file: IO[bytes]) -> None:
        kept = self._kept_path(archive)
        kept.parent.mkdir(exist_ok=True)
        draft = kept.with_name(f"{kept.name}.part")
        try:
            with draft.open("wb") as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                os.fsync(copy.fileno())
            draft.replace(kept)
        finally:
            draft.unlink(missing_ok=True)


def _write_exact(source: Source, recipe: Recipe, write: Write) -> str:
    """Returns the SHA-256."""
    digest = hashlib.sha256()
    with closing(exact_bytes(source, recipe)) as chunks:
        write(_passing(chunks, digest.update))
    return digest.hexdigest()


def _passing(chunks: Iterable[bytes], observe: Callable[[bytes], None]) -> Iterator[bytes]:
    for chunk in chunks:
        observe(chunk)
        yield chunk


def _hash(file: IO[bytes]) -> str:
    file.seek(0)
    digest = hashlib.sha256()
    for piece in pieces(file, 2**20):
        digest.update(piece)
    return digest.hexdigest()


def _check_host() -> dict[Recipe, selftest.Mismatch]:
    try:
        mismatches = selftest.find_mismatches()
    except (ForgeError, OSError) as error:  # a full disk must not stop what is there being served
        log.warning("cannot test whether archives match upstream's: %s", error)
        return {}
    for recipe, mismatch in mismatches.items():
        log.warning("%s archives cannot match upstream's checksums: %s", recipe, mismatch.advice)
    return mismatches
