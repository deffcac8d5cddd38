"""Gzip for text. Archives and packs are compressed already."""

from collections.abc import Generator

from flask import Response, request
from zlib_ng import zlib_ng

from forge.base.content import Content

SMALLEST_BYTES = 1024
LARGEST_BYTES = 64 * 2**20  # a larger file would keep its reader waiting, and the cache full

_LEVEL = 3
_GZIP = 16 + zlib_ng.MAX_WBITS
_TEXT_TYPES = ("text/", "application/json", "application/atom+xml", "image/svg+xml")


def is_text(content_type: str) -> bool:
    return content_type.startswith(_TEXT_TYPES)


def is_wanted(size: int) -> bool:
    """Never for a range, since its offsets are those of the uncompressed bytes."""
    if "HTTP_ACCEPT_ENCODING" not in request.environ or "HTTP_RANGE" in request.environ:
        return False
    return SMALLEST_BYTES <= size <= LARGEST_BYTES and request.accept_encodings["gzip"] > 0


def compress(response: Response, body: bytes) -> None:
    response.set_data(zlib_ng.compress(body, _LEVEL, _GZIP))
    mark_as_compressed(response)


def compressed_pieces(file: Content) -> Generator[bytes]:
    compressor = zlib_ng.compressobj(_LEVEL, wbits=_GZIP)
    yield from map(compressor.compress, file.pieces())
    yield compressor.flush()


def mark_as_compressed(response: Response) -> None:
    response.headers["Content-Encoding"] = "gzip"
    response.headers.pop("Accept-Ranges", None)
    if etag := response.get_etag()[0]:
        response.set_etag(etag, weak=True)
