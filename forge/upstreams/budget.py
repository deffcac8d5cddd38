"""One pause and one budget of requests for each token and host, whichever mirror asks.

The state is in the database, so every process and node sees it, and it survives a restart.
"""

import functools
import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import httpx

from forge.base.locks import locked
from forge.db import api_budgets
from forge.db.api_budgets import Usage
from forge.store.folder import Store
from forge.upstreams.errors import HeldBackError, RateLimitedError
from forge.upstreams.rate_headers import Rate

# GitHub counts these two apart. If either runs out, both are paused.
REST, GRAPHQL = "rest", "graphql"

# The share of a budget that routine requests leave for reading what has changed.
_KEPT_FOR_CHANGES = 1 / 3
# The share that optional requests leave, so that every mirror can still check its list.
_KEPT_FOR_LISTS = 2 / 3

_FIRST_BLIND_PAUSE = 60  # a pause is blind if the host does not say how long it must be
_MOST_DOUBLINGS = 6
_FEW_REQUESTS = 100  # more than all nodes together have under way at one time
_KEY_ROUNDS = 50_000


@functools.cache
def _key(host: bytes, token: str) -> str:
    """A slow, salted hash, because an upstream's password may serve as its token."""
    return hashlib.pbkdf2_hmac("sha256", token.encode(), host, _KEY_ROUNDS if token else 1).hex()


class Budget:
    def __init__(self, store: Store, url: str, token: str) -> None:
        self._store = store
        self._key = _key(httpx.URL(url).netloc, token)
        self._is_routine = False
        self.requests_sent = 0

    @contextmanager
    def routine(self) -> Iterator[None]:
        """Requests in this block only look for changes, so they leave part of the budget alone."""
        self._is_routine = True
        try:
            yield
        finally:
            self._is_routine = False

    @contextmanager
    def one_request(self) -> Iterator[None]:
        """Raises unless a request may be sent. Call `note` and `pause` inside the block."""
        # A request that may meet the limit is sent alone, so that others learn from its answer
        # instead of being refused too. A first request may: other programs can use the token.
        usages = self._read()
        current = (usage for usage in usages.values() if usage.resets_at > time.time())
        goes_alone = not self.requests_sent or any(u.remaining < _FEW_REQUESTS for u in current)
        with locked(self._store.lock(f"/-/api/{self._key}")) if goes_alone else nullcontext():
            self._refuse_unless_allowed(self._read() if goes_alone else usages)
            self.requests_sent += 1
            yield

    def _refuse_unless_allowed(self, usages: dict[str, Usage]) -> None:
        if (until := _paused_until(usages)) > time.time():
            raise RateLimitedError(until)
        if self._is_routine and (until := _below_until(usages, _KEPT_FOR_CHANGES)):
            raise HeldBackError(until)

    def short_until(self) -> int:
        """When there will be room for optional requests again, or 0 if there is now."""
        return _below_until(self._read(), _KEPT_FOR_LISTS)

    def note(self, resource: str, rate: Rate) -> None:
        now = int(time.time())
        resets_at = now + rate.seconds_to_reset + 1
        with self._store.db.writing() as connection:
            old = api_budgets.read(connection, self._key).get(resource, Usage())
            most_seen = max(rate.remaining + 1, old.allowance if old.resets_at > now else 0)
            new = old._replace(
                allowance=rate.allowance or most_seen,
                remaining=rate.remaining,
                resets_at=resets_at,
                paused_until=max(old.paused_until, 0 if rate.remaining else resets_at),
            )
            api_budgets.write(connection, self._key, resource, new, now)

    def pause(self, seconds: int) -> RateLimitedError:
        """After a refusal. If the host names no time, GitHub asks for a minute, then ever more."""
        now = int(time.time())
        with self._store.db.writing() as connection:
            usages = api_budgets.read(connection, self._key)
            usage, until = usages.get(REST, Usage()), _paused_until(usages)
            if not seconds and until <= now:
                seconds = _FIRST_BLIND_PAUSE * 2 ** min(usage.blind_pauses, _MOST_DOUBLINGS)
                usage = usage._replace(blind_pauses=usage.blind_pauses + 1)
            until = max(until, now + seconds + 1)
            api_budgets.write(connection, self._key, REST, usage._replace(paused_until=until), now)
        return RateLimitedError(until)

    def note_progress(self) -> None:
        """Work has got through, so the next pause of unknown length is a short one again."""
        if self._read().get(REST, Usage()).blind_pauses:
            with self._store.db.writing() as connection:
                usage = api_budgets.read(connection, self._key).get(REST, Usage())
                usage = usage._replace(blind_pauses=0)
                api_budgets.write(connection, self._key, REST, usage, int(time.time()))

    def _read(self) -> dict[str, Usage]:
        with self._store.db.reading() as connection:
            return api_budgets.read(connection, self._key)


def _paused_until(usages: dict[str, Usage]) -> int:
    return max((usage.paused_until for usage in usages.values()), default=0)


def _below_until(usages: dict[str, Usage], share: float) -> int:
    """The reset of any limit of which no more than that share is left, or 0."""
    low = (usage for usage in usages.values() if usage.remaining <= usage.allowance * share)
    return max((usage.resets_at for usage in low if usage.resets_at > time.time()), default=0)
