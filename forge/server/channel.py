"""A waitress connection that refuses malformed requests, reports responses and tracks idling.

It also sends growing files, which waitress would do on a request's thread.
"""

import logging
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from waitress.channel import ClientDisconnected, HTTPChannel
from waitress.parser import HTTPRequestParser, ParsingError
from waitress.task import ErrorTask, Task, WSGITask

from forge.base.errors import BrokenResponseError, ForgeError
from forge.base.growing import Growing
from forge.base.text import printable
from forge.server.access_log import Exchange
from forge.server.following import Follower
from forge.web.gate import AddThread
from forge.web.metrics import KIND_KEY
from forge.web.transfers.files import FOLLOW_KEY

Observer = Callable[[str, Exchange], None]  # given the kind of request too

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # SO_LINGER, on and with no time

log = logging.getLogger(__name__)


class _Parser(HTTPRequestParser):
    """Gives a 400 for the malformed requests that waitress would leave unanswered."""

    def parse_header(self, header_plus: bytes) -> None:
        if not header_plus.partition(b"\r\n")[0].isascii():
            raise ParsingError("The URL holds bytes that must be percent-encoded")
        try:
            super().parse_header(header_plus)
        except ValueError:
            has_url = hasattr(self, "path")  # the URL is parsed first, and the length last
            raise ParsingError(f"The {'Content-Length' if has_url else 'URL'} is invalid") from None

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if self.completed:  # after an error, waitress would send "100 Continue" and wait
            self.expect_continue = False
        return consumed


class _Observed(Task):
    """Reports each response to the access log and the metrics.

    WSGI middleware would have to wrap the body, and a wrapped file is sent by a request thread
    instead of the I/O loop.
    """

    channel: "Channel"
    _body_bytes = 0
    _is_followed = False  # then it is reported when it ends, since only then is its size known

    def write(self, data: bytes) -> None:
        self._body_bytes += len(data)
        super().write(data)

    def service(self) -> None:
        try:
            super().service()
        finally:
            if not self._is_followed:
                self.report(self.content_length or self._body_bytes, self._seconds())

    def _seconds(self) -> float:
        return round(time.monotonic() - self.channel.asked_at, 6)

    def report(self, body_bytes: int, seconds: float) -> None:
        request: Any = self.request  # a malformed one lacks some attributes
        environ = getattr(self, "environ", None) or {}
        method, version = getattr(request, "command", ""), getattr(request, "version", "")
        has_body = self.has_body and method != "HEAD"
        exchange = Exchange(
            client=environ.get("REMOTE_ADDR") or self.channel.addr[0],
            method=method,
            target=getattr(request, "request_uri", ""),
            protocol=f"HTTP/{version}",
            status=int(self.status[:3]) if self.complete else 500,
            bytes=body_bytes if has_body else 0,
            seconds=seconds,
            referer=request.headers.get("REFERER", ""),
            user_agent=request.headers.get("USER_AGENT", ""),
        )
        try:
            self.channel.observe(environ.get(KIND_KEY, "other"), exchange)
        except OSError as error:  # a full disk must not cut the response
            log.error("cannot record a request: %s", error)


class _ErrorTask(_Observed, ErrorTask):
    pass


class _Task(_Observed, WSGITask):
    def execute(self) -> None:
        environ = self.get_environment()
        environ[FOLLOW_KEY] = self._follow
        try:
            super().execute()
        except BrokenResponseError:
            self.close_on_finish, self.chunked_response = True, False  # so it gets no last chunk
        finally:
            del environ[FOLLOW_KEY]  # a cycle, which would keep the request's memory in use

    def _follow(self, file: Growing) -> None:
        """Sends the headers, and leaves the body to the I/O loop."""
        self.set_close_on_finish()
        self.write(b"")
        path, seconds = getattr(self.request, "path", ""), self._seconds()

        def on_end(sent: int, failure: Exception | None) -> None:
            if failure:
                log.error("%s: cut after %d bytes: %s", printable(path), sent, failure)
            self.report(sent, seconds)

        self.channel.follow(Follower(file, self.content_length, on_end))
        self._is_followed = True
        # Otherwise waitress would end the body, or warn that it is short.
        self.content_length, self.chunked_response = None, False

    def finish(self) -> None:
        # Waitress would end a HEAD response of unknown length with an empty chunk, though it must
        # have no body.
        if getattr(self.request, "command", None) == "HEAD":
            if not self.wrote_header:
                self.write(b"")
            self.chunked_response = False
        super().finish()


class Channel(HTTPChannel):
    parser_class = _Parser
    task_class = _Task
    error_task_class = _ErrorTask
    asked_at = 0.0  # when the last bytes of a request came
    follower: Follower | None = None
    _began_at = 0.0
    _is_sending = False

    def __init__(
        self, observe: Observer, long_wait: AddThread, *arguments: Any, **options: Any
    ) -> None:
        self.observe = observe
        self._long_wait = long_wait
        super().__init__(*arguments, **options)
        # Waitress reads this much of a file for each send, however little the socket takes.
        self.sendbuf_len = min(self.sendbuf_len, 2**19)

    def received(self, data: bytes) -> bool:
        self.asked_at = time.monotonic()
        if self.request is None:
            self._began_at = self.asked_at
        return super().received(data)

    @property
    def is_answering(self) -> bool:
        return bool(self.requests or self.total_outbufs_len or self.follower)

    def seconds_without_request(self) -> float:
        """Counts from an unfinished request's first byte, so that sending slowly gains no time."""
        if self.request is not None:
            return time.monotonic() - self._began_at
        return time.time() - self.last_activity

    def send(self, data: bytes, do_close: bool = True) -> int:
        try:
            return super().send(data, do_close)
        except TimeoutError:  # the kernel dropped a stalled client, which is no fault to log
            if do_close:
                self.handle_close()
            return 0

    def recv(self, buffer_size: int) -> bytes:
        try:
            return super().recv(buffer_size)
        except TimeoutError:
            self.handle_close()
            return b""

    def follow(self, follower: Follower) -> None:
        """The connection closes after this response."""
        with self.outbuf_lock:
            if not self.connected:
                raise ClientDisconnected
            self.follower = follower

    def handle_write(self) -> None:
        if not (follower := self.follower):
            super().handle_write()
        elif self.will_close:
            self.handle_close()
        elif self.requests:
            pass  # the request's thread has not let go yet
        elif self.total_outbufs_len:  # the headers, or an earlier response
            self._flush_exception(self._flush_some)  # type: ignore[attr-defined]
        else:
            try:
                follower.send_some(self.send)
            except (ForgeError, OSError) as error:
                follower.failure = error
            if follower.is_done or follower.failure:
                self.handle_close()

    def handle_close(self) -> None:
        with self.outbuf_lock:
            follower, self.follower = self.follower, None
            if follower and not follower.is_done and self.socket:
                with suppress(OSError):  # some clients take an orderly close for the end
                    self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            super().handle_close()
        if follower:
            follower.close()

    def writable(self) -> bool:
        if follower := self.follower:
            return not (self.requests or follower.has_caught_up)
        # While a request's thread sends, the I/O loop would spin on the socket and fight it for
        # the GIL. That thread wakes the loop if it leaves anything unsent.
        return not self._is_sending and super().writable()

    def _flush_outbufs_below_high_watermark(self) -> None:
        # This is where a thread waits for a slow reader, as when a second request follows a
        # download on one connection. Add a temporary thread, so that other requests are not held
        # up.
        if self.total_outbufs_len > self.adj.outbuf_high_watermark:
            with self._long_wait():
                super()._flush_outbufs_below_high_watermark()  # type: ignore[misc]

    def _flush_some(self, do_close: bool = True) -> bool:
        self._is_sending = True
        try:
            return bool(super()._flush_some(do_close))  # type: ignore[misc]
        finally:
            self._is_sending = False
