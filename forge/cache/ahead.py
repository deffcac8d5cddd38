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
    files = [each for each in cache.space.finished_files() if each[0].endswith(AHEAD_SUFFIX)]
    limit = idle_before()
    cache.space.remove(path for path, status in files if status.st_ctime_ns < limit)
    waiting = sum(status.st_size for _, status in files if status.st_ctime_ns >= limit)
    return cache.space.limit * SHARE_PERCENT // 100 - waiting
