"""Requests to either host's API: redirects, conditional requests and rate limits."""

import json
import time
from typing import NamedTuple

import httpx

from forge.base.errors import Cause, SyncError
from forge.upstreams.api import Api
from forge.upstreams.budget import GRAPHQL, REST, Budget
from forge.upstreams.errors import RefusedError, TooHeavyError
from forge.upstreams.http.client import explain, open_http
from forge.upstreams.rate_headers import rate_in, retry_after
from forge.upstreams.values import Value

MAX_RESPONSE_BYTES = 64 * 2**20
RESPONSE_SECONDS = 300
_MAX_REDIRECTS = 5
# How hosts and their gateways say that a request ran out of time. GitLab answers 500 when its
# database does, and 524 is Cloudflare's.
_OUT_OF_TIME = (408, 500, 502, 504, 524)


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

    def __init__(self, api: Api, budget: Budget, upstream: str, project_path: str | None) -> None:
        self.api = api
        self.budget = budget
        self._origin = httpx.URL(api.root)
        # Where the project was last found. It moves when the repository is renamed.
        self.project_path = project_path or f"{self._origin.path.rstrip('/')}/{api.project}"
        self._http = open_http(upstream)
        self.headers = self._http.headers
        self.headers["Accept"] = "application/json"
        if api.token:
            self.headers["Authorization"] = f"Bearer {api.token}"

    def close(self) -> None:
        self._http.close()

    def give_up_after(self, silence_seconds: float) -> None:
        self._http.timeout = httpx.Timeout(silence_seconds)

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
        if new.query:
            return self._on_origin(new.raw_path.decode())
        return self._on_origin(f"{moved}?{old.query.decode()}")  # the redirect dropped our query

    def _send(
        self, method: str, url: httpx.URL, headers: dict[str, str], payload: object = None
    ) -> tuple[httpx.Response, str]:
        with self.budget.one_request():
            response, body = self._exchange(method, url, headers, payload)
            if rate := rate_in(response.headers):
                self.budget.note(GRAPHQL if url.path.endswith("/graphql") else REST, rate)
            wait, is_spent = retry_after(response.headers), rate and not rate.remaining
            # GitHub answers 403 both for its rate limits and for a token that lacks a right.
            if response.status_code == 429 or (
                response.status_code == 403 and (wait or is_spent or "rate limit" in body.lower())
            ):
                raise self.budget.pause(wait)
        return response, body

    def _exchange(
        self, method: str, url: httpx.URL, headers: dict[str, str], payload: object
    ) -> tuple[httpx.Response, str]:
        deadline, body = time.monotonic() + RESPONSE_SECONDS, bytearray()
        try:
            with self._http.stream(method, url, headers=headers, json=payload) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise TooHeavyError("an answer of the API is over 64 MiB")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the answer is too slow")
        except httpx.HTTPError as error:
            failure = explain(error, "the API")
            # The host was reached, and then fell silent or hung up.
            if isinstance(error, httpx.ReadTimeout | httpx.RemoteProtocolError):
                raise TooHeavyError(str(failure), failure.cause) from None
            raise failure from None
        return response, body.decode("utf-8", "replace")

    def _redact(self, text: str) -> str:
        return text.replace(self.api.token, "***") if self.api.token else text

    def _answer(self, response: httpx.Response, body: str) -> Answer:
        status, headers = response.status_code, response.headers
        if status != 200:
            said = " ".join(self._redact(body).split())[:200]
            where = response.url.copy_with(query=None)
            message = f"the API answered {status} for {where} ({said})"
            if status in _OUT_OF_TIME:
                raise TooHeavyError(message)
            raise RefusedError(status, message)
        next_page = None
        if link := response.links.get("next", {}).get("url"):
            # A host behind a proxy often gives a wrong name for itself, so take only the path.
            try:
                next_page = response.url.join(link).raw_path.decode()
            except (httpx.InvalidURL, ValueError):
                raise RefusedError(200, "the API's Link header is not an address") from None
        etag = headers.get("ETag", "")
        return Answer(body, etag if etag.isascii() else "", next_page, headers.get("X-Total", ""))
