"""Sends httpx's requests through libcurl, the library that git fetches with.

httpx's own transport lacks much that a fetch can use: SOCKS4, Digest or Negotiate logins at a
proxy, ranges in `no_proxy`, pinned keys and PKCS #12 certificates.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping

import httpx
import pycurl

from forge.git.http_settings import http_settings
from forge.upstreams.http.guard import MAY_CONNECT, Guard
from forge.upstreams.http.options import Options, curl_options

_SET_BY_CURL = (b"connection", b"content-length", b"transfer-encoding")
# Our timer for silence must not fire before libcurl's timer for connecting.
_TIMER_MARGIN = 0.1


class UntrustedError(httpx.ConnectError):
    """The host's certificate or public key is not one that the settings trust."""


_ERRORS: dict[int, type[httpx.TransportError]] = {
    pycurl.E_OPERATION_TIMEDOUT: httpx.ConnectTimeout,  # the only time limit that libcurl is given
    pycurl.E_PEER_FAILED_VERIFICATION: UntrustedError,
    pycurl.E_SSL_PINNEDPUBKEYNOTMATCH: UntrustedError,
    pycurl.E_GOT_NOTHING: httpx.RemoteProtocolError,
    pycurl.E_PARTIAL_FILE: httpx.RemoteProtocolError,
}


class CurlTransport(httpx.BaseTransport):
    """Chooses the settings anew for each request, so they are right after a redirect too."""

    def __init__(self, upstream: str) -> None:
        self._upstream = upstream
        self._options: dict[tuple[tuple[str, str], ...], Options] = {}
        # Each keeps its connections open for the next request, and serves one request at a time.
        self._idle: deque[pycurl.CurlMulti] = deque()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol(f"{request.url.scheme}:// is not HTTP")
        address = request.url.copy_with(userinfo=b"", query=None, fragment=None)
        settings = http_settings(str(address), self._upstream)
        if (key := tuple(settings.items())) not in self._options:
            self._options[key] = curl_options(settings)
        transfer = _Transfer(self._idle, request.extensions["timeout"], settings["proxy"])
        try:
            return transfer.start(request, self._options[key])
        except BaseException:
            transfer.close()
            raise

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Transfer(httpx.SyncByteStream):
    """One request. It receives only while its body is being read, so memory stays bounded."""

    def __init__(
        self, idle: deque[pycurl.CurlMulti], timeouts: Mapping[str, float], proxy: str
    ) -> None:
        self._idle = idle
        self._timeouts = timeouts
        self._proxy = proxy
        try:
            self._multi = idle.pop()
        except IndexError:
            self._multi = pycurl.CurlMulti()
        self._curl = pycurl.Curl()
        self._head: list[bytes] = []
        self._chunks: deque[bytes] = deque()
        self._is_done = False
        self._failure: httpx.TransportError | None = None
        self._guard: Guard | None = None

    def start(self, request: httpx.Request, options: Options) -> httpx.Response:
        curl = self._curl
        try:
            for option, value in options.items():
                curl.setopt(option, value)
            _describe(curl, request)
        except pycurl.error as error:
            raise httpx.ConnectError(f"libcurl refuses one of git's settings: {error}") from None
        if may_connect := request.extensions.get(MAY_CONNECT):
            self._guard = Guard(may_connect, request.url.host, self._proxy)
            curl.setopt(pycurl.OPENSOCKETFUNCTION, self._guard.open_socket)
        curl.setopt(pycurl.CONNECTTIMEOUT_MS, math.ceil(1000 * self._timeouts["connect"]))
        curl.setopt(pycurl.HEADERFUNCTION, self._head.append)
        curl.setopt(pycurl.WRITEFUNCTION, self._chunks.append)
        self._multi.add_handle(curl)
        # A proxy's answers come first. Only the body, or the end, shows which headers are last.
        self._receive(max(self._timeouts["connect"], self._timeouts["read"]) + _TIMER_MARGIN)
        status = curl.getinfo(pycurl.RESPONSE_CODE)
        return httpx.Response(status, headers=_last_headers(self._head), stream=self)

    def __iter__(self) -> Iterator[bytes]:
        while self._chunks or not self._is_done:
            if self._chunks:
                yield self._chunks.popleft()
            else:
                self._receive(self._timeouts["read"])
        if self._failure:
            raise self._failure

    def _receive(self, seconds: float) -> None:
        """Returns when there is more of the body, or when the transfer has ended."""
        deadline = time.monotonic() + seconds
        while True:
            self._multi.perform()
            _, succeeded, failed = self._multi.info_read()
            for _, code, message in failed:
                # A malformed proxy address is quoted in the message, and may hold a password.
                said = message.replace(self._proxy, "***") if "@" in self._proxy else message
                kind = _ERRORS.get(code, httpx.ConnectError)
                self._failure = kind(said or f"libcurl's error {code}")
                if not self._chunks:  # what did arrive is read first, so a download can keep it
                    if self._guard and self._guard.refusal:
                        raise self._guard.refusal
                    raise self._failure
            self._is_done = bool(succeeded or failed)
            if self._is_done or self._chunks:
                return
            if (left := deadline - time.monotonic()) <= 0:
                raise httpx.ReadTimeout(f"silent for {seconds:.0f} seconds")
            self._wait(left)

    def _wait(self, seconds: float) -> None:
        if (milliseconds := self._multi.timeout()) >= 0:
            seconds = min(seconds, milliseconds / 1000)
        if any(self._multi.fdset()):
            self._multi.select(seconds)
        else:  # no socket yet, or one whose number is too high for select()
            time.sleep(min(seconds, 0.005))

    def close(self) -> None:
        self._curl.close()
        if self._guard:
            self._guard.close()
        self._idle.append(self._multi)


def _describe(curl: pycurl.Curl, request: httpx.Request) -> None:
    headers = [
        b"%b: %b" % pair for pair in request.headers.raw if pair[0].lower() not in _SET_BY_CURL
    ]
    if any(set(header) & set(b"\r\n\0") for header in headers):
        raise httpx.LocalProtocolError("a request's header holds a control character")
    curl.setopt(pycurl.URL, str(request.url.copy_with(userinfo=b"")))
    curl.setopt(pycurl.HTTPHEADER, [*headers, b"Expect:"])
    curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
    curl.setopt(pycurl.NOSIGNAL, 1)
    if request.method == "HEAD":
        curl.setopt(pycurl.NOBODY, 1)
    elif request.method != "GET":
        curl.setopt(pycurl.POSTFIELDS, request.read())
        curl.setopt(pycurl.CUSTOMREQUEST, request.method)


def _last_headers(lines: list[bytes]) -> list[tuple[bytes, bytes]]:
    headers: list[tuple[bytes, bytes]] = []
    for line in lines:
        name, colon, value = line.partition(b":")
        if line.startswith(b"HTTP/"):
            headers = []
        elif colon:
            headers.append((name.strip(), value.strip()))
    return headers
