"""Keeps one request away from the IP addresses that its caller forbids."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx
import pycurl

MAY_CONNECT = "may_connect"  # the request's extension that holds a function of an IP address

_CURL_PROXY_PORTS = (1080, 443)


class ForbiddenPeerError(httpx.ConnectError):
    """Its message is the IP address."""


class Guard:
    """Judges each socket as libcurl opens it, so a name cannot be made to resolve anew."""

    def __init__(self, may_connect: Callable[[str], bool], hostname: str, proxy: str) -> None:
        self._may_connect = may_connect
        self._proxy_peers: set[tuple[str, int]] = set()
        self._sockets: list[socket.socket] = []
        self.refusal: ForbiddenPeerError | None = None
        if proxy:
            self._proxy_peers = _peers_of(proxy)
            # Only the proxy sees the final address, so the name is judged as it resolves here.
            for address in _resolved(hostname):
                if not may_connect(address):
                    raise ForbiddenPeerError(address)

    def open_socket(self, _purpose: int, wanted: Any) -> socket.socket | int:
        address, port = wanted.addr[:2]
        if (address, port) in self._proxy_peers or self._may_connect(address):
            self._sockets.append(socket.socket(wanted.family, wanted.socktype, wanted.protocol))
            return self._sockets[-1]
        self.refusal = ForbiddenPeerError(address)
        return pycurl.SOCKET_BAD

    def close(self) -> None:
        """pycurl works on copies of the sockets, so a connection outlives this."""
        for each in self._sockets:
            each.close()


def _peers_of(proxy: str) -> set[tuple[str, int]]:
    try:
        parts = urlsplit(proxy if "://" in proxy else f"//{proxy}")
        ports = [parts.port] if parts.port else _CURL_PROXY_PORTS
    except ValueError:
        return set()
    return {(address, port) for address in _resolved(parts.hostname or "") for port in ports}


def _resolved(hostname: str) -> set[str]:
    """Behind a proxy, a public name often does not resolve at all."""
    with suppress(OSError, UnicodeError):
        return {str(found[4][0]) for found in socket.getaddrinfo(hostname, None)}
    return set()
