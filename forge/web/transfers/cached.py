"""Files from the cache. Patches and large files are sent once whole, so the status is true."""

import hashlib
from collections.abc import Callable, Collection, Generator
from contextlib import closing
from typing import NamedTuple, TypeVar

from flask import Response

from forge.base.content import Content
from forge.cache.draft import Draft
from forge.cache.folder import Key
from forge.git.process import Limits
from forge.records.mirrors import Mirror
from forge.store.building import build_cached, shelf_of
from forge.web import compression
from forge.web.access import charge_for_costly_work
from forge.web.site import site
from forge.web.transfers.files import send_content

Produce = Callable[[Limits], Generator[bytes]]
File = TypeVar("File")


class Product(NamedTuple):
    """A patch or a large file."""

    mirror: Mirror
    description: str  # of everything that shapes its bytes
    made_from: Collection[str]  # the ids of git objects, any of which may be forgotten

    @property
    def key(self) -> Key:
        name = hashlib.sha256(self.description.encode()).hexdigest()
        return Key(shelf_of(self.mirror), f"{name}.raw")


def found_or_built(key: Key, found: Content | None, build: Callable[[], File]) -> Content | File:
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


def send(
    product: Product, file: Content, headers: dict[str, str], *, allow_range: bool
) -> Response:
    """Takes over what `produced` gave, and compresses it if it is text and the client agrees."""
    if not (compression.is_text(headers["Content-Type"]) and compression.is_wanted(file.size)):
        return send_content(file, headers, allow_range=allow_range)
    with file:
        packed = _compressed(product, file)
    response = send_content(packed, headers, allow_range=False)
    compression.mark_as_compressed(response)
    response.headers.pop("Repr-Digest", None)  # it would have to be that of the gzip form
    return response


def _compressed(product: Product, plain: Content) -> Content:
    """The request has been counted and charged already."""
    packed = product._replace(description=f"gzip {product.description}")
    with site().long_wait():
        return _build(packed, lambda _limits: compression.compressed_pieces(plain))


def _build(product: Product, produce: Produce) -> Content:
    def write(draft: Draft) -> None:
        with site().costly_read() as limits, closing(produce(limits)) as chunks:
            draft.write_and_hash(chunks)

    return build_cached(site().store, product.mirror, product.key, product.made_from, write)
