"""Runs the server as one process, or as supervised workers that share one socket."""

import contextlib
import fcntl
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from forge.base.rates import RateLimit
from forge.config.settings import Settings
from forge.server import http
from forge.server.background import background_sync, following_config
from forge.server.supervisor import Announce, Supervisor, Work
from forge.store.folder import open_store
from forge.web.site import Shared

_SECONDS_TO_EXIT = 5  # after the drain's own deadline


def run(settings: Settings, listener: socket.socket, webhook_secret: str, ready: Announce) -> None:
    """Serves until SIGTERM or Ctrl-C.

    The caller must have no store open, because database connections must not cross a fork.
    """
    shared = Shared(webhook_secret, RateLimit(settings.rate_limit))
    if settings.workers:
        with _metrics_folder() as folder:
            _supervise(settings, listener, replace(shared, metrics_folder=folder), ready)
        return
    with open_store(settings) as store, contextlib.ExitStack() as running:
        running.enter_context(following_config(store))
        if settings.background_sync:
            running.enter_context(background_sync(store))
        http.serve(store, listener, shared, ready, builds_ahead=True)


def _supervise(
    settings: Settings, listener: socket.socket, shared: Shared, ready: Announce
) -> None:
    def serve(announce: Announce) -> None:
        with open_store(settings) as store:
            http.serve(store, listener, shared, announce)

    def serve_as_first(announce: Announce) -> None:
        """Also follows forge.toml and builds tags ahead, for which one worker is enough."""
        with open_store(settings) as store, following_config(store):
            http.serve(store, listener, shared, announce, builds_ahead=True)

    def sync(announce: Announce) -> None:
        listener.close()
        with open_store(settings) as store, background_sync(store):
            announce()
            while True:
                time.sleep(1)

    works: list[Work] = [serve_as_first]
    works += [serve] * (settings.workers - 1)
    if settings.background_sync:
        works.append(sync)
    supervisor = Supervisor(works)
    try:
        supervisor.start()
        ready()
        supervisor.run()
    finally:
        listener.close()
        supervisor.stop(settings.drain_timeout + _SECONDS_TO_EXIT)


@contextlib.contextmanager
def _metrics_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="forge-metrics-") as folder:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)  # or systemd-tmpfiles clears it after ten days
            yield Path(folder)
        finally:
            os.close(descriptor)
