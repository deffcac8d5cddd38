"""The addresses in `.gitmodules`, which a stranger chose: parsing and judging."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from forge.config.prefixes import Prefixes
from forge.records.addresses import Address, AddressKind, split_address
from forge.records.hosts import Host
from forge.records.submodules import GapReason, Submodule
from forge.upstreams.address import MAX_ADDRESS_CHARS
from forge.upstreams.strangers import ForbiddenAddressError

_HOST = r"(?P<host>(?a:\w[\w.-]{0,252})|\[[0-9a-fA-F:]{2,45}\])"
_URL = re.compile(
    rf"(?P<scheme>https?|ssh|git)://(?:(?P<user>[^/@?#\\\s]*)@)?{_HOST}"
    r"(?::(?P<port>[1-9][0-9]{0,4}))?(?P<path>/.*)"
)
_SCP_STYLE = re.compile(rf"(?:(?P<user>\w[\w.+-]*)@)?{_HOST}:(?!//)(?P<path>.*)")
# No quote, no % and no colon, so a path means the same in a URL, after HOST: and in a shell.
_SEGMENT = re.compile(r"[\w.~+][\w.~+=, -]*")


@dataclass(frozen=True)
class GitAddress:
    """A repository on a host. Whatever login the text held is not in it."""

    kind: AddressKind
    hostname: str
    port: str  # empty if none was given
    path: str  # unescaped; only an scp-style one may lack the first slash
    is_as_git: bool  # for the account `git`, which hosts give to everyone

    @property
    def url(self) -> str:
        host = f"git@{self.hostname}" if self.is_as_git else self.hostname
        if not self.path.startswith("/"):
            return f"{host}:{self.path}"
        port = f":{self.port}" if self.port else ""
        return f"{self.kind}://{host}{port}{_escaped(self.path)}"


def _escaped(path: str) -> str:
    return quote(path, safe="/+=,")


def parse_git_address(text: str, base: Address) -> GitAddress:
    """An https, http, ssh, git or scp-style address, or one that is relative to `base`."""
    if len(text) > MAX_ADDRESS_CHARS:
        raise ForbiddenAddressError(f"the address is over {MAX_ADDRESS_CHARS:,} characters")
    if (submodule := Submodule("", "", text)).is_relative:
        resolved = submodule.address(base)
        if not resolved or AddressKind.FOLDER in (base.kind, resolved.kind):
            raise ForbiddenAddressError("the relative address leads to no repository on a host")
        text = resolved.url
    if match := _URL.fullmatch(text):
        kind, port, path = AddressKind(match["scheme"]), match["port"], unquote(match["path"])
    elif (match := _SCP_STYLE.fullmatch(text)) and match["host"].lower() != "file":
        kind, port, path = AddressKind.SSH, "", match["path"]
    else:  # not echoed: it may hold a password, or a path on this machine
        raise ForbiddenAddressError("the address is neither a URL of git's, nor HOST:PATH")
    path = path.rstrip("/")
    segments = path.removeprefix("/").split("/")
    if not all(_SEGMENT.fullmatch(each) and each.strip(". ") for each in segments):
        raise ForbiddenAddressError("the address has '..' or an unsafe character in its path")
    if int(port or 0) > 65535:
        raise ForbiddenAddressError("the address has no valid port")
    is_as_git = kind is AddressKind.SSH and match["user"] == "git"
    return GitAddress(kind, match["host"].lower(), port or "", path, is_as_git)


def judge(
    address: GitAddress, upstream: Address, prefixes: Prefixes | None = None
) -> Address | GapReason:
    """From where forge may fetch a submodule of that upstream's by itself, or else why not.

    Only the path is the stranger's. The protocol, host, port and account are the upstream's own, or
    else those of a prefix of `on_demand`.
    """
    prefix = prefixes.covering(split_address(address.url)) if prefixes else None
    if prefix and not prefix.host.serves(upstream):
        return split_address(f"{prefix.origin}/{_escaped(address.path.removeprefix('/'))}")
    return _on_own_host(address, upstream)


def _on_own_host(address: GitAddress, upstream: Address) -> Address | GapReason:
    if upstream.kind is AddressKind.FOLDER:
        return GapReason.FOLDER
    host = Host(address.hostname.removeprefix("www."))
    is_other_spelling = (
        split_address(address.url).public_host and upstream.hostname in host.spellings
    )
    if address.hostname != upstream.hostname and not is_other_spelling:
        return GapReason.OTHER_HOST
    path = address.path.removeprefix("/")
    if origin := re.match("[a-z]+://[^/]*", upstream.url):
        return split_address(f"{origin[0]}/{_escaped(path)}")
    # The upstream is `USER@HOST:PATH`. A colon within brackets belongs to an IPv6 address.
    account = re.split(r":(?![^\[]*\])", upstream.url, maxsplit=1)[0]
    return split_address(f"{account}:{address.path if address.kind is upstream.kind else path}")
