"""Runs the chores that a server repeats beside answering requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forge.base.errors import ForgeError

log = logging.getLogger(__name__)


class Attempts:
    """Logs a chore's failure, unless it is the same as the last, which would flood the log."""

    def __init__(self, warning: str) -> None:
        self._warning = warning
        self._last_error = ""

    def run(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (ForgeError, OSError) as error:
            if str(error) != self._last_error:
                log.warning("%s: %s", self._warning, error)
            self._last_error = str(error)


@contextmanager
def on_a_thread(
    name: str, run: Callable[[threading.Event], None], *, seconds_to_end: float
) -> Iterator[None]:
    """When the block ends, sets the event that `run` was given, and waits that long for it."""
    stop = threading.Event()
    thread = threading.Thread(target=run, args=(stop,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(seconds_to_end)
