"""Finds an archive among the kept ones or in the cache, or else has it built."""

import hashlib
import logging
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import NamedTuple

from forge.archives import kept, selftest
from forge.archives.builder import Builder
from forge.archives.exact import exact_bytes
from forge.archives.fast import build as fast
from forge.archives.fast.pool import Pool
from forge.archives.fast.snapshots import Snapshots
from forge.archives.promotion import promote
from forge.archives.spec import Archive, Recipe
from forge.archives.tarstream import BadTarError
from forge.archives.whole.build import whole_bytes
from forge.archives.whole.files import PartFiles, require_lfs_content
from forge.archives.whole.parts import Part, PartFinder
from forge.base.content import Content
from forge.base.errors import BuildError, CommandError, ForgeError
from forge.base.slots import Slots
from forge.base.text import printable
from forge.cache.draft import Draft
from forge.cache.folder import Key
from forge.cache.following import Followed, Promise
from forge.db import checksums
from forge.git.archive import Source, refused_path
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.git.survey import Survey, Surveyor
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror, Token
from forge.store.building import build_cached, follow_cached, is_current, shelf_of
from forge.store.folder import Store

AroundBuild = Callable[[Archive], AbstractContextManager[None]]

log = logging.getLogger(__name__)


class Order(NamedTuple):
    """An archive that a request wants from this server."""

    mirror: Mirror
    archive: Archive
    version: str  # names the bytes without building them: the archive's key, and our tools
    parts: Part | None = None  # if it holds submodules or Git LFS content

    @property
    def cache_key(self) -> Key:
        name = f"{self.archive.commit_id}-{self.version}.{self.archive.format}"
        return Key(shelf_of(self.mirror), name)

    @property
    def ahead_key(self) -> Key:
        return self.cache_key._replace(is_ahead=True)


class Archives:
    def __init__(self, store: Store, around_build: AroundBuild) -> None:
        settings = store.settings
        self._store = store
        self._around_build = around_build
        self._slots = Slots(settings.archive_builds, settings.archive_queue)
        self._limits = Limits(settings.archive_timeout)
        self._pool = Pool()
        self._surveyor = Surveyor(settings.archive_max_size)
        self._parts = PartFinder(store, self._surveyor)
        self.mismatches, self._has_old_describe = _check_host()

    def close(self) -> None:
        self._pool.close()

    def order(self, mirror: Mirror, archive: Archive, token: Token | None = None) -> Order:
        """Raises unless the holder of that token may see every submodule that was asked for."""
        archive, parts = self._parts.find(mirror, archive, token)
        return Order(mirror, archive, self._version_of(archive), parts)

    def _version_of(self, archive: Archive) -> str:
        tools = ""  # nothing, if this host's tools give the upstream's bytes
        if archive.recipe is Recipe.FAST:
            tools = fast.VERSION
        elif mismatch := self.mismatches.get(archive.recipe):
            tools = mismatch.sha256
        if self._has_old_describe:
            tools += " old describe"
        return hashlib.sha256(f"{archive.key} {tools}".encode()).hexdigest()[:32]

    def as_built(self, mirror: Mirror, archive: Archive) -> Archive:
        """The archive as it would be recorded: without the options that change none of its files.

        It is returned unchanged if it cannot be built.
        """
        with suppress(ForgeError):
            return self._parts.find(mirror, archive, None)[0]
        return archive

    def find(self, order: Order) -> Content | None:
        """Quick: it hashes no file, and writes a row only for an archive that was built ahead."""
        cache, key = self._store.cache, order.cache_key
        if order.archive.recipe is Recipe.FAST:
            return cache.find(key)
        record = self.record_of(order)
        if record and record.changed and self._store.files.path(record.first_sha256).exists():
            return None  # `find_kept` may bring the first bytes back
        if record and record.kept:
            return kept.as_substituted(self._store.files.open_if_verified(record.sha256))
        if not (found := cache.find(key)):
            promote(self._store, order.mirror, order.archive, order.ahead_key)
            found = cache.find(key)
        if found and not (record or self.record_of(order)):
            found.close()  # as after a restore; only a build records it
            cache.discard(key)
            return None
        return found

    def find_kept(self, order: Order) -> Content | None:
        """The archive among the kept files. Unlike `find`, this may have to hash the file."""
        if order.archive.recipe is Recipe.FAST or not (record := self.record_of(order)):
            return None
        record = kept.reinstated(self._store, order.mirror.id, record)
        return kept.as_substituted(self._store.files.open(record.sha256)) if record.kept else None

    def build(self, order: Order) -> Content:
        """Waits for the archive, which is built once however many ask for it."""
        if found := self.find_kept(order):
            return found
        made_from, write = [order.archive.commit_id], partial(self._write, order)
        return build_cached(self._store, order.mirror, order.cache_key, made_from, write)

    def follow(self, order: Order, least_seconds: float | None) -> Content | Followed:
        """Like `build`, but gives the build under way after that time, or never for None.

        If the size and checksum are on record, it gives the build at once, and promises them.
        """
        if found := self.find_kept(order):
            return found
        if promise := self._promise_for(order):
            file = self._follow(order, 0)
            if isinstance(file, Content):
                return file
            if not file.substitutes:  # export-subst may give other bytes than last time
                file.promised = promise
                return file
            file.close()
        return self.build(order) if least_seconds is None else self._follow(order, least_seconds)

    def _follow(self, order: Order, least_seconds: float) -> Content | Followed:
        key, made_from = order.cache_key, [order.archive.commit_id]
        write = partial(self._write, order)
        return follow_cached(self._store, order.mirror, key, made_from, write, least_seconds)

    def _promise_for(self, order: Order) -> Promise | None:
        """A record does not say which tools made it, so it counts only for an exact recipe."""
        recipe = order.archive.recipe
        if recipe is Recipe.FAST or recipe in self.mismatches:
            return None
        record = self.record_of(order)
        if not record or record.provisional or record.changed or record.kept:
            return None
        return Promise(record.size, record.sha256)

    def record_of(self, order: Order) -> Checksum | None:
        with self._store.db.reading() as connection:
            return checksums.find(connection, order.mirror.id, order.archive.key)

    def survey(self, archive: Archive) -> Survey:
        """Raises if the commit's tree cannot be archived."""
        with open_repository(self._store.repository(archive.mirror_id)) as repository:
            return self._surveyor.survey(repository, archive.commit_id)

    def substitutes(self, order: Order) -> bool:
        return (order.parts or self.survey(order.archive)).substitutes

    def source(self, archive: Archive) -> Source:
        return Source(
            self._store.repository(archive.mirror_id),
            archive.commit_id,
            archive.stem,
            archive.path,
            self.survey(archive),
            self._limits,
            archive.id_digits,
        )

    def _write(self, order: Order, draft: Draft) -> None:
        archive = order.archive
        with self._slots.take(), self._around_build(archive):
            source = self.source(archive)
            top = order.parts or Part(order.mirror, archive.commit_id, source.survey)
            files = PartFiles(self._store, top, source)
            builder = Builder(self._store, archive, files, partial(self._make, order, files), draft)
            try:
                builder.build(has_old_describe=self._has_old_describe)
            except (CommandError, BadTarError) as error:
                failure = BuildError(f"cannot build {printable(archive.file_name)}: {error}")
                raise refused_path(error) or failure from error

    def _make(self, order: Order, files: PartFiles) -> Generator[bytes]:
        archive, source = order.archive, files.source
        if order.parts:
            require_lfs_content(self._store, order.parts)
            return whole_bytes(files, archive, self._snapshots_of, self._pool)
        if archive.is_fast:
            snapshots = self._snapshots_of(order.mirror)
            return fast.fast_bytes(source, archive.format, snapshots, self._pool)
        return exact_bytes(source, archive.recipe)

    def _snapshots_of(self, mirror: Mirror) -> Snapshots:
        is_wanted = partial(is_current, self._store)
        return Snapshots(self._store.cache, shelf_of(mirror), fast.snapshot_version(), is_wanted)


def _check_host() -> selftest.Findings:
    try:
        findings = selftest.examine_host()
    except (ForgeError, OSError) as error:  # a full disk must not stop what is there being served
        log.warning("cannot test whether archives match upstream's: %s", error)
        return selftest.Findings({}, has_old_describe=False)
    for recipe, mismatch in findings.mismatches.items():
        log.warning("%s archives cannot match upstream's checksums: %s", recipe, mismatch.advice)
    if findings.has_old_describe:
        log.warning("%s", selftest.OLD_DESCRIBE)
    return findings
