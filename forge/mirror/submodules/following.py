"""One run over a parent's submodules, a depth at a time. It can be killed at any step.

It holds at most one mirror's lock at a time, and nothing that holds a mirror's lock waits for it,
so neither a cycle nor two parents of one submodule can deadlock.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from forge.base.errors import Cause, SyncError
from forge.base.text import printable
from forge.db import forgotten
from forge.db.engine import StorageError
from forge.db.submodules import links as submodule_links
from forge.db.submodules import queries as submodules
from forge.db.submodules import states as submodule_states
from forge.git.remote import BrokenTipError
from forge.mirror import loose_commits
from forge.mirror.progress import OUTAGES, Progress, Report, as_sync_error
from forge.mirror.schedule import retry_time
from forge.mirror.submodules import commits, mirroring
from forge.mirror.submodules.mirroring import Source
from forge.mirror.submodules.reading import LinkReader, read_new_tips
from forge.records.addresses import Address, split_address
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.records.submodule_links import Followed, Link
from forge.records.submodules import Gap, GapReason
from forge.store.folder import Store

MAX_ADDED_MIRRORS = 500  # for one parent; Boost has about 170

_MOST_OUTAGES = 3  # in a row; each may have cost a timeout, so the rest wait for the next run
_REASONS = {
    **dict.fromkeys(OUTAGES, GapReason.UNREACHABLE),
    **dict.fromkeys((Cause.MISSING, Cause.DENIED), GapReason.UNAVAILABLE),
}
_WORTH_RETRYING = {*_REASONS.values(), GapReason.NO_COMMIT, GapReason.FAILED}


class _Lack(Exception):
    """Why some links are gaps."""

    def __init__(self, reason: GapReason, detail: str = "", *, was_tried: bool = True) -> None:
        self.reason, self.detail, self.was_tried = reason, detail, was_tried


def follow_locked(store: Store, parent: Mirror, report: Report) -> Followed:
    """The caller holds `timetable.lock`. A failure is returned, since the parent is up to date."""
    with store.db.reading() as connection:
        before = {_identity(gap) for gap in submodules.gaps_for_operator(connection, parent.id)}
    run, error = _Run(store, parent, report), None
    try:
        retry_at = run.run()
    except StorageError:
        raise
    except Exception as failure:
        error = str(as_sync_error(failure))
        retry_at = int(time.time()) + parent.interval(store.settings.sync_interval)
    with store.db.writing() as connection:
        submodule_links.sweep(connection, parent.id)
        submodule_states.record_end(connection, parent.id, error, retry_at)
        gaps = submodules.gaps_for_operator(connection, parent.id)
    return Followed(run.added, gaps, [gap for gap in gaps if _identity(gap) not in before], error)


def _identity(gap: Gap) -> tuple[str, str, GapReason]:
    """A gap that differs only in its commit or its detail is no news."""
    return gap.path, gap.address, gap.reason


class _Run:
    def __init__(self, store: Store, parent: Mirror, report: Report) -> None:
        self._store, self._parent, self._report = store, parent, report
        self._reader = LinkReader()
        self._links: dict[str, Link] = {}
        self._holders: dict[int, Mirror] = {}
        self._synced: set[int] = set()
        self._outages = 0
        self.added: list[Mirror] = []

    def run(self) -> int | None:
        """Returns when to try the gaps again."""
        self._report(Progress("Reading submodules", on_upstream=False))
        read_new_tips(self._store, self._parent, self._reader)
        with self._store.db.reading() as connection:
            layouts = submodule_links.layouts(connection, self._parent.id).values()
        level = {key for layout in layouts if layout.is_current for key in layout.links}
        retries: list[int] = []
        while level:  # it ends, since the reader gives no commit below the greatest depth
            with self._store.db.reading() as connection:
                self._links = submodule_links.of(connection, self._parent.id)
            level &= self._links.keys()
            for group in _by_submodule(self._links[key] for key in level):
                self._follow(group)
            links = [self._links[key] for key in level]
            retries += [link.retry_at for link in links if link.retry_at is not None]
            level = {key for link in links if link.is_held for key in link.children}
        return min(retries, default=None)

    def _follow(self, group: list[Link]) -> None:
        """The links of one submodule, which differ only in their commits and paths."""
        first, parent = group[0], self._parent
        above = self._holders[first.trail[-1]] if first.trail else parent
        source = mirroring.source_of(first, parent, above, self._store.settings.on_demand)
        group = [source.noted_in(link) for link in group]
        found = mirroring.find(self._store, first, parent, above)
        for holder in found:
            group = self._take_from(holder, group)
        if due := [link for link in group if _is_due(link, found)]:
            self._obtain(due, source, found, above)
        is_public_use = not self._is_private(first)
        for holder in found:
            mirroring.pass_options_on(self._store, parent, holder, is_public_use=is_public_use)

    def _is_private(self, link: Link) -> bool:
        """Whether only a private mirror says that this submodule exists."""
        above = [self._parent, *(self._holders[mirror_id] for mirror_id in link.trail)]
        return any(mirror.options.private for mirror in above)

    def _take_from(self, holder: Mirror, links: list[Link]) -> list[Link]:
        """Returns those whose commit the mirror lacks. It asks no upstream."""
        self._holders[holder.id] = holder
        here = loose_commits.present(self._store, holder, {link.commit_id for link in links})
        done = {
            link.key
            for link in links
            if link.is_held and link.holder_id == holder.id and link.commit_id in here
        }
        if new := [link for link in links if link.commit_id in here and link.key not in done]:
            self._report(Progress(f"Keeping commits of {holder.name}", on_upstream=True))
            address = new[0].submodule.address(mirroring.base_of(new[0], self._parent))
            base = (address or holder.options.upstream).url
            for link in commits.hold(self._store, self._parent, holder, new, self._reader, base):
                self._links[link.key] = link
                done.add(link.key)
        return [link for link in links if link.key not in done]

    def _obtain(
        self, links: list[Link], source: Source, found: list[Mirror], above: Mirror
    ) -> None:
        """From the mirrors that stand for the submodule, or else from a new one."""
        if self._parent.is_imported:
            self._record_gaps(links, next(iter(found), None), _Lack(GapReason.UNEXPORTED))
            return
        holder, lack = None, _Lack(GapReason.NO_COMMIT)
        for holder in found:
            links, lack = self._fetch_into(holder, links)
        if links and not any(_is_of(mirror, source) for mirror in found):
            find = partial(mirroring.find, self._store, links[0], self._parent, above)
            try:
                self._add(source, links[0], lambda: len(find()) > len(found))
            except _Lack as failure:
                lack = lack if found else failure
            else:
                tried = {mirror.id for mirror in found}
                arrived = [mirror for mirror in find() if mirror.id not in tried]
                for holder in arrived:
                    links, lack = self._fetch_into(holder, self._take_from(holder, links))
        self._record_gaps(links, holder, lack)

    def _fetch_into(self, holder: Mirror, links: list[Link]) -> tuple[list[Link], _Lack]:
        """Returns the links that still lack, and why."""
        wanted, lack = {link.commit_id for link in links}, _Lack(GapReason.NO_COMMIT)
        with self._store.db.reading() as connection:
            wanted -= {each for each in wanted if forgotten.has(connection, holder.id, each)}
        if not wanted:
            return links, lack
        with_sync = holder.id not in self._synced
        self._synced.add(holder.id)
        try:
            with self._asking():
                commits.bring(self._store, holder, wanted, self._report, with_sync=with_sync)
        except _Lack as failure:
            lack = failure
        return self._take_from(holder, links), lack

    def _add(self, source: Source, link: Link, is_mirrored: Callable[[], bool]) -> None:
        if not isinstance(address := source.verdict, Address):
            raise _Lack(address, source.detail)
        removed = (each for each in self._links.values() if each.reason is GapReason.REMOVED)
        if any(split_address(each.address).place == address.place for each in removed):
            raise _Lack(GapReason.REMOVED)
        with self._store.db.reading() as connection:
            if submodule_states.count_added(connection, self._parent.id) >= MAX_ADDED_MIRRORS:
                raise _Lack(GapReason.TOO_MANY)
        with self._asking():
            mirror = mirroring.add(
                self._store,
                self._parent,
                address,
                self._report,
                is_private=self._is_private(link),
                is_mirrored=is_mirrored,
            )
        if mirror:
            self.added.append(mirror)
            self._synced.add(mirror.id)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Around a talk with an upstream. Whatever goes wrong there concerns one submodule."""
        if self._outages >= _MOST_OUTAGES:
            detail = "not tried, since the submodules before it could not be reached"
            raise _Lack(GapReason.UNREACHABLE, detail, was_tried=False)
        outages, self._outages = self._outages, 0
        try:
            yield
        except StorageError:
            raise
        except Exception as error:
            failure = as_sync_error(error)
            if failure.cause in OUTAGES:
                self._outages = outages + 1
            raise _Lack(_reason_for(failure), printable(str(failure))) from None

    def _record_gaps(self, links: list[Link], holder: Mirror | None, lack: _Lack) -> None:
        if not links:
            return
        # One time for all, so that the commits of one submodule are tried again together.
        failures = min(link.failures for link in links)
        if lack.was_tried:
            failures += 1
        retry_at = retry_time(self._parent, self._store.settings, max(1, failures))
        with self._store.db.writing() as connection:
            for link in links:
                gap = replace(link, reason=lack.reason, detail=lack.detail, children=())
                gap = replace(gap, holder_id=holder.id if holder else None, retry_at=None)
                if holder and forgotten.has(connection, holder.id, link.commit_id):
                    gap = replace(gap, reason=GapReason.FORGOTTEN, detail="")
                elif lack.reason in _WORTH_RETRYING:
                    gap = replace(gap, failures=failures, retry_at=retry_at)
                if gap != self._links[link.key]:
                    submodule_links.save(connection, self._parent.id, gap)
                    self._links[link.key] = gap


def _by_submodule(links: Iterable[Link]) -> list[list[Link]]:
    """Those that have failed least come first, so that none is passed over in every run."""
    groups: dict[tuple[object, ...], list[Link]] = {}
    for link in sorted(links, key=lambda link: (link.is_held, link.failures, link.path, link.key)):
        if link.commit_id:
            groups.setdefault((*link.trail, link.base, link.url), []).append(link)
    return list(groups.values())


def _is_due(link: Link, found: list[Mirror]) -> bool:
    """A gap waits for its time, unless a mirror for it has arrived."""
    has_new_mirror = bool(found) and link.holder_id not in {mirror.id for mirror in found}
    return has_new_mirror or (link.retry_at or 0) <= time.time()


def _is_of(mirror: Mirror, source: Source) -> bool:
    """A mirror that was found by its name alone may be of some other host's repository."""
    if not isinstance(source.verdict, Address):
        return True
    host = Host(source.verdict.hostname.removeprefix("www."))
    return mirror.options.upstream.hostname in host.spellings


def _reason_for(failure: SyncError) -> GapReason:
    if isinstance(failure, BrokenTipError):
        return GapReason.NO_COMMIT
    return _REASONS.get(failure.cause, GapReason.FAILED)
