"""Which names a mirror may have."""

import re
import unicodedata
from collections.abc import Iterable

from forge.base.errors import InvalidInputError
from forge.base.text import fold, printable
from forge.records.mirrors import MAX_NAME_SEGMENTS

MAX_NAME_CHARS = 200

_SEGMENT = re.compile(r"[\w.~+@][\w.~+@-]*")
_SITE_ROUTES = {"api", "robots.txt", "favicon.ico", ".well-known"}
# What may follow a mirror's name in a URL shaped like GitHub's or git's.
_MIRROR_ROUTES = {
    *("archive", "tarball", "zipball", "branches", "tags", "releases", "pull", "pulls"),
    *("tree", "blob", "raw", "blame", "commit", "commits", "compare"),
    *("info", "git-upload-pack", "git-receive-pack"),
}


def clean_name(typed: str) -> str:
    name = unicodedata.normalize("NFC", typed).strip().rstrip("/").removesuffix(".git")
    if problem := _problem(name):
        raise InvalidInputError(f"'{printable(typed)[:80]}' cannot be a mirror's name: {problem}")
    return name


def _problem(name: str) -> str | None:
    segments = fold(name).split("/")
    if len(name) > MAX_NAME_CHARS or len(segments) > MAX_NAME_SEGMENTS:
        return f"the limit is {MAX_NAME_CHARS} characters and {MAX_NAME_SEGMENTS} parts"
    if not all(segment.strip(".") for segment in segments):
        return "no part of it may be empty, '.' or '..'"
    if not all(map(_SEGMENT.fullmatch, [*segments, *name.split("/")])):
        return "use letters, digits and . _ - + ~ @ between slashes, and start no part with '-'"
    if any(segment.endswith(".git") for segment in segments):
        return "no part of it may end in '.git'"
    if segments[0] in _SITE_ROUTES:
        return f"/{segments[0]} is an address of the server itself"
    return None


def refuse_collision(name: str, existing: Iterable[str]) -> None:
    """Mirrors may nest, as `chromium/src` and `chromium/src/build` do, unless URLs would clash."""
    key = fold(name)
    for other in existing:
        shorter, longer = sorted((key, fold(other)), key=len)
        if shorter == longer:
            raise InvalidInputError(f"there is already a mirror named '{other}'")
        below = longer.removeprefix(f"{shorter}/")
        if below != longer and below.partition("/")[0] in _MIRROR_ROUTES:
            raise InvalidInputError(f"the URLs of '{name}' would collide with those of '{other}'")
