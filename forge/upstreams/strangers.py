"""Addresses that a stranger chose, such as a redirect or a release's link: parsing and judging."""

import ipaddress
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, unquote, urljoin, urlsplit

from forge.base.errors import Cause, SyncError
from forge.base.text import printable, to_bytes
from forge.config.network import Network
from forge.records.addresses import WEB_PORTS, web_host

MAX_URL_CHARS = 8000  # a signed address for a download takes about a thousand

_HOST = re.compile(r"[a-z0-9_]([a-z0-9_.-]{0,252})|[0-9a-f:.]{2,45}")
_URL_PUNCTUATION = "/%:@!$&'()*+,;=?[]"
# Each of these carries an IPv4 address in its last 32 bits.
_HOLDING_IPV4 = tuple(map(ipaddress.IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))


class ForbiddenAddressError(SyncError):
    def __init__(self, message: str) -> None:
        super().__init__(Cause.OTHER, printable(message))


@dataclass(frozen=True)
class WebAddress:
    scheme: str
    host: str  # in lower case, with its port unless that is the default
    path: str  # escaped
    query: str

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def url(self) -> str:
        query = f"?{self.query}" if self.query else ""
        return f"{self.origin}{self.path}{query}"

    def __str__(self) -> str:
        """Without the query, which may hold a signature."""
        return f"{self.origin}{self.path}"[:300]


def parse_web_address(text: str, base: WebAddress | None = None) -> WebAddress:
    """An http or https address with no login and no `..`. A relative one starts from `base`."""
    if len(text) > MAX_URL_CHARS:
        raise ForbiddenAddressError(f"the address is over {MAX_URL_CHARS:,} characters")
    if re.search(r"[\x00-\x1f\x7f\\]", text):
        raise ForbiddenAddressError("the address holds a control character or a backslash")
    try:
        parts = urlsplit(urljoin(base.url, text) if base else text)
        name, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ForbiddenAddressError("the address has no valid host and port") from None
    if parts.scheme not in WEB_PORTS:
        raise ForbiddenAddressError("the address does not start with https:// or http://")
    if "@" in parts.netloc:  # not echoed: it may hold a password
        raise ForbiddenAddressError("the address holds a login")
    if not _HOST.fullmatch(name) or port == 0:
        raise ForbiddenAddressError("the address has no valid host and port")
    if {".", ".."} & set(unquote(parts.path).split("/")):
        raise ForbiddenAddressError("the address has '.' or '..' in its path")
    host = web_host(parts.scheme, name, port)
    path, query = (quote(to_bytes(each), _URL_PUNCTUATION) for each in (parts.path, parts.query))
    return WebAddress(parts.scheme, host, path or "/", query)


def may_connect(typed_ip: str, allowed: Collection[Network]) -> bool:
    """Whether an IP address is public, or is in one of the networks that the operator allows."""
    address = ipaddress.ip_address(typed_ip.partition("%")[0])
    if any(address in network for network in allowed):
        return True
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _HOLDING_IPV4):
            return may_connect(str(ipaddress.IPv4Address(address.packed[-4:])), allowed)
        if address.sixtofour:
            return may_connect(str(address.sixtofour), allowed)
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast
