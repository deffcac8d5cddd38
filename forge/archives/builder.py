"""Writes one archive. For an exact one it records the checksum, and keeps the file if it must."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from forge.archives import kept
from forge.archives.exact import exact_bytes
from forge.archives.fast.build import fast_bytes
from forge.archives.fast.pool import Pool
from forge.archives.spec import Archive, Recipe
from forge.base import disk
from forge.base.errors import BuildError
from forge.base.locks import locked
from forge.base.text import printable
from forge.cache.draft import Draft
from forge.db import checksums
from forge.git.archive import Source
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror
from forge.store.building import require_served
from forge.store.folder import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Builder:
    store: Store
    mirror: Mirror
    archive: Archive
    source: Source
    draft: Draft

    def build(self, pool: Pool, verifier: kept.Verifier, *, has_old_describe: bool) -> None:
        self.draft.substitutes = self.source.attributes.substitutes
        if self.archive.recipe is Recipe.FAST:
            with closing(fast_bytes(self.source, self.archive.format, pool)) as chunks:
                self.draft.write(chunks)
        elif not self.draft.substitutes and not self._kept_path.exists():
            self._record(self._write_exact())
        else:
            # Its bytes depend on today's refs, so the first server to build it decides them.
            with locked(self.store.lock(f"-/archive/{self.mirror.id}/{self.archive.key}")):
                self._build_for_good(verifier, has_old_describe)

    @property
    def _kept_path(self) -> Path:
        return kept.path_of(self.store, self.mirror.id, self.archive)

    def _build_for_good(self, verifier: kept.Verifier, has_old_describe: bool) -> None:
        with self.store.db.reading() as connection:
            record = checksums.find(connection, self.mirror.id, self.archive.key)
        if record and (earlier := verifier.open_and_verify(self._kept_path, record)):
            with earlier:  # another server has kept it while we waited
                self.draft.write_and_hash(earlier.pieces())
            self.draft.is_worth_caching = False
            return
        built = self._write_exact()
        is_damaged = record and self._kept_path.exists()
        if record and is_damaged and built.sha256 != record.sha256:
            raise BuildError(
                f"the kept archive {self._kept_path} is damaged, and its bytes cannot be built "
                "again; restore it from a backup, or delete it to accept a new checksum"
            )
        if is_damaged:
            log.warning("%s was damaged, and has been built again", self._kept_path)
            self._keep(built)
        elif has_old_describe and self.source.uses_describe_options():
            self._record(built._replace(provisional=True))
        elif kept.has_room(self.store, self.archive, built.size):
            self._keep(built)
        else:
            self._record(built)

    def _write_exact(self) -> Checksum:
        archive = self.archive
        with closing(exact_bytes(self.source, archive.recipe)) as chunks:
            sha256 = self.draft.write_and_hash(chunks)
        return Checksum(
            key=archive.key,
            commit_id=archive.commit_id,
            file_name=archive.file_name,
            first_sha256=sha256,
            first_built_at=int(time.time()),
            sha256=sha256,
            size=self.draft.size,
        )

    def _keep(self, built: Checksum) -> None:
        def require_still_served() -> None:
            with self.store.db.reading() as connection:
                require_served(self.store, connection, self.mirror, [built.commit_id])

        self.store.cache.space.make_room_on_disk(built.size)
        with kept.staged(self._kept_path, self.draft.read_back(), require_still_served) as staged:
            self._record(built._replace(kept=True), staged)
        self.draft.is_worth_caching = False

    def _record(self, built: Checksum, staged: Path | None = None) -> None:
        # A removal or a forget writes to the database before it deletes files. So either it finds
        # what this transaction adds, or this transaction finds that it has begun.
        with self.store.db.writing() as connection:
            require_served(self.store, connection, self.mirror, [built.commit_id])
            recorded = checksums.record(connection, self.mirror.id, built)
            if staged:
                staged.replace(self._kept_path)
                disk.flush(staged.parent)
        if recorded.changed:
            log.error(
                "CHECKSUM CHANGED: %s was first served with SHA-256 %s and is now %s. "
                "Builds that pin it will fail. Run `forge doctor`.",
                printable(built.file_name),
                recorded.first_sha256,
                built.sha256,
            )
