"""Files from the cache. They are sent once whole, so the status is true and no thread waits."""

import hashlib
from collections.abc import Callable, Collection, Generator
from contextlib import closing
from typing import NamedTuple

from forge.base.content import Content
from forge.cache.draft import Draft
from forge.cache.folder import Key
from forge.git.process import Limits
from forge.records.mirrors import Mirror
from forge.store.building import build_cached, shelf_of
from forge.web import compression
from forge.web.access import charge_for_costly_work
from forge.web.site import site

Produce = Callable[[Limits], Generator[bytes]]


class Product(NamedTuple):
    """A patch or a large file."""

    mirror: Mirror
    description: str  # of everything that shapes its bytes
    made_from: Collection[str]  # the ids of git objects, any of which may be forgotten

    @property
    def key(self) -> Key:
        name = hashlib.sha256(self.description.encode()).hexdigest()
        return Key(shelf_of(self.mirror), f"{name}.raw")


def found_or_built(key: Key, found: Content | None, build: Callable[[], Content]) -> Content:
    """Only the request that starts a build is charged for it."""
    site().metrics.count_lookup(is_hit=found is not None)
    if found:
        return found
    if not site().store.cache.is_being_built(key):
        charge_for_costly_work()
    with site().long_wait():
        return build()


def produced(product: Product, produce: Produce) -> Content:
    key = product.key
    return found_or_built(key, site().store.cache.find(key), lambda: _build(product, produce))


def compressed(product: Product, plain: Content) -> Content:
    """The gzip form of what `produced` gave. The request has been counted and charged already."""
    packed = product._replace(description=f"gzip {product.description}")
    with site().long_wait():
        return _build(packed, lambda _limits: compression.compressed_pieces(plain))


def _build(product: Product, produce: Produce) -> Content:
    def write(draft: Draft) -> None:
        with site().costly_read() as limits, closing(produce(limits)) as chunks:
            draft.write(chunks)

    return build_cached(site().store, product.mirror, product.key, product.made_from, write)
