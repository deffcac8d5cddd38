"""Limits each client's rate of requests. Processes that are forked later share the counts."""

import hashlib
import math
import mmap
import os
import time
from typing import NamedTuple

from forge.base.errors import OverRateError

# Clients are hashed into a table of this size, so memory is fixed. Two clients with the same hash
# share one allowance.
_PLACES = 2**18
_NANOSECONDS = 10**9


class Rate(NamedTuple):
    """Allows a burst of `requests`. The allowance then refills at `requests` in every `seconds`."""

    requests: int
    seconds: int


class RateLimit:
    def __init__(self, rate: Rate | None) -> None:
        self._rate = rate
        self._salt = os.urandom(16)
        # For each client, the time at which its allowance will be full again. There is no lock,
        # because a killed worker would never release it. A race only lets one more request through.
        self._full_at = memoryview(mmap.mmap(-1, 8 * _PLACES)).cast("q")

    def charge(self, client: str) -> None:
        if self._rate is None:
            return
        digest = hashlib.blake2b(client.encode(), key=self._salt, digest_size=8).digest()
        place, now = int.from_bytes(digest) % _PLACES, time.monotonic_ns()
        period = self._rate.seconds * _NANOSECONDS
        full_at = max(self._full_at[place], now) + period // self._rate.requests
        if (excess := full_at - now - period) > 0:
            raise OverRateError(math.ceil(excess / _NANOSECONDS))
        self._full_at[place] = full_at
