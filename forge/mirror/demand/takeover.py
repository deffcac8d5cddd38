"""Turns a mirror that a request made into one that the operator has chosen."""

import time
from collections.abc import Iterable

from forge.db.demand import mirrors as demand_mirrors
from forge.mirror import registry
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import Upstream


def made_on_demand(store: Store, upstreams: Iterable[Upstream]) -> list[tuple[Upstream, Mirror]]:
    """Each such mirror once, with one of the upstreams that it follows."""
    found = {}
    with store.db.reading() as connection:
        if not demand_mirrors.count(connection):
            return []
        for upstream in upstreams:
            for mirror in registry.following(connection, upstream):
                if mirror.is_on_demand:
                    found[mirror.id] = upstream, mirror
    return list(found.values())


def take_over(store: Store, mirror: Mirror) -> None:
    """From now on it syncs at its interval, and no limit of `on_demand` applies to its size."""
    if mirror.is_on_demand:
        with store.db.writing() as connection:
            interval = store.settings.sync_interval
            demand_mirrors.unmark(connection, mirror.id, int(time.time()), interval)
