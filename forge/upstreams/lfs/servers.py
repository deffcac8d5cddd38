"""Decides which Git LFS server to ask, and whether it may see the mirror's login. No connection."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import quote

from forge.base.errors import ForgeError
from forge.base.text import to_bytes
from forge.records.addresses import Address, AddressKind, split_address
from forge.upstreams.address import parse_upstream
from forge.upstreams.strangers import ForbiddenAddressError, WebAddress, parse_web_address

REMEDY = "if the objects are to come from there, give that address with --lfs-url"

_SUFFIX = "/info/lfs"


@dataclass(frozen=True)
class Server:
    address: WebAddress  # `/objects/batch` is below it
    ssh: Address | None = None  # an SSH host to ask first, which may name another address
    # `.lfsconfig` named it, and it is not the repository's own. Otherwise whoever can commit
    # could have the login fetch another repository's objects for this mirror's visitors.
    is_anonymous: bool = False


def default_server(repository: Address) -> Server:
    """The server that git-lfs would guess for a clone of that address. Not for a folder."""
    # A path for SSH may start with `..`, and the host's answer then replaces this guess.
    parts = (part for part in repository.path.split("/") if part not in (".", ".."))
    path = quote(to_bytes("/".join(parts)), safe="/+~@")
    if repository.is_web:  # as it is spelled, since an escaped slash may matter
        path = "/".join(repository.url.split("/")[3:]).strip("/").removesuffix(".git")
    address = parse_web_address(f"{repository.web_origin}/{path.rstrip('/')}.git{_SUFFIX}")
    return Server(address, repository if repository.kind is AddressKind.SSH else None)


def clean_lfs_url(typed: object) -> str:
    """Raises ValueError with the reason, as the parsers of `config.values` do."""
    text = str(typed).strip().strip("<>").rstrip("/")
    try:
        if _is_ssh(split_address(text)):
            return parse_upstream(text).url
        address = parse_web_address(text) if text else None
    except ForgeError as error:
        raise ValueError(str(error)) from None
    if address and address.query:  # not echoed: it may hold a secret
        raise ValueError("give the address alone, with no query")
    return address.url.removesuffix("/objects/batch") if address else ""


def _is_ssh(address: Address) -> bool:
    """`split_address` also takes a URL of an unknown scheme for `HOST:PATH`."""
    has_other_scheme = re.match(r"(?i)(?!ssh:)[\w+.-]+://", address.url)
    return address.kind is AddressKind.SSH and not has_other_scheme


def chosen_server(url: str) -> Server:
    """The server that the operator gave with `--lfs-url`."""
    address = split_address(url)
    return Server(parse_web_address(url)) if address.is_web else default_server(address)


def committed_server(text: str, upstream: Address, other_keys: Collection[str] = ()) -> Server:
    """The server that `.lfsconfig` names. `other_keys` are the repository's other places."""
    try:
        named, address = _parse_committed(text)
    except ForbiddenAddressError as error:
        raise ForbiddenAddressError(
            f"the server in .lfsconfig is refused: {error}; {REMEDY}"
        ) from None
    repository = split_address(named.url.rstrip("/").removesuffix(_SUFFIX))
    if named.is_web and upstream.is_web:
        is_own_host = named.host == upstream.host
    else:  # the ports of SSH and of the web say nothing of each other
        is_own_host = named.hostname == upstream.hostname
    if is_own_host and repository.key in (upstream.key, *other_keys):
        return default_server(upstream)
    if address.host != default_server(upstream).address.host:
        raise ForbiddenAddressError(
            f".lfsconfig names the server {address}, which is not on the upstream's host; {REMEDY}"
        )
    return Server(address, is_anonymous=True)


def _parse_committed(text: str) -> tuple[Address, WebAddress]:
    # A user's name only tells git-lfs which login to ask for. A password is refused.
    named = split_address(re.sub(r"(?i)^(https?://)[^/:@]*@", r"\1", text.strip()))
    if _is_ssh(named):
        return named, default_server(named).address
    return named, replace(parse_web_address(named.url), query="")
