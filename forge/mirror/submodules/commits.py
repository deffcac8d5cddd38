"""Brings the commits that a parent points to into a submodule's mirror, and keeps them there."""

from collections.abc import Collection
from dataclasses import replace

from forge.base.errors import SyncError
from forge.db.submodules import links as submodule_links
from forge.git import maintenance
from forge.git.repository import open_repository
from forge.mirror import forget, loose_commits, registry
from forge.mirror.lfs.timetable import request_fetch
from forge.mirror.progress import OUTAGES, Progress, Report
from forge.mirror.submodules.reading import LinkReader
from forge.mirror.sync import sync_locked, upstream_limits
from forge.records.mirrors import Mirror
from forge.records.submodule_links import Link
from forge.store.folder import Store


def bring(
    store: Store, holder: Mirror, commit_ids: Collection[str], report: Report, *, with_sync: bool
) -> None:
    """A sync comes first, since most such commits are on a branch."""
    report(Progress(f"Fetching commits of {holder.name}", on_upstream=True))
    with registry.holding(store, holder.name) as holder:
        try:
            if with_sync:
                sync_locked(store, holder, report)
        except SyncError as error:
            if error.cause in OUTAGES:
                raise
        loose_commits.fetch_by_id(store, holder, commit_ids, upstream_limits(store, report))


def hold(
    store: Store, parent: Mirror, holder: Mirror, links: list[Link], reader: LinkReader, base: str
) -> list[Link]:
    """Marks as held the links whose commit `holder` has, and adds their own submodules.

    The holder's lock is held throughout, so that no commit expires before it is recorded.
    """
    with registry.holding(store, holder.name) as holder:
        path = store.repository(holder.id)
        maintenance.clear_leftovers(path)
        forget.finish_if_cut_off(store, holder)
        here = loose_commits.present(store, holder, {link.commit_id for link in links})
        loose_commits.keep_if_unreached(store, holder, here)
        held, children = [], []
        with open_repository(path) as repository:
            for link in (each for each in links if each.commit_id in here):
                link = replace(link, holder_id=holder.id, reason=None, retry_at=None)
                inner = reader.links_in(repository, link.commit_id, link, base)
                reader.note_mention(inner)
                keys = tuple(each.key for each in inner)
                held.append(replace(link, children=keys, detail="", failures=0))
                children += inner
        with store.db.writing() as connection:
            submodule_links.add(connection, parent.id, children)
            for link in held:
                submodule_links.save(connection, parent.id, link)
            if holder.options.lfs:
                request_fetch(connection, holder.id)
    return held
