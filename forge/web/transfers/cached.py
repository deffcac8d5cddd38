"""Files from the cache, which gives a true status and holds no thread for a slow reader."""

import hashlib
from collections.abc import Callable, Generator
from contextlib import closing
from typing import IO

from forge.archives.cache import Write
from forge.git.process import Limits
from forge.records import Mirror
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
    def build(_file: IO[bytes], write: Write) -> None:
        with site().costly_read() as limits, closing(produce(limits)) as chunks:
            write(chunks)

    cache = site().archives.cache
    name = f"{mirror.id}-{hashlib.sha256(key.encode()).hexdigest()}.raw"
    return found_or_built(name, cache.find(name), lambda: cache.get(name, build))
