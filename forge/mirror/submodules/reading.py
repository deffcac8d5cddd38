"""Turns commits into links: the parent's new tips, and the commits of its submodules."""

from collections.abc import Collection
from dataclasses import replace

from forge.base.errors import BadObjectError, TooLargeError
from forge.db import branches, generations, pins, tags
from forge.db.engine import Connection
from forge.db.submodules import links as submodule_links
from forge.git.repository import Repository, open_repository
from forge.git.submodules import SubmoduleReader
from forge.mirror.submodules import timetable
from forge.records.addresses import without_login
from forge.records.mirrors import Mirror
from forge.records.submodule_links import Layout, Link, key_of, stem_of
from forge.records.submodules import MAX_DEPTH, GapReason, Submodule
from forge.store.folder import Store
from forge.upstreams.address import MAX_ADDRESS_CHARS

MAX_LINKS = 100_000  # that one run reads, which bounds a tree that multiplies at each depth
_MAX_MENTIONS = 20 * MAX_LINKS  # of those links, by layouts and by other links


class LinkReader:
    """For one run."""

    def __init__(self) -> None:
        self._submodules = SubmoduleReader()
        self._links: dict[tuple[str, Submodule], Link] = {}
        self._mentions = 0

    def links_in(
        self, repository: Repository, commit_id: str, above: Link | None = None, base: str = ""
    ) -> list[Link]:
        """`above` is the held link to this commit, and `base` the address to which it leads."""
        try:
            found = self._submodules.submodules(repository, commit_id)
        except (TooLargeError, BadObjectError):
            return [_dead_end(GapReason.UNREADABLE, above, base)]
        if found and above and len(above.trail) + 1 >= MAX_DEPTH:
            return [_dead_end(GapReason.TOO_DEEP, above, base)]
        if found and (len(self._links) >= MAX_LINKS or self._mentions >= _MAX_MENTIONS):
            return [_dead_end(GapReason.TOO_MANY, above, base)]
        within = above.key if above else ""
        for submodule in found:
            if (within, submodule) not in self._links:
                self._links[within, submodule] = _link(submodule, above, base)
        return [self._links[within, submodule] for submodule in found]

    def note_mention(self, links: Collection[Link]) -> None:
        """Counts links whose keys a new row will hold, towards `_MAX_MENTIONS`."""
        self._mentions += len(links)


def _link(submodule: Submodule, above: Link | None, base: str) -> Link:
    trail = [*above.trail, above.holder_id] if above and above.holder_id else []
    path = f"{above.path}/{submodule.path}" if above else submodule.path
    url = submodule.url[: MAX_ADDRESS_CHARS + 1]
    if not url.startswith("ssh://git@"):  # a password has no place in the database
        url = without_login(url)
    key = key_of((str(trail), base, path, url, submodule.commit_id))
    return Link(key, trail, base, path, url, submodule.commit_id, stem_of(url))


def _dead_end(reason: GapReason, above: Link | None, base: str) -> Link:
    """Stands for all the submodules of a commit whose `.gitmodules` is not followed."""
    link = _link(Submodule(".gitmodules", "", ""), above, base)
    return replace(link, key=key_of((link.key, reason)), reason=reason)


def read_new_tips(store: Store, parent: Mirror, reader: LinkReader) -> None:
    """Gives each tip that is new a layout, and notes which layouts are current."""
    with store.db.reading() as connection:
        generation = generations.current(connection, parent.id)
        tips = _tips(connection, parent.id)
        known = submodule_links.layouts(connection, parent.id)
    unseen = tips.difference(*(layout.commit_ids for layout in known.values()))
    layouts = dict(known)
    links: dict[str, Link] = {}
    for key, (found, commit_ids) in _group_by_layout(store, parent, reader, unseen).items():
        earlier = known[key].commit_ids if key in known else ()
        layouts[key] = Layout(key, (*earlier, *commit_ids), tuple(link.key for link in found))
        links |= {link.key: link for link in found}
    marked = (replace(x, is_current=not tips.isdisjoint(x.commit_ids)) for x in layouts.values())
    if changed := [layout for layout in marked if layout != known.get(layout.key)]:
        with store.db.writing() as connection:
            if generations.current(connection, parent.id) != generation:
                timetable.request(connection, parent)  # some of those commits may be destroyed
                return
            submodule_links.save_layouts(connection, parent.id, changed)
            submodule_links.add(connection, parent.id, links.values())


def _tips(connection: Connection, mirror_id: int) -> set[str]:
    tips = {branch.commit.id for branch in branches.by_name(connection, mirror_id).values()}
    tips |= {tag.commit.id for tag in tags.by_name(connection, mirror_id).values() if tag.commit}
    return tips | pins.commit_ids(connection, mirror_id)


def _group_by_layout(
    store: Store, parent: Mirror, reader: LinkReader, commit_ids: Collection[str]
) -> dict[str, tuple[list[Link], list[str]]]:
    groups: dict[str, tuple[list[Link], list[str]]] = {}
    if commit_ids:
        with open_repository(store.repository(parent.id)) as repository:
            for commit_id in filter(repository.is_commit, sorted(commit_ids)):
                links = reader.links_in(repository, commit_id)
                key = key_of(link.key for link in links)
                if key not in groups:
                    reader.note_mention(links)
                    groups[key] = links, []
                _, members = groups[key]
                members.append(commit_id)
    return groups
