"""The threads that answer requests, and the order in which they take them."""

import contextlib
import re
import threading
from collections import deque
from collections.abc import Iterator

from waitress.task import ThreadedTaskDispatcher

from forge.server.channel import Channel

# A guess from the path, made before routing. A wrong one changes only the order of requests.
_TRANSFER = re.compile(
    r"/archive|/(?:tar|zip)ball|/(?:legacy\.)?(?:tar\.gz|zip)/"
    r"|/downloads?/|/uploads/|/assets/[0-9]|/packages/generic/"
    r"|/git-upload-pack|/info/refs|/info/lfs/"
)


class _Lanes:
    """Replaces waitress's queue with two that take turns: one for transfers, one for the rest.

    So a page does not wait behind hundreds of downloads.
    """

    def __init__(self) -> None:
        self._transfers: deque[Channel] = deque()
        self._others: deque[Channel] = deque()
        self._last_served = self._others

    def __len__(self) -> int:
        return len(self._transfers) + len(self._others)

    def append(self, channel: Channel) -> None:
        path = getattr(channel.requests[0], "path", "")
        lane = self._transfers if _TRANSFER.search(path) else self._others
        lane.append(channel)

    def popleft(self) -> Channel:
        in_turn = self._others if self._last_served is self._transfers else self._transfers
        if in_turn:
            self._last_served = in_turn
        return self._last_served.popleft()


class Threads:
    """A fixed number of threads, plus a temporary one for each request inside `long_wait`."""

    def __init__(self, count: int) -> None:
        self.dispatcher = ThreadedTaskDispatcher()
        self.dispatcher.queue = _Lanes()  # type: ignore[assignment]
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
