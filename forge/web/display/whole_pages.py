"""Remembers whole pages, until anything at all in the database changes or the minute ends.

No writer has to announce what it changed, so none can forget to. The request is still routed first,
so a page is only ever looked up for a visitor who may see its mirror.
"""

import functools
import threading
import time
from collections.abc import Callable, Hashable
from typing import ParamSpec

from cachetools import LRUCache
from flask import Flask, current_app, g, request
from flask.typing import ResponseReturnValue

from forge.web.access import visitor_token
from forge.web.display.language import language
from forge.web.site import site

MAX_BYTES = 4 * 2**20  # in each process

_KEY_BYTES = 4096  # a generous guess at a key's records, without its texts

P = ParamSpec("P")


class PageMemory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pages: LRUCache[Hashable, tuple[bytes, int]] = LRUCache(
            MAX_BYTES, getsizeof=lambda entry: entry[1]
        )

    def get(self, key: Hashable) -> bytes | None:
        with self._lock:
            entry = self._pages.get(key)
        return entry[0] if entry else None

    def put(self, key: Hashable, page: bytes, key_bytes: int) -> None:
        if (size := len(page) + key_bytes) <= MAX_BYTES:
            with self._lock:
                self._pages[key] = page, size


def remembered_whole(view: Callable[P, ResponseReturnValue]) -> Callable[P, ResponseReturnValue]:
    """For a mirror's view that reads no header and no cookie, and does nothing but render."""

    @functools.wraps(view)
    def remembering(*arguments: P.args, **named: P.kwargs) -> ResponseReturnValue:
        memory, address = _memory(), _address()
        # The stamp is taken before the view reads, so a page is never older than its stamp.
        stamp = site().store.db.change_stamp()
        key = (address, g.mirror, visitor_token(), language(), stamp, int(time.time()) // 60)
        if page := memory.get(key):
            return page
        answer = view(*arguments, **named)
        if not isinstance(answer, str):  # a redirect
            return answer
        page = answer.encode()
        memory.put(key, page, _KEY_BYTES + sum(map(len, address)))
        return page

    return remembering


def install_page_memory(app: Flask) -> None:
    app.extensions["forge.pages"] = PageMemory()


def _memory() -> PageMemory:
    memory: PageMemory = current_app.extensions["forge.pages"]
    return memory


def _address() -> tuple[str, ...]:
    """The URL as the visitor knows it. Any token has been taken out of its query."""
    environ = request.environ
    parts = ("wsgi.url_scheme", "HTTP_HOST", "SCRIPT_NAME", "PATH_INFO", "QUERY_STRING")
    return tuple(environ.get(part, "") for part in parts)
