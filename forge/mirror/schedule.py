"""When a mirror is next synced."""

import random
import time

from forge.base.errors import SyncError
from forge.base.text import printable
from forge.config.settings import Settings
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.pulls import states as pull_states
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.api import find_api

FIRST_RETRY = 5 * 60
LONGEST_RETRY = 6 * 3600

_EARLIEST = 0.9


def delay_after_success(interval: int) -> int:
    # Always a little early, so that a cron line with the same period never just misses it.
    return max(1, int(interval * random.uniform(_EARLIEST, 0.98)))


def is_early(delay: int, interval: int) -> bool:
    """Whether a sync this long after the last was asked for, rather than scheduled."""
    return delay < int(interval * _EARLIEST)


def delay_after_failure(interval: int, failures: int) -> int:
    """Doubles with each failure in a row, up to a cap: no mirror is ever given up on."""
    doubled = min(interval, FIRST_RETRY) << min(failures - 1, 20)
    return max(1, int(min(doubled, max(interval, LONGEST_RETRY)) * random.uniform(0.75, 1.0)))


def record_success(
    connection: Connection, settings: Settings, mirror: Mirror, started_at: int
) -> None:
    """`mirror` is as it was before the sync, so that a request made since then still stands."""
    delay = delay_after_success(mirror.interval(settings.sync_interval))
    next_sync_at = max(started_at + delay, int(time.time()) + 1)
    mirrors.record_success(connection, mirror, started_at, next_sync_at)


def record_failure(
    connection: Connection, settings: Settings, mirror: Mirror, failure: SyncError
) -> None:
    """`mirror` is as it was before the sync, so that a request made since then still stands."""
    delay = delay_after_failure(mirror.interval(settings.sync_interval), mirror.failure_count + 1)
    retry_at = int(time.time()) + delay
    mirrors.record_failure(connection, mirror, failure.cause, printable(str(failure)), retry_at)


def request_import_after_sync(store: Store, mirror: Mirror) -> None:
    """Imports have no interval of their own: each successful sync asks for one."""
    if find_api(mirror.options, mirror.name):
        with store.db.writing() as connection:
            pull_states.request_import(connection, mirror.id, int(time.time()))
