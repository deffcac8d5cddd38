"""The one way to make an HTTP client: with the proxy and TLS settings that a git fetch gets."""

import httpx

from forge import __version__
from forge.base.errors import Cause, SyncError
from forge.upstreams.http.transport import CurlTransport, UntrustedError

SILENCE_SECONDS = 60


def open_http(upstream: str = "") -> httpx.Client:
    """A client for any address. It follows no redirect unless asked to, and reads no `.netrc`.

    Give the address of the repository that the requests are for, if there is one: git's settings
    for that address then hold for the other paths of its host too.
    """
    return httpx.Client(
        transport=CurlTransport(upstream),
        headers={"User-Agent": f"forge/{__version__}"},
        timeout=SILENCE_SECONDS,
        trust_env=False,
    )


def explain(error: httpx.HTTPError, subject: str) -> SyncError:
    """Names the cause of a failed request. `subject` is what was asked, such as "the API"."""
    if isinstance(error, httpx.TimeoutException):
        return SyncError(Cause.TIMEOUT, f"{subject} did not answer in time ({error})")
    if isinstance(error, UntrustedError):
        return SyncError(Cause.UNTRUSTED, f"{subject}'s TLS certificate is not trusted ({error})")
    return SyncError(Cause.UNREACHABLE, f"{subject} cannot be reached ({error})")
