"""Writes one archive. It records the checksum, and keeps the file if it must."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

from forge.archives import kept
from forge.archives.fast import bzip2
from forge.archives.formats import Format
from forge.archives.spec import Archive, Recipe
from forge.archives.whole.files import PartFiles
from forge.base.errors import BuildError
from forge.base.locks import locked
from forge.base.text import printable
from forge.cache.draft import Draft
from forge.db import archive_parts, checksums
from forge.db.engine import Connection, StorageError
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror
from forge.store.building import require_served
from forge.store.folder import Store
from forge.store.keeping import keep

_LARGEST_GZIP_BLOCK_BYTES = 2**17
_LARGEST_BZIP2_BLOCK_BYTES = bzip2.PIECE_BYTES + 2**14

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Builder:
    store: Store
    archive: Archive
    files: PartFiles
    make: Callable[[], Generator[bytes]]
    draft: Draft

    @property
    def mirror(self) -> Mirror:
        return self.files.part.mirror

    def build(self, *, has_old_describe: bool) -> None:
        self.draft.substitutes = self.files.part.substitutes
        if self.archive.recipe is Recipe.FAST:
            built = self._write()
            try:
                self._record(built._replace(provisional=True))
            except StorageError:
                # Usually only `?sha256=` needs the row, so the archive is served without one. But
                # `forge forget` finds an archive with submodules by its rows.
                if self.archive.with_submodules:
                    raise
        elif self.archive.id_digits:  # a guess, which the pin keeps if it is right
            self._record(self._write()._replace(provisional=True))
        elif not self.draft.substitutes and not self._kept_record():
            self._record(self._write())
        else:
            # Its bytes depend on today's refs, so the first server to build it decides them.
            with locked(self.store.lock(f"-/archive/{self.mirror.id}/{self.archive.key}")):
                self._build_for_good(has_old_describe)

    def _kept_record(self) -> Checksum | None:
        with self.store.db.reading() as connection:
            record = checksums.find(connection, self.mirror.id, self.archive.key)
        return record if record and record.kept else None

    def _build_for_good(self, has_old_describe: bool) -> None:
        """Builds an archive whose bytes may not come again, and keeps it where that is possible."""
        record = self._kept_record()
        if record and (earlier := self.store.files.open(record.sha256)):
            with earlier:  # another server has kept it while we waited
                self.draft.write_and_hash(earlier.pieces())
            self.draft.is_worth_caching = False
            return
        built = self._write()
        if record and (path := self.store.files.path(record.sha256)).exists():
            if built.sha256 != record.sha256:
                raise BuildError(
                    f"the kept archive {path} is damaged, and its bytes cannot be built again; "
                    "restore it from a backup, or delete it to accept a new checksum"
                )
            log.warning("%s was damaged, and has been built again", path)
            self._keep(built)
        elif has_old_describe and self._uses_describe_options():
            self._record(built._replace(provisional=True))
        elif record or kept.has_room(self.store, self.archive, built.size):
            self._keep(built)
        else:
            self._record(built._replace(provisional=self.archive.kind == "branch"))

    def _uses_describe_options(self) -> bool:
        sources = (each.source for each in self.files.with_inner())
        return any(each.survey.substitutes and each.uses_describe_options() for each in sources)

    def _write(self) -> Checksum:
        archive = self.archive
        with closing(self.make()) as chunks:
            sha256 = self.draft.write_and_hash(_lagging(chunks, _unsure_bytes(archive)))
        return archive.new_checksum(sha256, self.draft.size)

    def _keep(self, built: Checksum) -> None:
        store, mirror = self.store, self.mirror
        store.cache.space.make_room_on_disk(built.size)
        with store.files.drafting(mirror.id, built.key, built.commit_id) as file:
            # The draft exists and is still empty. So `forge forget` either finds it and removes
            # it, or has finished early enough for this check to notice.
            with store.db.reading() as connection:
                require_served(store, connection, mirror, [built.commit_id])
            file.write(self.draft.read_back())
            with keep(store, mirror, file, built.holding.holder, built.file_name) as connection:
                self._write_row(connection, built._replace(kept=True))
        self.draft.is_worth_caching = False

    def _record(self, built: Checksum) -> None:
        with self.store.db.writing() as connection:
            self._write_row(connection, built)

    def _write_row(self, connection: Connection, built: Checksum) -> None:
        # A removal or a forget writes to the database before it deletes files. So either it finds
        # what this transaction adds, or this transaction finds that it has begun.
        parts = list(self.files.part.with_inner())
        for part in parts:
            require_served(self.store, connection, part.mirror, [part.commit_id])
        if inner := [part.commit_id for part in parts[1:]]:
            archive_parts.record(connection, self.mirror.id, built.key, inner)
        recorded = checksums.record(connection, self.mirror.id, built)
        if recorded.changed:
            log.error(
                "CHECKSUM CHANGED: %s was first served with SHA-256 %s and is now %s. "
                "Builds that pin it will fail. Run `forge doctor`.",
                printable(built.file_name),
                recorded.first_sha256,
                built.sha256,
            )


def _unsure_bytes(archive: Archive) -> int:
    """When git dies, these compressors write a last block and an ending before its failure shows.

    No follower may get those bytes, because wget and browsers resume after what they have got.
    """
    if archive.recipe is Recipe.TAR_GZ:
        return _LARGEST_GZIP_BLOCK_BYTES
    is_fast_bzip2 = archive.is_fast and archive.format is Format.TAR_BZ2
    return _LARGEST_BZIP2_BLOCK_BYTES if is_fast_bzip2 else 0


def _lagging(chunks: Iterator[bytes], lag: int) -> Iterator[bytes]:
    """Holds the last `lag` bytes back until the chunks have ended well."""
    held = b""
    for chunk in chunks:
        held += chunk
        if (sure := len(held) - lag) > 0:
            yield held[:sure]
            held = held[sure:]
    yield held
