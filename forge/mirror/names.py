"""Which names a mirror may have."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from forge.base.errors import InvalidInputError
from forge.base.text import fold, printable
from forge.records.hosts import Host
from forge.records.mirrors import MAX_NAME_SEGMENTS

MAX_NAME_CHARS = 200

_SEGMENT = re.compile(r"[\w.~+@][\w.~+@-]*")
_SITE_ROUTES = {"api", "robots.txt", "favicon.ico", ".well-known"}
# What may follow a mirror's name in a URL shaped like GitHub's or git's.
_MIRROR_ROUTES = {
    "archive",
    "tarball",
    "zipball",
    "branches",
    "tags",
    "releases",
    "pull",
    "pulls",
    "tree",
    "blob",
    "raw",
    "blame",
    "commit",
    "commits",
    "compare",
    "info",
    "git-upload-pack",
    "git-receive-pack",
}


def clean_name(typed: str) -> str:
    name = unicodedata.normalize("NFC", typed).strip().rstrip("/").removesuffix(".git")
    if problem := _problem(name):
        raise InvalidInputError(f"'{printable(typed)[:80]}' cannot be a mirror's name: {problem}")
    return name


def starts_with_a_host(path: str) -> bool:
    """As a name, `github.com/a/b` would let one upstream answer in place of another."""
    host = Host.parse(path.partition("/")[0])
    return bool(host and host.is_certain)


def _problem(name: str) -> str | None:
    segments = fold(name).split("/")
    if len(name) > MAX_NAME_CHARS or len(segments) > MAX_NAME_SEGMENTS:
        return f"the limit is {MAX_NAME_CHARS} characters and {MAX_NAME_SEGMENTS} parts"
    if not all(segment.strip(".") for segment in segments):
        return "no part of it may be empty, '.' or '..'"
    as_typed_and_folded = [*name.split("/"), *segments]
    if not all(map(_SEGMENT.fullmatch, as_typed_and_folded)):
        return "use letters, digits and . _ - + ~ @ between slashes, and start no part with '-'"
    if any(segment.endswith(".git") for segment in segments):
        return "no part of it may end in '.git'"
    if segments[0] in _SITE_ROUTES:
        return f"/{segments[0]} is an address of the server itself"
    return None


class TakenNames:
    """Mirrors may nest, as `chromium/src` and `chromium/src/build` do, unless URLs would clash."""

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        """`aliases` gives the name of each alias's mirror."""
        self._mirror_of = dict(aliases or {})
        self._names: dict[str, str] = {}
        self._shadowed: dict[str, str] = {}  # the mirror `a/tree/b` rules out the name `a`
        for name in (*names, *self._mirror_of):
            self._note(name)

    def take(self, name: str, alias_of: str | None = None) -> None:
        key = fold(name)
        if other := self._names.get(key):
            if mirror := self._mirror_of.get(other):
                raise InvalidInputError(f"'{other}' is already an alias of the mirror '{mirror}'")
            raise InvalidInputError(f"there is already a mirror named '{other}'")
        above = [self._names.get(shorter) for shorter in _owners_of_its_urls(key)]
        for other in (self._shadowed.get(key), *above):
            if other:
                raise InvalidInputError(
                    f"the URLs of '{name}' would collide with those of '{other}'"
                )
        self._note(name)
        if alias_of:
            self._mirror_of[name] = alias_of

    def _note(self, name: str) -> None:
        key = fold(name)
        self._names[key] = name
        self._shadowed |= dict.fromkeys(_owners_of_its_urls(key), name)


def _owners_of_its_urls(key: str) -> list[str]:
    """The shorter names of which this one would be a page."""
    parts = key.split("/")
    return ["/".join(parts[:n]) for n in range(1, len(parts)) if parts[n] in _MIRROR_ROUTES]
