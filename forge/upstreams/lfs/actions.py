"""Reads an action: where a Git LFS server sends us, with which headers, and for how long."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from forge.base.errors import Cause, SyncError
from forge.upstreams.strangers import ForbiddenAddressError, WebAddress, parse_web_address
from forge.upstreams.values import Value

MAX_HEADERS = 32

_MARGIN_SECONDS = 5
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_VALUE = re.compile(r"[\t -~]{0,16384}")
# These would change which site answers, or how the request and its answer are framed.
_OURS = re.compile(
    "host|connection|upgrade|expect|te|range|if-.*|accept-encoding|content-.*|transfer-encoding"
    "|proxy-.*"
)


@dataclass(frozen=True)
class Action:
    address: WebAddress = field(repr=False)
    # For the address's own origin only. Their names are in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    expires_at: float = math.inf  # on the monotonic clock

    @property
    def is_expired(self) -> bool:
        return time.monotonic() > self.expires_at


def read_action(given: Value, default: WebAddress | None = None) -> Action:
    href = given["href"].raw
    try:
        address = parse_web_address(href) if href and isinstance(href, str) else default
    except ForbiddenAddressError as error:
        raise ForbiddenAddressError(f"the Git LFS server's href is refused: {error}") from None
    if address is None:
        raise SyncError(Cause.OTHER, "the Git LFS server gave no address to download from")
    return Action(address, _headers(given["header"].raw), _expiry(given))


def _headers(given: object) -> dict[str, str]:
    headers = given if isinstance(given, dict) else {}
    if len(headers) > MAX_HEADERS or not all(
        _NAME.fullmatch(name) and isinstance(value, str) and _VALUE.fullmatch(value)
        for name, value in headers.items()
    ):
        raise SyncError(Cause.OTHER, "the Git LFS server asks for headers that cannot be sent")
    return {
        name.lower(): value for name, value in headers.items() if not _OURS.fullmatch(name.lower())
    }


def _expiry(given: Value) -> float:
    """An action that seems expired on arrival is tried anyway, since the clocks may differ."""
    seconds = given["expires_in"].number or given["expires_at"].time - time.time()
    return time.monotonic() + seconds - _MARGIN_SECONDS if seconds > _MARGIN_SECONDS else math.inf
