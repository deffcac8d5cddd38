"""Copies one mirror, so that its rows, repository and kept archives are those of one moment.

Whatever changes a repository or removes an archive holds the mirror's lock. The packs are copied
before we take it and the rows are read after we let go, from a snapshot begun under it, so it is
held only for the refs and for what a sync has added meanwhile.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from forge.archives.formats import split_format
from forge.backup import files
from forge.backup.replica import Replica
from forge.base.errors import ForgeError
from forge.base.locks import locked
from forge.db import checksums, history, mirrors
from forge.db.admin.mirror_copy import copy_mirror_rows
from forge.db.engine import Connection, StorageError
from forge.git import maintenance, ref_files
from forge.git.repository import open_repository
from forge.mirror import index, logins
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_MOST_BYTES_UNDER_LOCK = 2**25
_MOST_HEAD_STARTS = 3


class MirrorCopier:
    def __init__(self, live: Store, copy: Store) -> None:
        self._live = live
        self._copy = copy
        # Listed once, as one folder holds every mirror's. The rows name those built later.
        self._archives: dict[str, set[Path]] = defaultdict(set)
        for path in files.files_under(live.kept_archives, lambda each: each.suffix == ".part"):
            self._archives[path.name.partition("-")[0]].add(path)

    def copy(self, name: str) -> Mirror | None:
        """The mirror that has the name once its lock is ours, if any has."""
        replica = Replica(self._live.settings.data_dir, self._copy.settings.data_dir)
        with self._live.db.reading() as reader:
            mirror = mirrors.find(reader, name)
        for head_starts_left in reversed(range(_MOST_HEAD_STARTS)):
            replica.copy_ahead(self._files(mirror.id) if mirror else ())
            with ExitStack() as lock, ExitStack() as snapshot:
                lock.enter_context(locked(self._live.lock(name)))
                reader = snapshot.enter_context(self._live.db.reading())
                mirror = mirrors.find(reader, name)
                if mirror is None or mirror.pending:
                    break
                self._note_new_archives(reader, mirror.id)
                behind = replica.bytes_behind(self._files(mirror.id))
                if behind <= _MOST_BYTES_UNDER_LOCK or not head_starts_left:
                    self._catch_up(replica, mirror.id)
                    lock.close()
                    with self._copy.db.writing() as writer:
                        copy_mirror_rows(reader, writer, mirror.id)
                        self._make_credentials_relative(writer, mirror)
                    return mirror
        replica.discard()
        return None

    def _catch_up(self, replica: Replica, mirror_id: int) -> None:
        replica.catch_up(lambda: self._files(mirror_id))

    def _files(self, mirror_id: int) -> Iterator[Path]:
        repository = self._live.repository(mirror_id)

        def is_temporary(path: Path) -> bool:
            is_draft = path.name.startswith(("tmp_", ".tmp-")) or path.suffix in (".lock", ".new")
            return is_draft or path == repository / maintenance.SEED_FOLDER

        # A file that is gone by the time it is copied calls for another pass, but not a dead link.
        in_repository = files.files_under(repository, is_temporary)
        yield from (path for path in in_repository if path.is_file() or not _is_there(path))
        others = (self._live.secret(mirror_id), *self._archives[str(mirror_id)])
        yield from filter(Path.is_file, others)

    def _note_new_archives(self, reader: Connection, mirror_id: int) -> None:
        """A build takes no lock, but keeps its file before it writes its row."""
        for commit_id, key, file_name in checksums.archives_of(reader, mirror_id):
            if parts := split_format(file_name):
                path = self._live.kept_archives / f"{mirror_id}-{commit_id}-{key}.{parts[1]}"
                if path.exists():
                    self._archives[str(mirror_id)].add(path)

    def _make_credentials_relative(self, writer: Connection, mirror: Mirror) -> None:
        """So that those inside the data folder are found wherever it is restored."""
        folder, options = self._live.settings.data_dir, mirror.options
        moved = replace(
            options,
            credential=logins.relative_to(folder, options.credential),
            api_credential=logins.relative_to(folder, options.api_credential),
        )
        if moved != options:
            mirrors.set_options(writer, mirror, moved)


def _is_there(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def settle(copy: Store, mirror: Mirror) -> str | None:
    """Undoes in the copy what a killed sync left half done. Returns what cannot be mended."""
    if mirror.last_success_at is None:
        return None
    try:
        return _align_refs(copy, mirror)
    except StorageError:
        raise
    except ForgeError as error:
        return str(error)


def _align_refs(copy: Store, mirror: Mirror) -> str | None:
    path, served = copy.repository(mirror.id), index.read_served(copy, mirror)
    if not (path / "HEAD").exists():
        return "its repository is missing"
    ref_files.create_repository(path)  # its empty folders
    maintenance.clear_leftovers(path)
    on_disk, refs = ref_files.read_refs(path), served.refs | served.pull_refs
    with open_repository(path) as repository:
        tips = {*refs.values(), *served.kept}
        if lost := sorted(filterfalse(repository.has, tips)):
            return f"its repository lacks objects, such as {lost[0]}"
        # Tips that no row knows yet could be cloned already, so they are kept.
        unknown = set(filter(repository.has, set(on_disk.values()) - tips))
        expected = index.with_kept(repository, refs, served.kept | unknown)
        if expected != on_disk:
            ref_files.write_refs(path, expected, repository.peel)
    if mirror.default_branch not in (None, ref_files.read_head(path)):
        ref_files.write_head(path, mirror.default_branch)
    if unknown:
        with copy.db.writing() as connection:
            history.keep(connection, mirror.id, unknown, int(time.time()))
    return None
