"""Makes the mirror that a request has asked for, from the first source that has it."""

import re
from collections.abc import Callable

from forge.base.errors import Cause, SyncError
from forge.db import mirrors, other_places
from forge.mirror import registry
from forge.mirror.adding import add_under_free_name
from forge.mirror.aliases import learn_if_free
from forge.mirror.names import clean_name
from forge.mirror.progress import Progress, Report
from forge.mirror.registry import Choices
from forge.records.addresses import Address, split_address
from forge.records.demands import Demand
from forge.records.hosts import split_host
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import Upstream
from forge.upstreams.gitlab.numbers import project_path
from forge.upstreams.probe import find_repository

# Without Git LFS, a raw file would be a pointer. Objects are fetched only when asked for.
_CHOICES = Choices(lfs=True)
_BY_NUMBER = re.compile("-/project/([0-9]+)")


def create(store: Store, demand: Demand, report: Report, on_answer: Callable[[], None]) -> Mirror:
    """A source that cannot be reached ends the search.

    Otherwise an outage would give a name, for good, to whoever holds it on the next host.
    """
    is_bare = _names_no_host(demand.subject)
    for url in demand.sources:
        report(Progress(f"Looking for {url}", on_upstream=True))
        try:
            return _from_source(store, split_address(url), report, on_answer, is_bare=is_bare)
        except SyncError as error:
            if error.cause not in (Cause.MISSING, Cause.DENIED) or url == demand.sources[-1]:
                raise
    raise ValueError("a demand has at least one source")


def _from_source(
    store: Store, address: Address, report: Report, on_answer: Callable[[], None], *, is_bare: bool
) -> Mirror:
    prefixes = store.settings.on_demand
    if number := _BY_NUMBER.fullmatch(address.path):
        address = _numbered(store, address.origin, int(number[1]))
    # A request without a host comes here only after the earlier entries have lacked the path.
    takes_name = (is_bare or _is_first_source(store, address)) and _names_no_host(address.path)
    if not (mirror := _existing(store, address)):
        found = find_repository(address.url, lambda target: bool(prefixes.covering(target)))
        on_answer()
        mirror = _existing(store, found) or _add(store, address, found, report, takes_name)
    if mirror.options.private:
        raise SyncError(Cause.MISSING, f"{address} has a private mirror")
    with store.db.writing() as connection:
        if mirror.options.upstream.place != address.place:  # the upstream has been renamed
            other_places.add(connection, mirror.id, address.key)
        if number:
            mirrors.set_upstream_id(connection, mirror.id, int(number[1]))
        if takes_name:
            learn_if_free(connection, mirror.id, address.path)
    return mirror


def _names_no_host(path: str) -> bool:
    """As `web/demand` reads a request, in which a lone `three.js` is a repository."""
    host, _ = split_host(path)
    return host is None


def _is_first_source(store: Store, address: Address) -> bool:
    """Only the first entry of `on_demand` that matches a path may give it a name with no host."""
    first = next(store.settings.on_demand.matching(address.path), None)
    return not first or first.host.serves(address)


def _numbered(store: Store, origin: str, number: int) -> Address:
    """The address of a GitLab's package holds only the project's number."""
    address = split_address(f"{origin}/{clean_name(project_path(store, origin, number, ''))}")
    if not store.settings.on_demand.covering(address):
        raise SyncError(Cause.MISSING, f"{address} is not under a prefix of on_demand")
    return address


def _existing(store: Store, address: Address) -> Mirror | None:
    """A public mirror, if there is one."""
    found = registry.mirrors_at(store, address)
    return min(found, key=lambda mirror: mirror.options.private, default=None)


def _add(store: Store, asked: Address, found: Address, report: Report, takes_name: bool) -> Mirror:
    """After a redirect the mirror follows `found`, since anyone may take over the old address."""
    if not store.settings.on_demand.on_host_of(found):
        raise SyncError(Cause.MISSING, f"{asked} is now {found}, which on_demand excludes")
    if found.place != asked.place and not _is_first_source(store, found):
        takes_name = False  # a redirect must not claim the name that another entry would give
    added = add_under_free_name(
        store,
        Upstream(found.url, found.path),
        _CHOICES,
        report,
        lambda: bool(_existing(store, found)),
        needs_host=not (takes_name and _names_no_host(found.path)),
        is_on_demand=True,
    )
    if not (mirror := added or _existing(store, found)):
        raise SyncError(Cause.OTHER, f"the mirror of {found} was removed as it was being made")
    return mirror
