"""Asks a Git LFS server's batch API where objects are, and downloads them from there."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from time import monotonic, sleep
from typing import NamedTuple

import httpx
import msgspec

from forge.base.errors import Cause, SyncError
from forge.files.draft import Draft
from forge.git.transport import Login
from forge.records.addresses import split_address
from forge.records.files import Digest
from forge.records.lfs import Pointer
from forge.upstreams.download import MAX_REDIRECTS, Download, Reach, basic_login, redirected, send
from forge.upstreams.errors import RefusedError
from forge.upstreams.http.client import explain
from forge.upstreams.lfs.actions import Action, read_action
from forge.upstreams.lfs.errors import (
    PASSING_STATUSES,
    SPENT_STATUSES,
    PausedError,
    QuotaError,
    refusal,
    without_secrets,
)
from forge.upstreams.lfs.servers import REMEDY, Server
from forge.upstreams.lfs.ssh import authenticate
from forge.upstreams.rate_headers import retry_after
from forge.upstreams.strangers import WebAddress
from forge.upstreams.values import Value

BATCH_SIZE = 100
MAX_ANSWER_BYTES = 4 * 2**20
MAX_ANSWER_SECONDS = 120
MAX_PAUSE_SECONDS = 30
TRIES = 3

_NO_SERVER_STATUSES = (404, 405, 410)
_MEDIA_TYPE = "application/vnd.git-lfs+json"
_HEADERS = {"accept": _MEDIA_TYPE, "content-type": _MEDIA_TYPE, "accept-encoding": "identity"}

Offers = dict[Pointer, Action | SyncError]


class _Answer(NamedTuple):
    status: int
    body: Value
    retry_after: int


def pause(asked_seconds: int, failures: int) -> None:
    """Waits before another try: as long as the server asks, or longer after each failure."""
    if asked_seconds > MAX_PAUSE_SECONDS:
        raise PausedError(asked_seconds)
    sleep(asked_seconds or failures / 2)


class Client:
    """One thread asks for batches. Any number may download meanwhile."""

    def __init__(
        self,
        http: httpx.Client,
        server: Server,
        login: Login,
        reach: Reach,
        moved_server: Callable[[], Server | None],
    ) -> None:
        """`moved_server` is asked once, if there turns out to be no server at the address."""
        self._moved_server: Callable[[], Server | None] | None = moved_server
        self._http = http
        self._server = server
        self._login = login
        self._reach = replace(reach, logins={}) if server.is_anonymous else reach
        self._access: Action | None = None  # what the SSH host has granted
        self._batch_size = BATCH_SIZE

    def offers(self, pointers: Sequence[Pointer]) -> Offers:
        """For each, how to download it or why it cannot be. Raises if the server refuses all."""
        offers: Offers = {}
        while left := [each for each in pointers if each not in offers]:
            batch = left[: self._batch_size]
            answer = self._ask_patiently(batch)
            if answer.status == 413 and len(batch) > 1:
                self._batch_size = len(batch) // 2
            elif not (answer.status in _NO_SERVER_STATUSES and self._follow_move()):
                offers |= self._read(batch, answer)
        return offers

    def _follow_move(self) -> bool:
        """Returns whether the server has turned out to be elsewhere."""
        if not self._moved_server:
            return False
        ask, self._moved_server = self._moved_server, None
        if moved := ask():
            self._server, self._access = moved, None
        return bool(moved)

    def download(
        self,
        pointer: Pointer,
        action: Action,
        draft: Draft,
        before_writing: Callable[[int, int | None], None],
    ) -> None:
        try:
            Download(
                http=self._http,
                reach=self._reach,
                address=action.address,
                headers={},
                size=pointer.size,
                digest=Digest("sha256", pointer.oid),
                draft=draft,
                before_writing=before_writing,
                origin_headers=action.headers,
            ).run()
        except SyncError as error:
            error.args = (without_secrets(str(error), ()),)
            status = error.status if isinstance(error, RefusedError) else None
            if status in SPENT_STATUSES:
                raise QuotaError(str(error)) from None
            if status in PASSING_STATUSES:
                error.cause = Cause.UNREACHABLE
            raise

    def _ask_patiently(self, batch: Sequence[Pointer]) -> _Answer:
        objects = [each._asdict() for each in batch]
        request = {"operation": "download", "transfers": ["basic"], "objects": objects}
        content = msgspec.json.encode(request)
        for failures in range(1, TRIES + 1):
            had_access = self._access is not None
            answer = self._post(content)
            if answer.status == 401 and had_access:
                self._access = None  # it may have expired without saying when
            elif answer.status not in PASSING_STATUSES and not answer.retry_after:
                break
            elif failures < TRIES:
                pause(answer.retry_after, failures)
            elif answer.retry_after:
                raise PausedError(answer.retry_after)
        return answer

    def _granted(self) -> Action:
        server = self._server
        if not server.ssh:
            return Action(server.address)
        if self._access is None or self._access.is_expired:
            self._access = authenticate(server.ssh, self._login, server.address)
            # Only the host can tell on which of its ports it serves the web.
            named = split_address(self._access.address.origin)
            if named.hostname == server.ssh.hostname:
                self._reach = replace(self._reach, own_hosts={*self._reach.own_hosts, named.host})
        return self._access

    def _post(self, content: bytes) -> _Answer:
        access = self._granted()
        address = replace(access.address, path=f"{access.address.path.rstrip('/')}/objects/batch")
        try:
            for _ in range(MAX_REDIRECTS + 1):
                headers = self._headers_for(address, access)
                with closing(send(self._http, self._reach, address, headers, content)) as response:
                    if not response.has_redirect_location:
                        return _receive(response)
                    address = redirected(address, response.headers["Location"], may_downgrade=False)
        except httpx.HTTPError as error:
            raise explain(error, self._subject) from None
        except SyncError as error:
            error.args = (without_secrets(str(error), ()),)
            raise
        raise SyncError(Cause.OTHER, f"{self._subject} redirects more than {MAX_REDIRECTS} times")

    def _headers_for(self, address: WebAddress, access: Action) -> Mapping[str, str]:
        logins = self._reach.logins.get(address.origin)
        login = {"authorization": logins[-1]} if logins else {}
        granted = access.headers if address.origin == access.address.origin else {}
        return {**login, **granted, **_HEADERS}

    def _read(self, batch: Sequence[Pointer], answer: _Answer) -> Offers:
        if answer.status != 200:
            error = refusal(answer.status, self._said(answer.body), self._subject)
            if self._server.is_anonymous and error.cause in (Cause.DENIED, Cause.MISSING):
                error.args = (f"{error}; a server that .lfsconfig names gets no login; {REMEDY}",)
            raise error
        if not isinstance(answer.body["objects"].raw, list):
            raise SyncError(Cause.OTHER, f"{self._subject} did not answer as the batch API does")
        if answer.body["transfer"].line not in ("", "basic"):
            raise SyncError(Cause.OTHER, f"{self._subject} does not offer the basic transfer")
        items = answer.body["objects"].each
        # Two pointers may give one id different sizes, and a server may correct a size.
        by_id = {each["oid"].line: each for each in items}
        exact = {(each["oid"].line, each["size"].number): each for each in items}
        return {each: self._offer(exact.get(each) or by_id.get(each.oid)) for each in batch}

    def _offer(self, item: Value | None) -> Action | SyncError:
        if item is None:
            return SyncError(Cause.OTHER, f"{self._subject} left the object out of its answer")
        if error := item["error"]:
            return refusal(error["code"].number, self._said(error), self._subject)
        try:
            return read_action(item["actions"]["download"])
        except SyncError as unusable:
            return unusable

    @property
    def _subject(self) -> str:
        address = self._access.address.origin if self._access else self._server.address
        return f"the Git LFS server {address}"

    def _said(self, body: Value) -> str:
        """The server's message, without any secret of ours that it may have repeated."""
        login = self._login
        secrets = [login.password or login.username, basic_login(login)]
        secrets += self._access.headers.values() if self._access else ()
        return Value(without_secrets(body["message"].text, secrets)).line


def _receive(response: httpx.Response) -> _Answer:
    content, deadline = bytearray(), monotonic() + MAX_ANSWER_SECONDS
    for chunk in response.iter_raw():
        content += chunk
        if len(content) > MAX_ANSWER_BYTES:
            raise SyncError(Cause.OTHER, "the Git LFS server's answer is over 4 MiB")
        if monotonic() > deadline:
            raise httpx.ReadTimeout(f"its answer took over {MAX_ANSWER_SECONDS} seconds")
    try:
        body = Value(msgspec.json.decode(content))
    except (ValueError, RecursionError, msgspec.DecodeError):  # such as a proxy's page
        body = Value(None)
    seconds = retry_after(response.headers) if response.is_error else 0
    return _Answer(response.status_code, body, seconds)
