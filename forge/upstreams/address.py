"""Reads an upstream's address as people paste it."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from forge.base.errors import InvalidInputError
from forge.base.text import printable
from forge.git.transport import Login
from forge.records.addresses import Address, AddressKind, split_address

MAX_ADDRESS_CHARS = 2000

_SCHEMES = ("https", "http", "ssh", "git", "file")
_SCHEME_ALIASES = {"git+https": "https", "git+http": "http", "git+ssh": "ssh", "ssh+git": "ssh"}
_WRAPPING = " \t\r\n\u00a0\u3000\u200b\ufeff\"'<>`\u201c\u201d\u2018\u2019"
_WORD = re.compile(r"""["'][^"']*(?:["']|$)|\S+""")  # the last quote may have been stripped
_SCP_STYLE = re.compile(r"(?P<host>(?:\w[\w.+-]*@)?(?:\w[\w.-]*|\[[0-9a-fA-F:]+\])):(?P<path>.+)")
_BARE_HOST = re.compile(r"[a-z0-9][a-z0-9.-]*\.[a-z]{2,}(:\d+)?/.+", re.IGNORECASE)
# A password with an unescaped /, ? or # seems to end the host early, and the true host comes later.
_LATE_HOST = re.compile(r":[^/?#]*[/?#].*@[\w-]+(\.[\w-]+)+(:\d+)?/")
# Where a page's address goes on after the repository's, on GitLab, GitHub, Gitea and cgit.
_PAGE_WORD = re.compile(
    r"(/[^/]+/.+?)/(tree|blob|blame|raw|commits?|branches|tags|releases|archive|compare"
    r"|pulls?|issues|actions|src/(branch|tag|commit|main|master))(/|$)"
)
_PAGE_PARTS = (re.compile(r"(/.+?)/-(/|$)"), re.compile(r"(/.+?\.git)/"), _PAGE_WORD)


@dataclass(frozen=True)
class Upstream:
    """What the operator typed, once it is cleaned."""

    url: str  # never holds a secret
    path: str  # from which its default name is made
    # What the typed text may mean, in the order in which to try them. `url` is among them.
    candidates: tuple[str, ...] = ()
    login: Login = field(default_factory=Login)

    @cached_property
    def address(self) -> Address:
        return split_address(self.url)

    @property
    def default_name(self) -> str:
        name = self.path.strip("/").removeprefix("~/").removesuffix(".git").rstrip("/")
        return re.sub(r"\s+", "-", name)

    @property
    def needs_login(self) -> bool:
        return self.address.kind is AddressKind.SSH or self.login != Login()


def parse_upstream(typed: str, relative_to: Path | None = None) -> Upstream:
    address = typed.strip(_WRAPPING)
    if address.split()[:2] == ["git", "clone"]:  # with whatever options and folder
        words = re.findall(_WORD, address)[2:]
        address = next((word for word in words if ":" in word), " ".join(words)).strip(_WRAPPING)
    if not address:
        raise InvalidInputError("the upstream's address is empty")
    if len(address) > MAX_ADDRESS_CHARS:
        raise InvalidInputError(f"the upstream's address is over {MAX_ADDRESS_CHARS} characters")
    if re.search(r"[\x00-\x1f\x7f]", address):
        raise InvalidInputError("the upstream's address holds a control character")
    if re.match(r"[A-Za-z][\w+.-]*://", address):
        return _parse_url(address)
    folder = (relative_to or Path()) / address
    if address.startswith("~"):
        folder = _expand_home(address)
    if address.startswith(("/", ".", "~")) or _exists(folder):
        return _local(folder)
    if _BARE_HOST.fullmatch(address):
        return _parse_url(f"https://{address}")
    if re.match(r"[\w.-]+:[0-9]{2,5}/", address):
        raise InvalidInputError(
            "HOST:NUMBER/PATH may name a port or, over SSH, a folder; start with http:// or ssh://"
        )
    scp = _SCP_STYLE.fullmatch(address)
    if scp and not (re.match(r"[:-]|[^/]*@", scp["path"]) or _LATE_HOST.search(address)):
        return Upstream(f"{scp['host']}:{scp['path'].rstrip('/')}", scp["path"])
    if ":" in address:  # not echoed: it may hold a password
        raise InvalidInputError("the upstream is neither a URL, nor HOST:PATH, nor a folder")
    return _local(folder)


def _expand_home(address: str) -> Path:
    try:
        return Path(address).expanduser()
    except RuntimeError:
        raise InvalidInputError(f"there is no such home folder: {printable(address)}") from None


def _exists(folder: Path) -> bool:
    try:
        return folder.exists()
    except OSError:  # too long for a file name
        return False


def _local(folder: Path, scheme: str = "") -> Upstream:
    if "\0" in str(folder):
        raise InvalidInputError("the upstream's address holds a control character")
    folder = folder.resolve()
    if not _exists(folder) and folder.suffix == ".git" and _exists(folder.with_suffix("")):
        folder = folder.with_suffix("")
    # The folders above say where the repository happens to lie, not what it is called.
    name = folder.parent.name if folder.name == ".git" else folder.name
    url = scheme + quote(bytes(folder)) if scheme else str(folder)
    return Upstream(url, name)


def _parse_url(address: str) -> Upstream:
    try:
        parts = urlsplit(address)
        parts.port  # noqa: B018 - raises unless it is a number
        if ":" in parts.netloc and _LATE_HOST.search(address.partition("://")[2]):
            raise ValueError
    except ValueError:
        raise InvalidInputError(
            "the upstream's host or port is not valid; in a password, write / as %2F and # as %23"
        ) from None
    scheme = _SCHEME_ALIASES.get(parts.scheme, parts.scheme)
    if scheme not in _SCHEMES:
        raise InvalidInputError(f"{scheme}:// is not supported; use {', '.join(_SCHEMES)}")
    if scheme == "file":
        return _local(Path(unquote(parts.path, errors="surrogateescape") or "/"), "file://")
    if not parts.hostname or parts.netloc.startswith("-") or " " in parts.hostname:
        raise InvalidInputError("the upstream's address has no valid host")
    path = re.sub("/+", "/", parts.path).rstrip("/")
    if scheme in ("https", "http"):
        # Azure DevOps allows spaces in a name, and browsers show them unescaped.
        return _web(scheme, parts, path.replace(" ", "%20"))
    if parts.password is not None:
        raise InvalidInputError(f"{scheme}:// takes no password; use an SSH key, or https://")
    return Upstream(f"{scheme}://{parts.netloc}{path}", unquote(path))


def _web(scheme: str, parts: SplitResult, typed_path: str) -> Upstream:
    origin = f"{scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    login = Login(unquote(parts.username or ""), unquote(parts.password or ""))
    if not (login.username + login.password).isprintable():
        raise InvalidInputError("the user name or password holds a control character")
    page = next(filter(None, (pattern.match(typed_path) for pattern in _PAGE_PARTS)), None)
    path = page[1] if page else typed_path
    # `/group/subgroup/tree` may be a page or a repository. Only the upstream can tell.
    paths = [typed_path] if page and page.re is _PAGE_WORD else []
    paths += [path, path.removesuffix(".git") if path.endswith(".git") else f"{path}.git"]
    candidates = tuple(origin + each for each in paths) if path else ()
    return Upstream(origin + path, unquote(path) or parts.hostname or "", candidates, login)


def with_candidate(upstream: Upstream, candidate: str) -> Upstream:
    """The upstream, once it is known which candidate answers."""
    if candidate == upstream.url:
        return upstream
    return Upstream(candidate, unquote(urlsplit(candidate).path), login=upstream.login)
