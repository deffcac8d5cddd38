"""When a mirror is next synced."""

import random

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
