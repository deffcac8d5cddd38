"""An upstream's address. `split_address` is the one place that takes such an address apart."""

import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import quote, unquote

from forge.base.text import fold, to_bytes
from forge.records.pulls import HostKind

WEB_PORTS = {"https": 443, "http": 80}
PUBLIC_HOSTS = {"github.com": HostKind.GITHUB, "gitlab.com": HostKind.GITLAB}

_KEY_CHARS = 500  # PostgreSQL cannot index a much longer text
_DEFAULT_PORTS = WEB_PORTS | {"ssh": 22, "git": 9418}
_LOGIN = re.compile(r"(?<=://)[^/]*@")
_URL = re.compile(r"(https?|ssh|git|file)://(?:[^/]*@)?([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_NEEDED_ESCAPE = re.compile(r"%(?=[01][0-9a-f]|2[035f]|3f|7f)", re.IGNORECASE)  # such as of / or ?
_SCP_STYLE = re.compile(r"(?:[^@/]*@)?(\[[^/\]]+\]|[^/:]+):(.*)", re.DOTALL)


class AddressKind(StrEnum):
    HTTPS = "https"
    HTTP = "http"
    SSH = "ssh"
    GIT = "git"
    FOLDER = "folder"


@dataclass(frozen=True)
class Address:
    url: str  # as git is given it; it never holds a secret
    kind: AddressKind
    host: str  # in lower case, with its port unless that is the default; empty for a folder
    path: str  # unescaped, with no slash at either end and no `.git`

    def __str__(self) -> str:
        return self.url

    @property
    def readable(self) -> str:
        """For pages: `c++` and Chinese as they are written, but with no change of meaning."""
        if "://" not in self.url:
            return self.url
        return unquote(_NEEDED_ESCAPE.sub("%25", self.url), errors="surrogateescape")

    @property
    def is_web(self) -> bool:
        return self.kind in (AddressKind.HTTPS, AddressKind.HTTP)

    @property
    def hostname(self) -> str:
        return re.sub(r":\d*$", "", self.host)

    @property
    def origin(self) -> str:
        """What a secret belongs to."""
        return f"{self.kind}://{self.host}"

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for two spellings of one address. Only folders tell upper from lower case."""
        return self.origin, self.path if self.kind is AddressKind.FOLDER else fold(self.path)

    @property
    def place(self) -> str:
        """Equal for one repository over any protocol and port."""
        return fold(f"{self.hostname}/{self.path}")

    @property
    def key(self) -> str:
        return place_key(self.place)

    @property
    def public_host(self) -> HostKind | None:
        return PUBLIC_HOSTS.get(self.hostname.removeprefix("www."))

    @property
    def web_origin(self) -> str | None:
        """Where the host's own pages are likely to be."""
        if self.kind is AddressKind.FOLDER:
            return None
        return self.origin if self.is_web else f"https://{self.hostname}"

    @property
    def home(self) -> str | None:
        """The repository's likely home page."""
        if self.is_web:
            return self.url.removesuffix(".git")
        is_public_path = self.path and not self.url.partition(":")[2].startswith(("~", "."))
        if self.web_origin and is_public_path:
            return f"{self.web_origin}/{quote(to_bytes(self.path), safe='/+~@')}"
        return None


def place_key(place: str) -> str:
    """The start of an `Address.place`, which is what the database indexes."""
    return place[:_KEY_CHARS]


def without_login(url: str) -> str:
    return _LOGIN.sub("", url, count=1)


def web_host(scheme: str, hostname: str, port: int | None) -> str:
    """The host as a URL spells it: IPv6 in brackets, and no port if it is the scheme's default."""
    host = f"[{hostname}]" if ":" in hostname else hostname
    return host if port in (None, WEB_PORTS[scheme]) else f"{host}:{port}"


def split_address(url: str) -> Address:
    """Never fails: what is neither a URL nor `HOST:PATH` is a folder."""
    kind, host, path = "folder", "", url
    if match := _URL.fullmatch(url):
        scheme, path = match[1].lower(), unquote(match[3], errors="surrogateescape")
        if scheme != "file":
            kind, host = scheme, match[2].removesuffix(f":{_DEFAULT_PORTS[scheme]}")
    elif match := _SCP_STYLE.fullmatch(url):
        kind, host, path = "ssh", match[1], match[2]
    path = path.strip("/").removesuffix(".git").rstrip("/")
    return Address(url, AddressKind(kind), host.lower(), path)
