"""Files from the cache, which gives a true status and holds no thread for a slow reader."""

import hashlib
from collections.abc import Callable, Generator
from contextlib import closing
from typing import IO

from forge.cache.folder import Write
from forge.git.process import Limits
from forge.records.mirrors import Mirror
from forge.web import compression
from forge.web.access import charge_for_costly_work
from forge.web.site import site

Produce = Callable[[Limits], Generator[bytes]]


def found_or_built(name: str, found: IO[bytes] | None, build: Callable[[], IO[bytes]]) -> IO[bytes]:
    """Only the request that starts a build is charged for it."""
    site().metrics.count_lookup(is_hit=found is not None)
    if found:
        return found
    if not site().archives.cache.is_being_built(name):
        charge_for_costly_work()
    with site().long_wait():
        return build()


def produced(mirror: Mirror, key: str, produce: Produce) -> IO[bytes]:
    name = _name(mirror, key)
    return found_or_built(name, site().archives.cache.find(name), lambda: _build(name, produce))


def compressed(mirror: Mirror, key: str, plain: IO[bytes]) -> IO[bytes]:
    """Of a file that `produced` gave, and has counted and charged for."""
    with site().long_wait():
        return _build(_name(mirror, f"gzip {key}"), lambda _: compression.compressed_pieces(plain))


def _name(mirror: Mirror, key: str) -> str:
    return f"{mirror.id}-{hashlib.sha256(key.encode()).hexdigest()}.raw"


def _build(name: str, produce: Produce) -> IO[bytes]:
    def build(_file: IO[bytes], write: Write) -> None:
        with site().costly_read() as limits, closing(produce(limits)) as chunks:
            write(chunks)

    return site().archives.cache.get(name, build)
