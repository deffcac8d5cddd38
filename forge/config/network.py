"""Parses the settings for the site's public address, and for lists of IP networks."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from forge.config import values
from forge.records.addresses import WEB_PORTS, web_host

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_LOOPBACK = ("127.0.0.0/8", "::1")


class PublicUrl(NamedTuple):
    scheme: str
    host: str  # with its port, unless that is the scheme's default
    prefix: str  # empty, or a path with no slash at its end


def public_url(value: object) -> PublicUrl | None:
    typed = values.text(value).strip("<>")
    if not typed:
        return None
    if re.search("[@?#]", typed):  # not echoed: it may hold a secret
        raise ValueError("give the address alone, with no login, query or fragment")
    expected = ValueError(f"expected an address such as https://example.org/git, not {value!r}")
    try:
        parts = urlsplit(typed)
        name, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise expected from None
    if parts.scheme not in WEB_PORTS or not re.fullmatch(r"[\w.:-]+", name):
        raise expected
    segments = [segment for segment in parts.path.split("/") if segment]
    if not all(re.fullmatch(r"(?!\.+$)[\w.~-]+", each, re.ASCII) for each in segments):
        raise ValueError(f"a path may hold only letters, digits and . _ ~ -, unlike {value!r}")
    prefix = "".join(f"/{each}" for each in segments)
    return PublicUrl(parts.scheme, web_host(parts.scheme, name, port), prefix)


def networks(value: object) -> tuple[Network, ...]:
    typed: list[str] = []
    for word in values.patterns(value):
        typed += _LOOPBACK if word == "localhost" else [word]
    try:
        return tuple(ipaddress.ip_network(each.strip("[]"), strict=False) for each in typed)
    except ValueError:
        raise ValueError(f"expected addresses such as 10.0.0.0/8 or ::1, not {value!r}") from None
