"""The status page's counts, for Prometheus.

Only a token that opens all mirrors may get them. Even a sum tells of private mirrors: a request
for one counts as no miss, and a request for a missing one does.
"""

import time
from collections.abc import Mapping
from typing import TypeVar

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from forge.db import misses
from forge.db.demand import demands
from forge.db.demand import mirrors as demand_mirrors
from forge.db.engine import Connection
from forge.db.status import troubles
from forge.records.status import KeptUsage
from forge.store.folder import Store
from forge.web.status.disk import disk_of

Label = TypeVar("Label", bound=str)


def site_gauges(store: Store, connection: Connection, kept: KeptUsage) -> list[Metric]:
    lists = troubles.listings(int(time.time()), store.settings.sync_interval)
    counts = {kind: listing.count(connection) for kind, listing in lists.items()}
    vanished, owners = counts["vanished"], troubles.owners_by_state(connection)
    missed = misses.totals(connection)
    disk = disk_of(store, connection, kept)
    sizes = {"repository": disk.repositories, **kept.by_kind}
    sizes |= {"cache": disk.cache, "database": disk.database}
    return [
        _labelled("forge_troubles", "Mirrors or owners with this trouble.", "kind", counts),
        _labelled("forge_missed_requests", "Requests in the record of misses.", "reason", missed),
        _labelled("forge_owners", "Owners that are followed.", "state", owners),
        GaugeMetricFamily("forge_vanished_repositories", "No longer listed by an owner.", vanished),
        *_on_demand(connection),
        _labelled("forge_disk_bytes", "Size of what the site holds.", "kind", sizes),
        GaugeMetricFamily("forge_disk_free_bytes", "Room on the data folder's disk.", disk.free),
    ]


def _on_demand(connection: Connection) -> list[Metric]:
    mirrors, size = demand_mirrors.count(connection), demand_mirrors.bytes_used(connection)
    waiting = demands.count_open(connection)
    return [
        GaugeMetricFamily("forge_on_demand_mirrors", "Mirrors that requests have made.", mirrors),
        GaugeMetricFamily("forge_on_demand_bytes", "What counts against on_demand_disk.", size),
        GaugeMetricFamily(
            "forge_on_demand_waiting", "Fetches that requests have asked for.", waiting
        ),
    ]


def _labelled(name: str, meaning: str, label: str, values: Mapping[Label, int]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([str(key)], value)
    return gauge
