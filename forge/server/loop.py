"""Waitress's I/O loop, extended to drop silent clients and to shut down gracefully."""

import logging
import math
import select
import signal
import time
from collections.abc import Callable
from typing import Any

from waitress import wasyncore

from forge.config.settings import Settings
from forge.server.channel import Channel

BACKLOG = 1024

_FIRST_REQUEST_SECONDS = 1  # how long shutdown waits for a new connection's first request
_THREADS_END_SECONDS = 1
# How long followers that have caught up wait before they look again. A crowd waits longer, which
# bounds the time that looking takes from the build.
_FOLLOWERS_PAUSE_SECONDS = 0.01
_PAUSE_SECONDS_PER_FOLLOWER = 0.0005

log = logging.getLogger(__name__)


class Loop:
    """On SIGTERM or Ctrl-C, it lets open requests finish (the drain).

    A second Ctrl-C stops at once.
    """

    def __init__(self, server: Any, settings: Settings, is_building: Callable[[], bool]) -> None:
        self._server = server
        self._settings = settings
        self._is_building = is_building
        self._followers_woken_at = 0.0
        self._deadline: float | None = None
        self._was_interrupted = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)

    def _stop(self, number: int, _frame: object) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + self._settings.drain_timeout
        if number == signal.SIGINT:
            if self._was_interrupted:
                self._deadline = 0
            self._was_interrupted = True
        self._server.pull_trigger()

    def _channels(self) -> list[Channel]:
        return list(self._server.active_channels.values())

    def _poll(self, seconds: float) -> None:
        seconds = min(seconds, self._wake_followers())
        wasyncore.poll2(seconds, self._server._map)  # select() fails past descriptor 1023

    def _wake_followers(self) -> float:
        """Returns the seconds until the next waking. A file gives no signal when it grows."""
        followers = [follower for each in self._channels() if (follower := each.follower)]
        if not followers:
            return math.inf
        pause = max(_FOLLOWERS_PAUSE_SECONDS, _PAUSE_SECONDS_PER_FOLLOWER * len(followers))
        if time.monotonic() - self._followers_woken_at >= pause:
            self._followers_woken_at = time.monotonic()
            for follower in followers:
                follower.has_caught_up = False
        return pause

    def run(self) -> None:
        swept_at = time.monotonic()
        while self._deadline is None:
            self._poll(1)
            if time.monotonic() - swept_at >= 1:
                swept_at = time.monotonic()
                self._drop_silent_clients()
        self._stop_accepting()
        self._drain()
        self._server.task_dispatcher.shutdown(timeout=_THREADS_END_SECONDS)

    def _drop_silent_clients(self) -> None:
        """Drops clients that send no request.

        A client that stops reading is dropped by the kernel, which can tell it from a slow one.
        """
        patience = self._settings.client_timeout
        for channel in self._channels():
            if not channel.is_answering and channel.seconds_without_request() > patience:
                channel.handle_close()

    def _stop_accepting(self) -> None:
        """Frees the port for the next server.

        Queued connections are accepted first, because closing the socket would reset them.
        """
        waiting = select.poll()
        waiting.register(self._server.socket, select.POLLIN)
        for _ in range(BACKLOG):
            if not waiting.poll(0):
                break
            self._server.handle_accept()
        wasyncore.dispatcher.close(self._server)

    def _has_time_left(self) -> bool:
        return self._deadline is not None and time.monotonic() < self._deadline

    def _drain(self) -> None:
        # A build may have followers in another process.
        while (self._channels() or self._is_building()) and self._has_time_left():
            self._poll(0.05)
            for channel in self._channels():
                waited = channel.seconds_without_request()
                is_new = not channel.asked_at and waited < _FIRST_REQUEST_SECONDS
                if not (channel.is_answering or channel.request or is_new):
                    channel.handle_close()
        if unfinished := self._channels():
            log.warning("stopping with %d connections unfinished", len(unfinished))
        for channel in unfinished:
            channel.handle_close()
