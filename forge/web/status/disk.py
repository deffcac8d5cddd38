"""An account of the disk, from recorded sizes. It walks no folder."""

import shutil
import time
from dataclasses import dataclass

from forge.cache.space import MOST_RESERVE_BYTES
from forge.db.demand import mirrors as demand_mirrors
from forge.db.engine import Connection
from forge.db.status import usage
from forge.records.status import KeptUsage
from forge.store.folder import Store

MANY_KEPT_FILES = 500
REMEMBERED_SECONDS = 300


class KeptSums:
    """Adding up many kept files takes long, so then the sums are used for a while."""

    def __init__(self) -> None:
        self._remembered: KeptUsage | None = None

    def read(self, connection: Connection) -> KeptUsage:
        now, known = int(time.time()), self._remembered
        if not usage.has_kept_files_beyond(connection, MANY_KEPT_FILES):
            return usage.kept_usage(connection)
        if not (known and known.summed_at and 0 <= now - known.summed_at < REMEMBERED_SECONDS):
            known = self._remembered = usage.kept_usage(connection)._replace(summed_at=now)
        return known


@dataclass(frozen=True)
class Disk:
    repositories: int
    unmeasured: int  # how many repositories have no recorded size yet
    kept: KeptUsage
    cache: int
    cache_limit: int
    database: int
    free: int
    capacity: int
    on_demand: int
    on_demand_limit: int | None  # None if nothing is fetched on demand

    @property
    def used(self) -> int:
        return self.repositories + self.kept.total + self.cache + self.database

    @property
    def refuses_demands(self) -> bool:
        return self.on_demand_limit is not None and self.on_demand >= self.on_demand_limit

    @property
    def is_low(self) -> bool:
        """The cache shrinks to keep twice this much free, so by now it has nothing to give up."""
        return self.free < min(self.capacity // 10, MOST_RESERVE_BYTES) // 2


def disk_of(store: Store, connection: Connection, kept: KeptUsage) -> Disk:
    capacity, _, free = shutil.disk_usage(store.settings.data_dir)
    return Disk(
        repositories=usage.repository_bytes(connection),
        unmeasured=usage.count_unmeasured(connection),
        kept=kept,
        cache=store.cache.space.used(),
        cache_limit=store.settings.cache_size,
        database=usage.database_bytes(connection),
        free=free,
        on_demand=demand_mirrors.bytes_used(connection) if store.settings.on_demand else 0,
        on_demand_limit=store.settings.on_demand_disk if store.settings.on_demand else None,
        capacity=capacity,
    )
