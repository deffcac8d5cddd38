"""The listening socket, and waitress tuned for many slow downloads and long waits."""

import contextlib
import ctypes
import gc
import logging
import resource
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from wsgiref.types import WSGIApplication

from waitress.server import create_server

from forge.base.errors import ForgeError
from forge.config.settings import Settings
from forge.server.access_log import Exchange, open_access_log
from forge.server.ahead import building_ahead
from forge.server.channel import Channel
from forge.server.housekeeping import housekeeping
from forge.server.loop import BACKLOG, Loop
from forge.server.misses import recording_misses
from forge.server.proxy import BehindProxy
from forge.server.threads import Threads
from forge.store.folder import Store
from forge.web.access import charge_for_costly_work
from forge.web.app import create_app
from forge.web.site import Shared, open_site

MAX_CONNECTIONS = 4096
MAX_BODY_BYTES = 25 * 2**20  # the largest webhook that GitHub sends
MAX_HEADER_BYTES = 2**16
_FILES_PER_CONNECTION = 3
_M_ARENA_MAX = -8  # from glibc's malloc.h
_MOST_HEAPS = 2
_TCP_NOTSENT_LOWAT = 25  # from Linux's tcp.h; conda's builds of Python lack the name
_MOST_UNSENT_BYTES = 2**19


def listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise ForgeError(f"cannot listen on {host}:{port}: {cause}; see --host, --port") from None
    if sys.platform == "linux":  # waitress's own time-out misses a client that stops reading
        timeout_ms = min(1000 * settings.client_timeout, 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
        # Otherwise the kernel buffers megabytes for each client that reads nothing.
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MOST_UNSENT_BYTES)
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
    if soft <= 0:  # unlimited
        return MAX_CONNECTIONS
    return min(soft, needed) // _FILES_PER_CONNECTION


def _share_heaps() -> None:
    """glibc gives threads heaps of their own, and each keeps what a build on it has freed."""
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _MOST_HEAPS)


def _waitress(app: WSGIApplication, listener: socket.socket, threads: Threads) -> Any:
    return create_server(
        app,
        sockets=[listener],
        _dispatcher=threads.dispatcher,
        ident="forge",
        backlog=BACKLOG,
        connection_limit=_connection_limit(),
        channel_timeout=sys.maxsize,  # off: it would cut slow readers. See `Loop`.
        clear_untrusted_proxy_headers=False,
        max_request_body_size=MAX_BODY_BYTES,
        max_request_header_size=MAX_HEADER_BYTES,
    )


def serve(
    store: Store,
    listener: socket.socket,
    shared: Shared,
    on_ready: Callable[[], None],
    *,
    builds_ahead: bool = False,
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then lets the answers under way finish."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is by design
    _share_heaps()
    settings = store.settings
    threads = Threads(settings.threads)
    access_log = open_access_log(settings)
    with (
        open_site(store, shared, threads.long_wait, charge_for_costly_work) as site,
        housekeeping(site.store),
        recording_misses(store, site.misses),
        building_ahead(store, site.metrics.count_ahead)
        if builds_ahead
        else contextlib.nullcontext(),
    ):

        def observe(kind: str, exchange: Exchange) -> None:
            site.metrics.count_request(kind, exchange.status, exchange.seconds)
            if access_log:
                access_log.write(exchange)

        server = _waitress(BehindProxy(create_app(site), settings), listener, threads)
        server.channel_class = partial(Channel, observe, site.long_wait)
        loop = Loop(server, settings, lambda: site.store.cache.builds.are_running)
        gc.freeze()  # what exists now is never freed, so the collector can skip it
        on_ready()
        loop.run()
