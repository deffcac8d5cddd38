"""Reads what GitHub's and GitLab's headers say of a rate limit."""

import time
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx

from forge.upstreams.values import Value

LONGEST_PAUSE = 86400


class Rate(NamedTuple):
    allowance: int  # 0 if the host does not say
    remaining: int
    seconds_to_reset: int


def rate_in(headers: httpx.Headers) -> Rate | None:
    for prefix in ("X-RateLimit-", "RateLimit-"):
        allowance, remaining, reset = (
            Value(headers.get(prefix + name)) for name in ("Limit", "Remaining", "Reset")
        )
        if reset.number and (remaining.number or remaining.raw == "0"):
            return Rate(allowance.number, remaining.number, _seconds_until(reset.number, headers))
    return None


def retry_after(headers: httpx.Headers) -> int:
    """The seconds that the host asks us to wait, or 0. It may give a number or a date."""
    text = headers.get("Retry-After", "")
    if moment := _timestamp(text):
        return _seconds_until(moment, headers)
    return min(Value(text).number, LONGEST_PAUSE)


def _seconds_until(moment: int, headers: httpx.Headers) -> int:
    """Counted on the host's clock, which may differ from ours."""
    now = _timestamp(headers.get("Date", "")) or int(time.time())
    return min(max(1, moment - now), LONGEST_PAUSE)


def _timestamp(http_date: str) -> int:
    try:
        return int(parsedate_to_datetime(http_date).timestamp())
    except (ValueError, OverflowError):
        return 0
