"""Gives the application its public address and the real client's address behind a proxy."""

import ipaddress
import logging
import re
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from forge.config.network import PublicUrl
from forge.config.settings import Settings

_MOST_HOPS = 20

log = logging.getLogger(__name__)

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class BehindProxy:
    """WSGI middleware that accepts X-Forwarded-* headers from `trusted_proxies` only.

    Waitress can trust only one exact address, and Werkzeug's ProxyFix trusts every address.
    """

    def __init__(self, app: WSGIApplication, settings: Settings) -> None:
        self._app = app
        self._public_url = settings.public_url
        self._trusted = settings.trusted_proxies
        self._has_warned = False

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if self._trusted and self._is_trusted(_address(environ["REMOTE_ADDR"])):
            self._believe(environ)
        elif "HTTP_X_FORWARDED_FOR" in environ and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s forwards requests but is not in trusted_proxies, so its clients count as one",
                environ["REMOTE_ADDR"],
            )
        if self._public_url:
            _apply_public_url(environ, self._public_url)
        return self._app(environ, start)

    def _is_trusted(self, address: _Address | None) -> bool:
        return address is not None and any(address in network for network in self._trusted)

    def _believe(self, environ: WSGIEnvironment) -> None:
        # Each proxy appends the address that connected to it. So read from the right, and stop at
        # the first untrusted address: that client could have made up the rest.
        for hop in environ.get("HTTP_X_FORWARDED_FOR", "").split(",")[::-1][:_MOST_HOPS]:
            if address := _address(hop):
                environ["REMOTE_ADDR"] = str(address)
            if not self._is_trusted(address):
                break
        scheme = _last(environ, "HTTP_X_FORWARDED_PROTO").lower()
        if scheme in ("http", "https"):
            environ["wsgi.url_scheme"] = scheme
        if host := _last(environ, "HTTP_X_FORWARDED_HOST"):
            environ["HTTP_HOST"] = host


def _last(environ: WSGIEnvironment, header: str) -> str:
    return str(environ.get(header, "")).rpartition(",")[2].strip()


def _address(text: str) -> _Address | None:
    """The IP address in a header's value, to which some proxies add the port."""
    with_port = re.fullmatch(r"\[(.*)\](?::[0-9]+)?|([0-9.]+):[0-9]+", text.strip())
    bare = (with_port[1] or with_port[2] or "") if with_port else text.strip()
    try:
        address = ipaddress.ip_address(bare.partition("%")[0])
    except ValueError:
        return None
    if address.version == 6 and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _apply_public_url(environ: WSGIEnvironment, url: PublicUrl) -> None:
    """Makes the request look as if it had come to that URL.

    A path without its prefix is served too, because a proxy may strip the prefix and a health check
    may leave it out.
    """
    environ.update(
        {"wsgi.url_scheme": url.scheme, "HTTP_HOST": url.host, "SCRIPT_NAME": url.prefix}
    )
    if f"{environ['PATH_INFO']}/".startswith(f"{url.prefix}/"):
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(url.prefix) or "/"
