"""The room in the cache for files that nobody has asked for yet."""

import time

from forge.cache.folder import AHEAD_SUFFIX, Cache

SHARE_PERCENT = 10
IDLE_DAYS = 7


def idle_before() -> int:
    """A file last used before this time, in nanoseconds, counts as one that nobody uses."""
    return time.time_ns() - IDLE_DAYS * 86400 * 10**9


def share_left(cache: Cache) -> int:
    """How many more bytes may be built ahead, once what has waited too long is removed."""
    oldest_kept = idle_before()
    expired, waiting_bytes = [], 0
    for path, status in cache.space.finished_files():
        if not path.endswith(AHEAD_SUFFIX):
            continue
        if status.st_ctime_ns < oldest_kept:
            expired.append(path)
        else:
            waiting_bytes += status.st_size
    cache.space.remove(expired)
    return cache.space.limit * SHARE_PERCENT // 100 - waiting_bytes
