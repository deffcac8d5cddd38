"""A limit on each client's rate, which holds across the processes forked after it was made."""

import hashlib
import math
import mmap
import os
import time
from typing import NamedTuple

from forge.base.errors import OverRateError

# Memory is fixed however many clients come. Two that hash alike share one allowance.
_PLACES = 2**18
_NANOSECONDS = 10**9


class Rate(NamedTuple):
    """So many at once, and then as many again over each period."""

    requests: int
    seconds: int


class RateLimit:
    def __init__(self, rate: Rate | None) -> None:
        self._rate = rate
        self._salt = os.urandom(16)
        # For each client, when its allowance is whole again. There is no lock, which a killed
        # worker could take along: a race only lets one more request through.
        self._whole_at = memoryview(mmap.mmap(-1, 8 * _PLACES)).cast("q")

    def charge(self, client: str) -> None:
        if self._rate is None:
            return
        digest = hashlib.blake2b(client.encode(), key=self._salt, digest_size=8).digest()
        place, now = int.from_bytes(digest) % _PLACES, time.monotonic_ns()
        period = self._rate.seconds * _NANOSECONDS
        whole_at = max(self._whole_at[place], now) + period // self._rate.requests
        if (excess := whole_at - now - period) > 0:
            raise OverRateError(math.ceil(excess / _NANOSECONDS))
        self._whole_at[place] = whole_at
