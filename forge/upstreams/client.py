"""HTTP for both APIs: redirects, paging, conditional requests and rate limits."""

import json
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx
import msgspec

from forge.base.errors import Cause, SyncError
from forge.upstreams.api import Api
from forge.upstreams.http.client import explain, open_http
from forge.upstreams.values import Value

PAGE_SIZE = 100
MAX_RESPONSE_BYTES = 64 * 2**20
MAX_PAGES = 200  # of one pull request's comments, or events
_MAX_REDIRECTS = 5
RESPONSE_SECONDS = 300
_LONGEST_PAUSE = 86400


class RateLimitedError(Exception):
    def __init__(self, seconds: int | None) -> None:
        self.seconds = seconds and min(seconds, _LONGEST_PAUSE)  # None if the host does not say


class RefusedError(SyncError):
    """The API answered, but not with what was asked for."""

    def __init__(self, status: int, message: str) -> None:
        denied = Cause.DENIED if status in (401, 403) else Cause.OTHER
        super().__init__(Cause.MISSING if status in (404, 410, 451) else denied, message)
        self.status = status


class Answer(NamedTuple):
    body: str
    etag: str
    next_page: str | None  # a path on the API's own host
    total: str

    @property
    def data(self) -> Value:
        try:
            return Value(json.loads(self.body))
        except (ValueError, RecursionError):
            raise RefusedError(200, "the API's answer is not JSON; check --api-url") from None

    @property
    def items(self) -> list[Value]:
        if not isinstance((data := self.data).raw, list):
            raise RefusedError(200, "the API's answer is not a list; check --api-url")
        return data.each


class Client:
    """Talks to one origin only, whatever a redirect or a Link header says."""

    def __init__(self, api: Api, project_path: str | None, upstream: str) -> None:
        self.api = api
        self._origin = httpx.URL(api.root)
        # Where the project was last found. It moves when the repository is renamed.
        self.project_path = project_path or f"{self._origin.path.rstrip('/')}/{api.project}"
        self._exhausted_until: dict[str, float] = {}
        self._http = open_http(upstream)
        self.headers = self._http.headers
        self.headers["Accept"] = "application/json"
        if api.token:
            self.headers["Authorization"] = f"Bearer {api.token}"

    def close(self) -> None:
        self._http.close()

    def get(self, path: str) -> Answer:
        answer = self.get_if_changed(path, "")
        if answer is None:
            raise RefusedError(304, "the API answered 304 to a request with no condition")
        return answer

    def get_if_changed(self, path: str, etag: str) -> Answer | None:
        """`path` is below the project's, unless it starts with a slash."""
        url = self._on_origin(path if path.startswith("/") else f"{self.project_path}/{path}")
        for _ in range(_MAX_REDIRECTS):
            response, body = self._send("GET", url, {"If-None-Match": etag} if etag else {})
            if response.status_code == 304:
                return None
            if response.next_request is None:
                return self._answer(response, body)
            url = self._follow(url, response.next_request.url, path)
        raise RefusedError(302, "the API redirects in a loop")

    def post(self, path: str, payload: object) -> Answer:
        return self._answer(*self._send("POST", self._on_origin(path), {}, payload))

    def _on_origin(self, path: str) -> httpx.URL:
        return self._origin.copy_with(raw_path=path.encode())

    def _follow(self, old: httpx.URL, new: httpx.URL, path: str) -> httpx.URL:
        if (new.scheme, new.netloc) != (old.scheme, old.netloc):
            elsewhere = f"{new.scheme}://{new.netloc.decode()}"
            raise SyncError(
                Cause.UNTRUSTED,
                f"the API redirects to another host, {elsewhere}; if that is right, set --api-url",
            )
        moved, tail = new.raw_path.decode().partition("?")[0], f"/{path.partition('?')[0]}"
        if moved.endswith(tail):
            self.project_path = moved.removesuffix(tail)
        return self._on_origin(
            new.raw_path.decode() if new.query else f"{moved}?{old.query.decode()}"
        )

    def _send(
        self, method: str, url: httpx.URL, headers: dict[str, str], payload: object = None
    ) -> tuple[httpx.Response, str]:
        # REST and GraphQL have a limit each.
        if (wait := self._exhausted_until.get(method, 0) - time.monotonic()) > 0:
            raise RateLimitedError(int(wait) + 1)
        deadline, body = time.monotonic() + RESPONSE_SECONDS, bytearray()
        try:
            with self._http.stream(method, url, headers=headers, json=payload) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise RefusedError(200, "an answer of the API is over 64 MiB")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the answer is too slow")
        except httpx.HTTPError as error:
            raise explain(error, "the API") from None
        if seconds := _seconds_to_reset(response.headers):
            self._exhausted_until[method] = time.monotonic() + seconds
        return response, body.decode("utf-8", "replace")

    def _redact(self, text: str) -> str:
        return text.replace(self.api.token, "***") if self.api.token else text

    def _answer(self, response: httpx.Response, body: str) -> Answer:
        status, headers = response.status_code, response.headers
        wait = Value(headers.get("Retry-After")).number or _seconds_to_reset(headers)
        if status == 429 or (status == 403 and (wait or "rate limit" in body.lower())):
            raise RateLimitedError(wait or None)
        if status != 200:
            said = " ".join(self._redact(body).split())[:200]
            where = response.url.copy_with(query=None)
            raise RefusedError(status, f"the API answered {status} for {where} ({said})")
        next_page = None
        if link := response.links.get("next", {}).get("url"):
            # A host behind a proxy often misnames itself, so only the path is taken.
            try:
                next_page = response.url.join(link).raw_path.decode()
            except (httpx.InvalidURL, ValueError):
                raise RefusedError(200, "the API's Link header is not an address") from None
        etag = headers.get("ETag", "")
        return Answer(body, etag if etag.isascii() else "", next_page, headers.get("X-Total", ""))


def _seconds_to_reset(headers: httpx.Headers) -> int:
    """0 while requests remain. Counted on the host's clock, which may differ from ours."""
    for prefix in ("X-RateLimit-", "RateLimit-"):
        reset = Value(headers.get(f"{prefix}Reset")).number
        if reset and headers.get(f"{prefix}Remaining") == "0":
            try:
                now = parsedate_to_datetime(headers.get("Date", "")).timestamp()
            except ValueError:
                now = time.time()
            return max(1, reset - int(now))
    return 0


@dataclass
class Revalidator:
    """Reads one pull request, asking only whether each earlier answer still holds."""

    client: Client
    _earlier: dict[str, Answer]
    _current: dict[str, Answer] = field(default_factory=dict)

    @classmethod
    def resume(cls, client: Client, saved: bytes | None) -> "Revalidator":
        packed = zlib.decompress(saved) if saved else b"{}"
        return cls(client, msgspec.json.decode(packed, type=dict[str, Answer]))

    def save(self) -> bytes:
        return zlib.compress(msgspec.json.encode(self._current))

    def get(self, path: str) -> Answer:
        earlier = self._earlier.get(path)
        # A full last page keeps its ETag when another comes after it.
        if earlier and (earlier.next_page or len(earlier.data.each) < PAGE_SIZE):
            answer = self.client.get_if_changed(path, earlier.etag) or earlier
        else:
            answer = self.client.get(path)
        self._current[path] = answer
        return answer

    def pages(self, path: str) -> Iterator[Answer]:
        page: str | None = f"{path}{'&' if '?' in path else '?'}per_page={PAGE_SIZE}"
        for _ in range(MAX_PAGES):
            if page is None:
                return
            yield (answer := self.get(page))
            page = answer.next_page
        raise RefusedError(200, f"{path} has over {MAX_PAGES} pages")

    def all_or_none(self, path: str) -> list[Value] | None:
        """None where an older host lacks the list, or a narrow token may not see it."""
        try:
            return self.all(path)
        except RefusedError as error:
            if error.status not in (403, 404, 410):
                raise
            return None

    def all(self, path: str) -> list[Value]:
        """Pages that shift may repeat an item."""
        items = (item for page in self.pages(path) for item in page.items)
        return list({repr(item.raw): item for item in items}.values())
