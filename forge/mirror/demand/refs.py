"""Brings a mirror the branches, tags, commits and pull request heads that a request lacked."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from forge.db.pulls import heads as pull_heads
from forge.git import maintenance, ref_files
from forge.git.remote import BrokenTipError, Listing, Remote
from forge.mirror import logins, loose_commits, refset, registry, selection
from forge.mirror.demand import room
from forge.mirror.freezing import FrozenTags
from forge.mirror.progress import Progress, Report
from forge.mirror.pulls.heads import follow_heads, pull_numbers
from forge.mirror.sync import sync_locked, upstream_limits
from forge.records.demands import Demand, Want
from forge.records.mirrors import Mirror
from forge.store import sizes
from forge.store.folder import Store

_SECONDS_OF_SILENCE = 60


def bring(
    store: Store, mirror: Mirror, demand: Demand, report: Report, on_answer: Callable[[], None]
) -> None:
    """The refs are listed without the mirror's lock, so that a sync under way delays no clone."""
    limits = upstream_limits(store, report)
    limits = replace(limits, silence=min(_SECONDS_OF_SILENCE, store.settings.stall_timeout))
    remote = Remote(mirror.options.upstream, logins.upstream_login(store, mirror), limits)
    report(Progress("Listing the upstream's refs", on_upstream=True))
    listing = remote.list_refs(with_pulls=demand.want is Want.PULL)
    on_answer()
    if demand.want in (Want.NEWS, Want.REF) and not _has_news(store, mirror, listing):
        return
    mirror_id = mirror.id
    with registry.holding(store, mirror.name) as mirror:
        if mirror.id != mirror_id or not logins.may_fetch_for_visitors(store, mirror):
            return  # it was replaced or given a login meanwhile
        if _has_news(store, mirror, listing):  # unless the sync that had the lock has brought them
            sync_locked(store, mirror, report)
        mirror = registry.find_mirror(store, mirror.name)
        if mirror.options.branches or mirror.options.tags:
            return  # a commit's id or a pull request's number must not get round a filter
        if demand.want is Want.COMMITS:
            _bring_commits(store, mirror, set(demand.subject.split()), report)
        elif demand.want is Want.PULL and not mirror.options.pulls:
            _bring_pull(store, mirror, int(demand.subject), listing.pulls, report)


def _has_news(store: Store, mirror: Mirror, listing: Listing) -> bool:
    if mirror.last_success_at is None:
        return True
    here = ref_files.read_refs(store.repository(mirror.id))
    if mirror.options.freeze_tags:
        frozen = FrozenTags.among(refset.read_served(store, mirror.id), mirror.options)
        here = frozen.as_last_seen(here)
    wanted = selection.wanted_refs(listing, mirror.options)
    if mirror.options.pulls:
        wanted |= listing.pulls
    return any(here.get(ref) != tip for ref, tip in wanted.items())


def _bring_commits(store: Store, mirror: Mirror, commit_ids: set[str], report: Report) -> None:
    if loose_commits.present(store, mirror, commit_ids) == commit_ids:
        return
    room.refuse_if_full(store)
    with suppress(BrokenTipError):  # the upstream lacks it
        loose_commits.fetch_by_id(store, mirror, commit_ids, upstream_limits(store, report, mirror))


def _bring_pull(
    store: Store, mirror: Mirror, number: int, listed: Mapping[str, str], report: Report
) -> None:
    """Only that head, and those that were asked for before. There may be 100,000 others."""
    with store.db.reading() as connection:
        known = set(pull_heads.every(connection, mirror.id))
    numbers = pull_numbers(listed)
    if number not in numbers.values():
        return
    room.refuse_if_full(store)
    chosen = {ref: listed[ref] for ref, each in numbers.items() if each == number or each in known}
    limits = upstream_limits(store, report, mirror)
    remote = Remote(mirror.options.upstream, logins.upstream_login(store, mirror), limits)
    maintenance.clear_leftovers(store.repository(mirror.id))
    follow_heads(store, mirror, remote, chosen, mirror.default_branch, int(time.time()))
    sizes.record(store, mirror.id)
