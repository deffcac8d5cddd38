"""Copies one mirror, so that its rows, repository and kept files are those of one moment.

Whatever changes a repository or deletes a kept file holds the mirror's lock. We hold it only while
we copy the refs and whatever a sync has just added: the packs are copied before that, and the
rows afterwards, from a snapshot that was begun under the lock.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from forge.backup.replica import Replica
from forge.base.errors import ForgeError
from forge.base.locks import locked
from forge.db import mirrors
from forge.db.admin.mirror_copy import copy_mirror_rows
from forge.db.engine import Connection, StorageError
from forge.git import maintenance, ref_files
from forge.mirror import belongings, logins, refset
from forge.mirror.checks import Depth
from forge.mirror.submodules import timetable as submodule_work
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_MOST_BYTES_UNDER_LOCK = 2**25
_MOST_HEAD_STARTS = 3


class MirrorCopier:
    def __init__(self, live: Store, copy: Store) -> None:
        self._live = live
        self._copy = copy
        self._shared: set[Path] = set()  # kept files that came with an earlier mirror
        self._done: set[int] = set()

    def copy(self, listed: Mirror) -> Mirror | None:
        """That mirror, whatever it is called by now, or else a newer one that has its name."""
        replica = Replica(self._live.settings.data_dir, self._copy.settings.data_dir)
        head_starts = 0
        while True:
            with self._live.db.reading() as reader:
                mirror = self._current(reader, listed)
                paths = list(self._files(reader, mirror.id)) if mirror else []
            replica.copy_ahead(paths)
            head_starts += 1
            name = (mirror or listed).name
            with ExitStack() as lock, ExitStack() as snapshot:
                lock.enter_context(locked(self._live.lock(name)))
                reader = snapshot.enter_context(self._live.db.reading())
                mirror = self._current(reader, listed)
                if mirror is None or mirror.pending:
                    replica.discard()
                    return None
                if mirror.name != name:  # renamed meanwhile, so this is no longer its lock
                    continue
                list_files = partial(self._files, reader, mirror.id)
                behind = replica.bytes_behind(list_files())
                if behind <= _MOST_BYTES_UNDER_LOCK or head_starts >= _MOST_HEAD_STARTS:
                    replica.catch_up(list_files)
                    lock.close()
                    with self._copy.db.writing() as writer:
                        copy_mirror_rows(reader, writer, mirror.id)
                        self._make_credentials_relative(writer, mirror)
                        # Its submodules are copied at other moments, and may lack a commit.
                        submodule_work.request(writer, mirror)
                    self._shared.update(replica.copied_from(self._live.files.folder))
                    self._done.add(mirror.id)
                    return mirror

    def _current(self, reader: Connection, listed: Mirror) -> Mirror | None:
        mirror = mirrors.find_by_id(reader, listed.id) or mirrors.find(reader, listed.name)
        return None if mirror and mirror.id in self._done else mirror

    def _files(self, reader: Connection, mirror_id: int) -> Iterator[Path]:
        for kind in belongings.BELONGINGS:
            paths = kind.files_to_back_up(self._live, reader, mirror_id)
            yield from (path for path in paths if path not in self._shared)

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


def settle(copy: Store, mirror: Mirror) -> list[str]:
    """Undoes in the copy what a killed sync left half done, and returns what is damaged."""
    path = copy.repository(mirror.id)
    if mirror.last_success_at is not None and (path / "HEAD").exists():
        ref_files.create_repository(path)  # git needs some empty folders, which were not copied
        try:
            maintenance.clear_leftovers(path)
            served = refset.read_served(copy, mirror.id)
            refset.publish(copy, mirror.id, served, served.all_refs, mirror.default_branch)
        except StorageError:
            raise
        except ForgeError:
            pass  # the check below names the damaged file
    return belongings.problems(copy, mirror, Depth.HASHES)
