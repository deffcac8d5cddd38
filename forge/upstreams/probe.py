"""Asks, in one request with no login, whether a host has a git repository at an address."""

from collections.abc import Callable
from contextlib import closing

import httpx

from forge.base.errors import Cause, SyncError
from forge.records.addresses import Address, split_address
from forge.upstreams.download import MAX_REDIRECTS, redirected
from forge.upstreams.errors import RefusedError
from forge.upstreams.http.client import explain, open_http
from forge.upstreams.strangers import ForbiddenAddressError, WebAddress, parse_web_address

SECONDS_TO_ANSWER = 20

_REFS = "/info/refs"
_SERVICE = "service=git-upload-pack"
# Version 2 answers without a list of the refs. Some hosts speak git only to an agent named so.
_HEADERS = {"Git-Protocol": "version=2", "User-Agent": "git/2 (forge)"}
_ADVERTISEMENT = "application/x-git-upload-pack-advertisement"


def find_repository(url: str, may_lead_to: Callable[[Address], bool]) -> Address:
    """The repository's address after any redirects, which git would follow to any host at all."""
    address = first = parse_web_address(f"{url}{_REFS}?{_SERVICE}")
    with open_http(url) as http:
        for _ in range(MAX_REDIRECTS + 1):
            if not (location := _ask(http, address)):
                return _repository_at(address)
            address = redirected(address, location, may_downgrade=False)
            if not address.path.endswith(_REFS):  # such as a page for signing in
                raise SyncError(Cause.MISSING, f"{url} leads to no git repository")
            if address.origin != first.origin and not may_lead_to(_repository_at(address)):
                raise ForbiddenAddressError(f"{url} redirects to another host, {address.host}")
    raise SyncError(Cause.OTHER, f"{url} redirects more than {MAX_REDIRECTS} times")


def _repository_at(address: WebAddress) -> Address:
    return split_address(address.origin + address.path.removesuffix(_REFS))


def _ask(http: httpx.Client, address: WebAddress) -> str | None:
    """Returns where it redirects to, if it does."""
    request = http.build_request("GET", address.url, headers=_HEADERS, timeout=SECONDS_TO_ANSWER)
    try:
        with closing(http.send(request, stream=True)) as response:
            status, headers = response.status_code, response.headers
    except httpx.HTTPError as error:
        raise explain(error, address.host) from None
    if response.has_redirect_location:
        return headers["Location"]
    if status == 429 or status >= 500:
        raise SyncError(Cause.UNREACHABLE, f"{address.host} answered {status}")
    if status != 200:
        raise RefusedError(status, f"{address} answered {status}")
    # Over git's old protocol, a repository can send its client on to any other address.
    if not headers.get("Content-Type", "").startswith(_ADVERTISEMENT):
        raise SyncError(Cause.MISSING, f"{address} does not speak git's smart protocol")
    return None
