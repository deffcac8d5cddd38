"""Brings an export's objects and kept files into a mirror. No row shows them yet."""

import os
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from forge.backup.exports.manifest import Entry, file_path
from forge.backup.exports.source import Source
from forge.backup.exports.survey import GapError, News
from forge.base.errors import CommandError, DiskFullError
from forge.db import kept_files
from forge.db.exports.kinds import SHALLOW
from forge.db.rows import batches
from forge.git import bundles, integrity, maintenance, ref_files, shallow
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror.disk_room import make_room
from forge.records.files import Holding
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_FILES_A_TRANSACTION = 100


def bring_content(
    store: Store, source: Source, entry: Entry, mirror: Mirror, news: News, tips: Collection[str]
) -> None:
    """`tips` are those that the mirror serves now. The caller holds its lock."""
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    files = _files_to_copy(store, source, mirror, news)
    has_bundle = source.has(entry.bundle_path)
    size = sum(each.size for each in files)
    if has_bundle:
        size += source.size_of(entry.bundle_path)
    store.files.folder.mkdir(exist_ok=True)  # its disk is the one that is measured
    if not make_room(store, size):
        raise DiskFullError(f"the disk is full: there is no room for its {size:,} new bytes")
    maintenance.clear_leftovers(path)
    ref_files.create_repository(path)
    with maintenance.scratch_repository(path) as scratch:
        shallow.set_boundary(scratch, shallow.boundary(path) | set(news.header[SHALLOW]))
        if has_bundle:
            _unpack(source, entry, scratch, limits)
        _require_whole(source, scratch, news, tips, limits)
        for batch in batches(files, _FILES_A_TRANSACTION):
            _copy_files(store, source, mirror, batch)
        maintenance.adopt_objects(path, scratch)
    shallow.uncover_history(path, limits)
    maintenance.extend_commit_graph(path, news.tips, limits)


def _files_to_copy(store: Store, source: Source, mirror: Mirror, news: News) -> list[Holding]:
    """Even a file that another mirror holds must come with the export, or a hash would open it."""
    with store.db.reading() as connection:
        held = {each.sha256: each.size for each in kept_files.held_by(connection, mirror.id)}
    wanted: dict[str, Holding] = {}
    for holding in (Holding(**row) for row in news.files):
        if holding.sha256 in held:
            size = held[holding.sha256]
        elif source.has(name := file_path(holding.sha256)):
            size = source.size_of(name)
            wanted[holding.sha256] = holding
        else:
            raise GapError(source, f"the file of {holding.name} is missing")
        if size != holding.size:
            raise source.damaged(f"{file_path(holding.sha256)} does not have its stated size")
    return list(wanted.values())


def _unpack(source: Source, entry: Entry, scratch: Path, limits: Limits) -> None:
    with source.checked(entry.bundle_path) as file:
        try:
            needed = bundles.read_header(file)
            with open_repository(scratch) as repository:
                if not all(map(repository.has, needed)):
                    raise GapError(source, "commits are missing")
            bundles.unpack(file, scratch, limits)
        except (ValueError, CommandError) as error:
            raise source.damaged(f"{entry.bundle_path}: {error}") from None


def _require_whole(
    source: Source, scratch: Path, news: News, served_tips: Collection[str], limits: Limits
) -> None:
    with open_repository(scratch) as repository:
        if not all(map(repository.has, news.tips)):
            raise GapError(source, "commits are missing")
        if not all(map(repository.is_commit, news.commits)):
            raise source.damaged("a branch or a pull request points at something that is no commit")
        known = [f"^{tip}" for tip in served_tips if repository.has(tip)]
    if news.tips and not integrity.is_whole(scratch, [*news.tips, *known], limits):
        raise GapError(source, "git objects are missing")


def _copy_files(store: Store, source: Source, mirror: Mirror, holdings: list[Holding]) -> None:
    """The files are only announced, so a sweep removes them unless the import holds them."""
    with ExitStack() as stack:
        drafts = []
        for holding in holdings:
            draft = stack.enter_context(store.files.drafting(mirror.id, holding.sha256))
            draft.write(source.pieces_of_file(holding.sha256))
            if draft.sha256 != holding.sha256:
                raise source.damaged(f"{file_path(holding.sha256)} does not match its checksum")
            os.fsync(draft.file.fileno())
            drafts.append(draft)
        with store.db.writing() as connection:
            for holding in holdings:
                kept_files.announce(connection, mirror.id, holding)
        with store.db.writing():  # so that no sweep of another mirror runs meanwhile
            for draft in drafts:
                store.files.publish(draft)
