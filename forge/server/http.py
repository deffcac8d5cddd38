"""The listening socket, and waitress tuned for many slow downloads and long waits."""

import contextlib
import gc
import logging
import resource
import socket
import sys
import threading
from collections.abc import Callable, Iterator

from waitress.server import BaseWSGIServer, create_server
from waitress.task import ThreadedTaskDispatcher

from forge.errors import ForgeError
from forge.server.channel import Channel
from forge.store import Store
from forge.web.app import create_app
from forge.web.site import open_site

MAX_CONNECTIONS = 4096
MAX_BODY_BYTES = 25 * 2**20  # the largest webhook that GitHub sends
_MAX_HEADER_BYTES = 2**16
_STALLED_READER_SECONDS = 300
_FILES_PER_CONNECTION = 3


class _Threads:
    """A few threads for quick work, and one more for each request that is only waiting."""

    def __init__(self, count: int) -> None:
        self.dispatcher = ThreadedTaskDispatcher()
        self._lock = threading.Lock()
        self._count = 0
        self._change(count)

    def _change(self, by: int) -> None:
        with self._lock:
            self._count += by
            self.dispatcher.set_thread_count(self._count)

    @contextlib.contextmanager
    def long_wait(self) -> Iterator[None]:
        try:
            self._change(+1)
            yield
        finally:
            self._change(-1)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise ForgeError(f"cannot listen on {host}:{port}: {cause}; see --host, --port") from None
    if sys.platform == "linux":  # waitress's own time-out spares a client that stops reading
        timeout_ms = 1000 * _STALLED_READER_SECONDS
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _connection_limit() -> int:
    """Raises the limit on open files as far as is needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = MAX_CONNECTIONS * _FILES_PER_CONNECTION
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if 0 < soft < allowed:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            soft = allowed
    return min(soft, needed) // _FILES_PER_CONNECTION if soft > 0 else MAX_CONNECTIONS


def serve(
    store: Store, listener: socket.socket, webhook_secret: str, on_ready: Callable[[], None]
) -> None:
    """Serves until SystemExit or KeyboardInterrupt."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is by design
    threads = _Threads(store.settings.threads)
    with open_site(store, threads.long_wait, webhook_secret) as site:
        server = create_server(
            create_app(site),
            sockets=[listener],
            _dispatcher=threads.dispatcher,
            ident="forge",
            connection_limit=_connection_limit(),
            asyncore_use_poll=True,  # select() fails past descriptor 1023
            max_request_body_size=MAX_BODY_BYTES,
            max_request_header_size=_MAX_HEADER_BYTES,
        )
        assert isinstance(server, BaseWSGIServer)
        server.channel_class = Channel
        gc.freeze()  # what exists now lives for good, so collections need not walk it
        on_ready()
        server.run()
