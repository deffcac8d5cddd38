"""Streams one file from the web into a draft, going on from where an earlier attempt stopped."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import httpx

from forge.base.errors import Cause, SyncError
from forge.config.network import Network
from forge.files.draft import Draft
from forge.git.transport import Login
from forge.records.files import Digest
from forge.upstreams.errors import RefusedError
from forge.upstreams.http.client import explain
from forge.upstreams.http.guard import MAY_CONNECT, ForbiddenPeerError
from forge.upstreams.rate_headers import retry_after
from forge.upstreams.strangers import (
    ForbiddenAddressError,
    WebAddress,
    may_connect,
    parse_web_address,
)

MAX_REDIRECTS = 10
MAX_ATTEMPTS = 20

_STEP_BYTES = 2**22
_CONTENT_RANGE = re.compile(r"bytes ([0-9]{1,18})-[0-9]+/([0-9]{1,18}|\*)")


class WrongBytesError(SyncError):
    """The upstream sent a whole file, but not the one that was expected."""

    def __init__(self, message: str) -> None:
        super().__init__(Cause.OTHER, message)


class TooLargeDownloadError(SyncError):
    def __init__(self, message: str) -> None:
        super().__init__(Cause.OTHER, message)


class NotGivenError(RefusedError):
    """The host answered with a status in place of the file."""

    def __init__(self, address: WebAddress, response: httpx.Response) -> None:
        super().__init__(response.status_code, f"{address} answered {response.status_code}")
        self.retry_after = retry_after(response.headers)


@dataclass(frozen=True)
class Reach:
    """Where a download may go, and how much it may take."""

    own_hosts: Collection[str]  # these may have any IP address
    allowed_networks: Collection[Network]
    # By origin, the values of `Authorization`. A later one is tried after a 401.
    logins: Mapping[str, list[str]] = field(repr=False)
    max_bytes: int
    seconds: int


@dataclass(frozen=True)
class Download:
    http: httpx.Client
    reach: Reach
    address: WebAddress
    headers: Mapping[str, str]
    size: int | None
    digest: Digest | None
    draft: Draft
    # Called before each few megabytes, with their number and the file's size if that is known.
    before_writing: Callable[[int, int | None], None]
    # Secrets for the origin of `address` alone, named in lower case. They replace the login.
    origin_headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def run(self) -> None:
        """Returns once the draft is whole and right. Bytes that are wrong are thrown away."""
        deadline, furthest = time.monotonic() + self.reach.seconds, self.draft.size
        self._refuse_if_too_large(self.size)
        for attempts_left in reversed(range(MAX_ATTEMPTS)):
            try:
                was_resumed = self._attempt(deadline)
            except httpx.HTTPError as error:
                if self.draft.size <= furthest or not attempts_left or time.monotonic() > deadline:
                    raise explain(error, self.address.host) from None
                furthest = self.draft.size
                continue
            if not (problem := self._mismatch()):
                return
            self.draft.empty()
            # After a resume, the earlier part may have been at fault, so start once more.
            if not (was_resumed and attempts_left):
                raise WrongBytesError(f"{self.address} gave {problem}")

    def _mismatch(self) -> str | None:
        if self.size not in (None, self.draft.size):
            return f"{self.draft.size:,} bytes where {self.size:,} were expected"
        if self.digest and (found := self.draft.digest_like(self.digest)) != self.digest:
            return f"other bytes, with {found}"
        return None

    def _attempt(self, deadline: float) -> bool:
        """Returns whether it added to what an earlier attempt had left."""
        resuming = self._resuming_headers()
        with self._response(resuming) as response:
            if response.status_code == 200:
                self.draft.empty()
                self.draft.note_path.write_text(_validator(response))
                length = response.headers.get("Content-Length", "")
                self._receive(response, int(length) if length.isdecimal() else None, deadline)
                return False
            if not (resuming and response.status_code in (206, 416)):
                raise NotGivenError(self.address, response)
            part = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            is_same_file = resuming.get("If-Range") in (None, _validator(response))
            if part and int(part[1]) == self.draft.size and is_same_file and part[2] != "*":
                self._receive(response, int(part[2]), deadline)
                return True
        self.draft.empty()
        return self._attempt(deadline)

    def _resuming_headers(self) -> dict[str, str]:
        """Two parts are joined only if the host or the digest can vouch that they are one file."""
        validator = ""
        with suppress(FileNotFoundError):
            validator = self.draft.note_path.read_text()
        if not (self.draft.size and (validator or self.digest)):
            return {}
        headers = {"Range": f"bytes={self.draft.size}-"}
        if validator:
            headers["If-Range"] = validator
        return headers

    def _receive(self, response: httpx.Response, total: int | None, deadline: float) -> None:
        self._refuse_if_too_large(total)
        if total is not None and total < (self.size or 0):  # now, before anyone is sent a part
            self.draft.empty()
            raise WrongBytesError(
                f"{self.address} gave {total:,} bytes where {self.size:,} were expected"
            )
        room_until = 0
        for chunk in response.iter_raw():
            end = self.draft.size + len(chunk)
            self._refuse_if_too_large(end)
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout(f"the download took over {self.reach.seconds} seconds")
            if end > room_until:
                self.before_writing(_STEP_BYTES, total or self.size)
                room_until = end + _STEP_BYTES
            self.draft.write((chunk,))
        if total is not None and self.draft.size < total:
            raise httpx.RemoteProtocolError("it sent only a part of the file")

    def _refuse_if_too_large(self, size: int | None) -> None:
        if size and size > self.reach.max_bytes:
            self.draft.empty()
            limit = f"{self.reach.max_bytes:,} bytes, the setting download_max_size"
            raise TooLargeDownloadError(f"{self.address} is larger than {limit}")
        if size and self.size is not None and size > self.size:
            self.draft.empty()
            raise WrongBytesError(f"{self.address} gave more than the {self.size:,} bytes expected")

    @contextmanager
    def _response(self, resuming: Mapping[str, str]) -> Iterator[httpx.Response]:
        """The answer at the end of the redirects."""
        address = self.address
        for _ in range(MAX_REDIRECTS + 1):
            with closing(self._ask(address, resuming)) as response:
                if not response.has_redirect_location:
                    yield response
                    return
                location = response.headers["Location"]
                address = redirected(address, location, may_downgrade=bool(self.digest))
        raise SyncError(Cause.OTHER, f"{self.address} redirects more than {MAX_REDIRECTS} times")

    def _ask(self, address: WebAddress, resuming: Mapping[str, str]) -> httpx.Response:
        own = self.origin_headers if address.origin == self.address.origin else {}
        # A file that is compressed on the way would be kept with other bytes than its own.
        headers = {**self.headers, **own, **resuming, "Accept-Encoding": "identity"}
        values = () if "authorization" in own else self.reach.logins.get(address.origin, ())
        logins = [{"Authorization": each} for each in values]
        ask = partial(send, self.http, self.reach, address)
        for login in logins[:-1]:
            if (response := ask(headers | login)).status_code != 401:
                return response
            response.close()
        return ask(headers | (logins[-1] if logins else {}))


def basic_login(login: Login) -> str:
    """The value of `Authorization` that git would send."""
    return f"Basic {login.in_base64}"


def send(
    http: httpx.Client,
    reach: Reach,
    address: WebAddress,
    headers: Mapping[str, str],
    content: bytes | None = None,
) -> httpx.Response:
    """A GET, or a POST of `content`, that connects only to where `reach` allows."""
    method = "GET" if content is None else "POST"
    request = http.build_request(method, address.url, headers=headers, content=content)
    if "cookie" not in headers:
        request.headers.pop("Cookie", None)  # the client may be shared between mirrors
    if address.host not in reach.own_hosts:
        request.extensions[MAY_CONNECT] = partial(may_connect, allowed=reach.allowed_networks)
    try:
        return http.send(request, stream=True)
    except ForbiddenPeerError as error:
        raise ForbiddenAddressError(
            f"{address} is refused, as {error} is not a public address; "
            "if it is to be trusted, add it to the setting allowed_networks"
        ) from None


def redirected(address: WebAddress, location: str, *, may_downgrade: bool) -> WebAddress:
    try:
        target = parse_web_address(location, address)
    except ForbiddenAddressError as error:
        raise ForbiddenAddressError(f"a redirect from {address} is refused: {error}") from None
    if (address.scheme, target.scheme) == ("https", "http") and not may_downgrade:
        raise ForbiddenAddressError(
            f"{address} redirects to plain HTTP, and no digest is known to check the file by"
        )
    return target


def _validator(response: httpx.Response) -> str:
    """What `If-Range` can name the file by. A weak ETag does not promise the same bytes."""
    etag = response.headers.get("ETag", "")
    found = etag if etag.startswith('"') else response.headers.get("Last-Modified", "")
    return found if found.isascii() and found.isprintable() else ""
