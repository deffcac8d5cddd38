"""The setting `on_demand`: the addresses below which a request may cause a fetch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from forge.base.text import fold
from forge.config import values
from forge.records.addresses import Address, split_address
from forge.records.github_hosts import API_HOST, serves_githubs_files
from forge.records.hosts import Host

_PREFIX = re.compile(r"(?:(https?)://)?([^/]+)(/.*)?", re.IGNORECASE)
_SEGMENT = re.compile(r"(?!\.+$)[\w.+~-]+")


@dataclass(frozen=True)
class Prefix:
    origin: str
    host: Host
    segments: tuple[str, ...]  # folded

    def starts(self, path: str) -> bool:
        """Only whole segments count, so `madler` is no start of `madler-evil/zlib`."""
        parts = fold(path).removesuffix(".git").split("/")
        return tuple(parts[: len(self.segments)]) == self.segments

    def admits(self, path: str) -> bool:
        """Like `starts`, but look-alikes such as full-width letters may be another owner's name."""
        pairs = zip(self.segments, path.split("/"), strict=False)
        return self.starts(path) and all(ours.isascii() == typed.isascii() for ours, typed in pairs)


@dataclass(frozen=True)
class Prefixes:
    allowed: tuple[Prefix, ...] = ()
    excluded: tuple[Prefix, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.allowed)

    def matching(self, path: str) -> Iterator[Prefix]:
        """The entries, on any host, under which the path lies, in the operator's order."""
        return (each for each in self.not_excluding(path) if each.admits(path))

    def not_excluding(self, path: str) -> Iterator[Prefix]:
        """The entries on whose host no `!` entry rules the path out."""
        barred = {each.host for each in self.excluded if each.starts(path)}
        return (each for each in self.allowed if each.host not in barred)

    def covering(self, address: Address) -> Prefix | None:
        """The entry for that repository, over whichever protocol the address reaches it."""
        return next((p for p in self.matching(address.path) if p.host.serves(address)), None)

    def on_host_of(self, address: Address) -> Prefix | None:
        """Like `covering`, but the path may lie outside the entry."""
        return next((p for p in self.not_excluding(address.path) if p.host.serves(address)), None)


def prefixes(value: object) -> Prefixes:
    """Raises ValueError with the reason, as the parsers of `values` do."""
    words = values.patterns(value)
    return Prefixes(
        tuple(_prefix(word) for word in words if not word.startswith("!")),
        tuple(_prefix(word[1:]) for word in words if word.startswith("!")),
    )


def _prefix(word: str) -> Prefix:
    typed = word.strip("<>\"'").removesuffix("/**").removesuffix("/*")
    if re.search("[@?#]", typed):  # not echoed: it may hold a secret
        raise ValueError("give each prefix as https://HOST/PATH, with no login, query or fragment")
    expected = f"expected prefixes such as https://github.com/madler/, not {word!r}"
    match = _PREFIX.fullmatch(typed)
    if not match:
        raise ValueError(expected)
    scheme, typed_host, typed_path = match.groups("")
    host = Host.parse(typed_host)
    # Without a scheme, a word such as `madler` or `true` would pass for a host.
    if not host or not (scheme or host.is_certain) or int(host.port or 0) > 65535:
        raise ValueError(expected)
    if host.name == API_HOST.name or serves_githubs_files(host.name):
        raise ValueError(f"{host} is a view of github.com, so give a prefix on that host")
    path = fold(unquote(typed_path)).rstrip("/").removesuffix(".git")
    segments = tuple(filter(None, path.split("/")))
    if not all(map(_SEGMENT.fullmatch, segments)):
        raise ValueError(f"{expected}; a prefix is made of whole names, with no wildcard")
    return Prefix(split_address(f"{scheme or 'https'}://{typed_host}").origin, host, segments)
