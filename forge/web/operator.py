"""Lets a command ask the site, inside its own process, what a URL of an upstream gives here.

So `forge pin` has no rules of its own for what an address means: it sees what a client would.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import IO, NamedTuple
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

from flask import Flask, g
from werkzeug.exceptions import HTTPException
from werkzeug.http import parse_options_header
from werkzeug.test import create_environ
from werkzeug.wsgi import FileWrapper

from forge.base.errors import NotFoundError, NotServedError
from forge.base.rates import RateLimit
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.strangers import WebAddress
from forge.web.access import OPERATOR, OperatorsRequest
from forge.web.app import create_app
from forge.web.routing import route_request
from forge.web.site import Shared, open_site
from forge.web.transfers.pinned import request_keys

_MOST_REDIRECTS = 5
_PIECE_BYTES = 2**20


class Location(NamedTuple):
    mirror: Mirror | None
    rest: Sequence[str]  # the segments of the address below that mirror
    key: str | None  # what a pin of that address is stored under, if there is a mirror
    url_key: str  # the same for the whole URL


class Answer(NamedTuple):
    chunks: Iterable[bytes]
    content_type: str
    file_name: str | None
    commit_ids: list[str]


@dataclass(frozen=True)
class LocalSite:
    _app: Flask

    def locate(self, address: WebAddress) -> Location:
        with self._request("GET", _local_url(address), OperatorsRequest()):
            with suppress(NotFoundError):
                route_request()
            rest = g.meaning.rest if "mirror" in g else ()
            return Location(g.get("mirror"), rest, *request_keys())

    @contextmanager
    def ask(
        self, address: WebAddress, digest: Digest | None = None, method: str = "GET"
    ) -> Iterator[Answer]:
        """With a digest, the views try every recipe that might give it. Raises ForgeError."""
        url, app = _local_url(address), self._app
        for _ in range(_MOST_REDIRECTS):
            asked = OperatorsRequest(digest)
            with self._request(method, url, asked):
                response = app.make_response(app.preprocess_request() or app.dispatch_request())
            with closing(response):
                if response.status_code == 200 and response.mimetype != "text/html":
                    _, options = parse_options_header(response.headers.get("Content-Disposition"))
                    kind, name = response.content_type or "", options.get("filename")
                    yield Answer(response.iter_encoded(), kind, name, asked.commit_ids)
                    return
                if not response.location:
                    break
                url = urljoin(url, response.location)
        raise NotServedError("this site has no file at that address")

    def digest_of(self, address: WebAddress, like: Digest) -> Digest:
        """The digest of what a client would get, by the algorithm of `like`."""
        digest = hashlib.new(like.algorithm)
        with self.ask(address) as answer:
            for chunk in answer.chunks:
                digest.update(chunk)
        return like._replace(hex=digest.hexdigest())

    @contextmanager
    def _request(self, method: str, url: str, asked: OperatorsRequest) -> Iterator[None]:
        parts = urlsplit(url)
        environ = create_environ(method=method) | {
            "PATH_INFO": unquote_to_bytes(parts.path).decode("latin-1"),
            "QUERY_STRING": parts.query,
            "REQUEST_URI": parts.path,
            "wsgi.file_wrapper": _in_large_pieces,
            OPERATOR: asked,
        }
        with self._app.request_context(environ):
            try:
                yield
            except HTTPException as error:
                raise NotServedError(f"this site answers {error.code} {error.name}") from None


def _in_large_pieces(file: IO[bytes], _size: int = 0) -> FileWrapper:
    return FileWrapper(file, _PIECE_BYTES)


def _local_url(address: WebAddress) -> str:
    return f"/{address.host}{address.path}?{address.query}"


@contextmanager
def open_local_site(store: Store) -> Iterator[LocalSite]:
    with open_site(store, Shared("", RateLimit(None)), nullcontext, lambda: None) as site:
        yield LocalSite(create_app(site))
