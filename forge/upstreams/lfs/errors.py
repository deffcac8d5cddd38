"""What a Git LFS server's refusals mean, in words that hold no secret."""

import re
from collections.abc import Iterable

from forge.base.errors import Cause, SyncError
from forge.upstreams.errors import RefusedError

SPENT_STATUSES = (402, 509)
PASSING_STATUSES = (429, 500, 502, 503, 504)

# GitHub tells a spent quota from a refused login only by its words: "exceeded its LFS budget",
# and earlier "over its data quota". GitLab's quota stops only uploads.
_SPENT = re.compile(r"\b(quota|budget|bandwidth)\b", re.IGNORECASE)
_URL = re.compile(r"(https?://)(?:[^/\s]*@)?([^/\s?#]*)[^\s'\"]*", re.IGNORECASE)
_SHORTEST_SECRET = 4


class QuotaError(SyncError):
    """The owner's allowance is spent. Hosts renew it monthly, or when the owner pays."""

    def __init__(self, said: str) -> None:
        super().__init__(Cause.QUOTA, f"the upstream's Git LFS quota is spent ({said})")


class PausedError(SyncError):
    """The server asks for a longer pause than a fetch waits."""

    def __init__(self, seconds: int) -> None:
        message = f"the Git LFS server asks for a pause of {seconds:,} seconds"
        super().__init__(Cause.UNREACHABLE, message)
        self.seconds = seconds


def refusal(status: int, said: str, subject: str) -> SyncError:
    """`said` is the server's own message, once it has passed `without_secrets`."""
    detail = f"{status}: {said}" if said else str(status)
    if status in SPENT_STATUSES or (status != 404 and is_about_quota(said)):
        return QuotaError(detail)
    if status in (401, 403):
        return RefusedError(status, f"{subject} wants a login or refused ours ({detail})")
    if status in PASSING_STATUSES:
        return SyncError(Cause.UNREACHABLE, f"{subject} answered {detail}")
    return RefusedError(status, f"{subject} answered {detail}")


def is_about_quota(said: str) -> bool:
    return bool(_SPENT.search(said))


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Addresses keep only their hosts, since a path may be signed as well as a query."""
    words = {word for secret in secrets for word in (secret, secret.rpartition(" ")[2])}
    for word in sorted(words, key=len, reverse=True):
        if len(word) >= _SHORTEST_SECRET:
            text = text.replace(word, "***")
    return _URL.sub(r"\1\2", text)
