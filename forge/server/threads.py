"""The threads that answer requests, and the order in which they take them."""

import contextlib
import re
import threading
from collections import deque
from collections.abc import Iterator

from waitress.task import ThreadedTaskDispatcher

from forge.server.channel import Channel

_TRANSFER = re.compile("/archive|/(?:tar|zip)ball|/git-upload-pack|/info/refs")


class _Lanes:
    """Replaces waitress's queue with two that take turns: one for transfers, one for the rest.

    So a page does not wait behind hundreds of downloads.
    """

    def __init__(self) -> None:
        self._lanes: tuple[deque[Channel], deque[Channel]] = deque(), deque()
        self._turn = 0

    def __len__(self) -> int:
        return sum(map(len, self._lanes))

    def append(self, channel: Channel) -> None:
        path = getattr(channel.requests[0], "path", "")
        self._lanes[bool(_TRANSFER.search(path))].append(channel)

    def popleft(self) -> Channel:
        if self._lanes[1 - self._turn]:
            self._turn = 1 - self._turn
        return self._lanes[self._turn].popleft()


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
