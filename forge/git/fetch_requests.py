"""Reads a request to `git upload-pack`: what it names, and which others get the same answer."""

import hashlib
import re
from typing import NamedTuple

from forge.base.text import from_bytes
from forge.records.pulls import PULL_REF

LARGEST_SHARED_BYTES = 8 * 2**20  # 160,000 wanted objects; sorting more would stall the pages

_LENGTH = re.compile(rb"[0-9a-f]{4}")
_LONGEST_PACKET = 65520
_FLUSH, _DELIMITER = b"0000", b"0001"
_ABOUT_THE_CLIENT = (b"agent=", b"session-id=")
# Git collects these lines. Of any other that is repeated, the last one may count.
_COLLECTED = {b"want", b"have", b"shallow", b"deepen-not", b"want-ref", b"ref-prefix"}
_WANT = re.compile("want ([0-9a-f]{40})")
# Git tries a name below each of its usual folders, even a name that starts with refs/.
_SHORT_NAME = re.compile("refs/(?:heads|tags)/(?!refs/)(.*[^/])")
_MOST_NAMED = 16
_LIMITING = (b"have ", b"shallow ", b"deepen")


class FetchRequest(NamedTuple):
    protocol: str
    body: bytes | None  # None asks for the advertisement
    digest: str | None  # equal for requests that one answer serves; None if that is not known
    is_for_all_history: bool = False


class Named(NamedTuple):
    """What a fetch names. Empty if it names much, since that can only come from our own list."""

    object_ids: list[str]
    refs: list[str]  # each may be a tag or a branch
    pulls: list[int]


class _Section(NamedTuple):
    lines: list[bytes]
    end: bytes


def read_request(protocol: str, body: bytes | None) -> FetchRequest:
    """A request that is not understood goes to git unchanged, and its answer is not shared."""
    digest = hashlib.sha256(protocol.encode())
    if body is None:
        return FetchRequest(protocol, None, digest.hexdigest())
    sections = _sections(body) if len(body) <= LARGEST_SHARED_BYTES else None
    if not sections or not all(map(_is_order_free, sections)):
        return FetchRequest(protocol, body, None)
    # The client's name is dropped from the request too, so that it cannot change a shared answer.
    first, capabilities = sections[0].lines, []
    if protocol == "version=2":
        first[:] = (line for line in first if not line.startswith(_ABOUT_THE_CLIENT))
    elif any(b"done" in lines[:-1] for lines, _ in sections):  # git would read no further
        return FetchRequest(protocol, body, None)
    elif first and first[0].startswith(b"want "):
        words = first[0].split(b" ")
        first[0] = b" ".join(words[:2])
        capabilities = [word for word in words[2:] if not word.startswith(_ABOUT_THE_CLIENT)]
    digest.update(_encoded([_Section(sorted(filter(None, capabilities)), _FLUSH)]))
    digest.update(_encoded([_Section(sorted(lines), end) for lines, end in sections]))
    if capabilities:
        first[0] = b" ".join((first[0], *capabilities))
    is_limited = any(line.startswith(_LIMITING) for lines, _ in sections for line in lines)
    return FetchRequest(protocol, _encoded(sections), digest.hexdigest(), not is_limited)


def named_in(body: bytes) -> Named:
    sections = _sections(body) if len(body) <= LARGEST_SHARED_BYTES else None
    lines = [from_bytes(line) for section in sections or () for line in section.lines]
    object_ids = {match[1] for match in map(_WANT.match, lines) if match}
    prefixes = [line.partition(" ")[2] for line in lines if line.startswith("ref-prefix ")]
    pulls = {int(match[1]) for match in map(PULL_REF.fullmatch, prefixes) if match}
    refs = {match[1] for match in map(_SHORT_NAME.fullmatch, prefixes) if match}
    refs = {name for name in refs if name != "HEAD" and not PULL_REF.fullmatch(name)}
    if max(len(object_ids), len(refs), len(pulls)) > _MOST_NAMED:
        return Named([], [], [])
    return Named(sorted(object_ids), sorted(refs), sorted(pulls))


def _sections(body: bytes) -> list[_Section] | None:
    """The body's packets, divided at each flush or delimiter. None if it is malformed."""
    sections: list[_Section] = []
    lines: list[bytes] = []
    position = 0
    while position < len(body):
        length = body[position : position + 4]
        if length in (_FLUSH, _DELIMITER):
            sections.append(_Section(lines, length))
            lines, position = [], position + 4
            continue
        size = int(length, 16) if _LENGTH.fullmatch(length) else 0
        end = position + size
        if not 4 < size < _LONGEST_PACKET or end > len(body):
            return None
        lines.append(body[position + 4 : end].removesuffix(b"\n"))
        position = end
    return None if b"\0" in body else [*sections, _Section(lines, b"")]


def _is_order_free(section: _Section) -> bool:
    words = (line.partition(b" ")[0].partition(b"=")[0] for line in section.lines)
    single = [word for word in words if word not in _COLLECTED]
    return len(single) == len(set(single))


def _encoded(sections: list[_Section]) -> bytes:
    return b"".join(
        b"".join([b"%04x%s\n" % (len(line) + 5, line) for line in lines]) + end
        for lines, end in sections
    )
