"""Reads commits, tags and trees through pygit2."""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from forge.base.errors import AmbiguousIdError, BadObjectError, ForgeError, TooLargeError
from forge.base.text import from_bytes, printable
from forge.git.command import QUICK, Git
from forge.git.process import Limits
from forge.records.refs import Commit, FullCommit, Person
from forge.records.times import LATEST_TIME

if TYPE_CHECKING:
    import pygit2

MAX_SUMMARY_CHARS = 500
MAX_MESSAGE_BYTES = 2**17
_MAX_TAG_DEPTH = 100
_TYPE_NAMES = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}  # as git's pack format numbers them
_COMMIT_ID = re.compile("[0-9a-fA-F]{4,40}")
_TREE = re.compile(rb"tree ([0-9a-fA-F]{40})\n")
_PARENT = re.compile(rb"^parent ([0-9a-f]{40})$", re.MULTILINE)
_SIGNATURE = re.compile(rb"^-----BEGIN [A-Z ]*(SIGNATURE|MESSAGE)-----", re.MULTILINE)


class TagObject(NamedTuple):
    name: str
    target_id: str
    target_type: str
    tagger: Person
    message: str  # without its signature


class Repository:
    """An open repository. Not safe across threads: open one for each piece of work."""

    def __init__(self, handle: "pygit2.Repository", path: Path, limits: Limits | None) -> None:
        self.path = path
        self._handle = handle
        self._objects = handle.odb
        self._limits = limits
        self._deadline = time.monotonic() + (limits.seconds if limits else math.inf)

    @property
    def limits(self) -> Limits:
        """For a git command that is part of the same piece of work: the time that remains."""
        return replace(self._limits, seconds=self._seconds_left()) if self._limits else QUICK

    def _seconds_left(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TooLargeError("reading the repository takes too long")
        return seconds

    def is_commit(self, object_id: str) -> bool:
        return self.type_name(object_id) == "commit"

    def has(self, object_id: str) -> bool:
        return self.type_name(object_id) is not None

    def type_name(self, object_id: str) -> str | None:
        """commit, tag, tree or blob."""
        try:
            return _TYPE_NAMES[self._objects.read_header(object_id)[0]]
        except KeyError:
            return None

    def peel(self, object_id: str) -> str:
        """The object behind a chain of annotated tags."""
        for _ in range(_MAX_TAG_DEPTH):
            if self.type_name(object_id) != "tag":
                break
            object_id = self._read(object_id)[0][b"object"].decode()
        return object_id

    def find_commit(self, prefix: str) -> str | None:
        """The full id of the commit that a full or abbreviated object id stands for."""
        if not _COMMIT_ID.fullmatch(prefix):
            return None
        candidates = [prefix.lower()]
        if len(prefix) < 40:  # pygit2 would have to load the object, which may be a huge blob
            found = Git(self.path).run("rev-parse", f"--disambiguate={prefix}", limits=self.limits)
            candidates = found.decode().split()
        commits = set(filter(self.is_commit, map(self.peel, candidates)))
        if len(commits) > 1:
            raise AmbiguousIdError(prefix)
        return commits.pop() if commits else None

    def expand(self, prefix: str) -> str | None:
        """A quicker `find_commit`, which gives None if any other object has the same prefix."""
        object_id = self.only_object(prefix)
        return object_id if object_id and self.is_commit(object_id) else None

    def only_object(self, prefix: str) -> str | None:
        """The full id, if exactly one object of any type starts so."""
        try:
            return str(self._handle.expand_id(prefix))
        except (KeyError, ValueError):
            return None

    def commit(self, commit_id: str) -> Commit:
        return _commit(commit_id, *self._read(commit_id))

    def full_commit(self, commit_id: str) -> FullCommit:
        head, _, message = self.content(commit_id).partition(b"\n\n")
        headers = _parse_headers(head)
        encoding = _encoding(headers)
        return FullCommit(
            _commit(commit_id, headers, message),
            [parent.decode() for parent in _PARENT.findall(head)],
            _decode(message[:MAX_MESSAGE_BYTES], encoding),
            _person(headers.get(b"author", b""), encoding),
            _person(headers.get(b"committer", b""), encoding),
        )

    def place_in_history(self, commit_id: str) -> tuple[int, list[str]]:
        """A commit's time and parents, without the cost of decoding the rest."""
        head = self.content(commit_id).partition(b"\n\n")[0]
        committer = head.partition(b"\ncommitter ")[2].partition(b"\n")[0]
        return _parse_signature(committer)[1], [each.decode() for each in _PARENT.findall(head)]

    def first_parent(self, commit: FullCommit) -> str | None:
        """None for a root commit, and where a shallow upstream did not send the parent."""
        return next(filter(self.has, commit.parents[:1]), None)

    def is_blob(self, object_id: str) -> bool:
        return self.type_name(object_id) == "blob"

    def is_tree(self, object_id: str) -> bool:
        return self.type_name(object_id) == "tree"

    def annotation(self, object_id: str) -> tuple[str, int]:
        """An annotated tag's message, without its signature, and its time. Else "" and 0."""
        if self.type_name(object_id) != "tag":
            return "", 0
        tag = self.tag_object(object_id)
        return tag.message.strip(), tag.tagger.at

    def tag_object(self, tag_id: str) -> TagObject:
        headers, body = self._read(tag_id)
        name, target_id, target_type = (
            from_bytes(headers.get(key, b"")) for key in (b"tag", b"object", b"type")
        )
        tagger = _person(headers.get(b"tagger", b""), "utf-8")
        message = _decode(_SIGNATURE.split(body[:MAX_MESSAGE_BYTES], maxsplit=1)[0], "utf-8")
        return TagObject(name, target_id, target_type, tagger, message)

    def tree_of(self, commit_id: str) -> str:
        if not (found := _TREE.match(self.content(commit_id))):
            raise BadObjectError("malformed", f"the commit {commit_id} names no tree")
        return found[1].decode()

    def size(self, object_id: str) -> int:
        return self._objects.read_header(object_id)[1]

    def content(self, object_id: str) -> bytes:
        """The whole object, read without releasing the GIL: check a blob's size first."""
        self._seconds_left()
        return self._objects.read(object_id)[1]

    def _read(self, object_id: str) -> tuple[dict[bytes, bytes], bytes]:
        head, _, message = self.content(object_id).partition(b"\n\n")
        return _parse_headers(head), message


@contextlib.contextmanager
def open_repository(path: Path, limits: Limits | None = None) -> Iterator[Repository]:
    """With `limits`, all reading through it shares one deadline."""
    # Imported late: it is slow to load, and many commands open no repository.
    import pygit2

    try:
        handle = pygit2.Repository(str(path), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
    except pygit2.GitError as error:
        raise ForgeError(f"cannot open the repository {path}: {error}") from None
    try:
        yield Repository(handle, path, limits)
    except pygit2.GitError as error:
        message = f"cannot read the repository {path}: {error}"
        if isinstance(error, KeyError):
            raise BadObjectError("missing", f"{message} is missing") from error
        raise ForgeError(message) from error
    finally:
        handle.free()


def _parse_headers(head: bytes) -> dict[bytes, bytes]:
    """Parsed here because pygit2 raises on dates and encodings that git accepts."""
    headers: dict[bytes, bytes] = {}
    for line in head.split(b"\n"):
        key, _, value = line.partition(b" ")
        headers.setdefault(key, value)
    return headers


def _encoding(headers: dict[bytes, bytes]) -> str:
    return headers.get(b"encoding", b"utf-8").decode("latin-1")


def _commit(commit_id: str, headers: dict[bytes, bytes], message: bytes) -> Commit:
    author, authored_at = _parse_signature(headers.get(b"author", b""))
    _, committed_at = _parse_signature(headers.get(b"committer", b""))
    subject, encoding = message.lstrip().partition(b"\n")[0], _encoding(headers)
    names = _summarise(subject, encoding), _summarise(author, encoding)
    return Commit(commit_id, *names, authored_at, committed_at)


def _parse_signature(line: bytes) -> tuple[bytes, int]:
    stamp = re.match(rb"\s*(\d{1,20})", line.rpartition(b">")[2])
    return line.partition(b"<")[0], min(int(stamp[1]), LATEST_TIME) if stamp else 0


def _person(line: bytes, encoding: str) -> Person:
    name, seconds = _parse_signature(line)
    email = line.partition(b"<")[2].partition(b">")[0]
    offset = 0
    if zone := re.search(rb" ([+-])([01]\d)([0-5]\d)$", line):
        offset = (60 * int(zone[2]) + int(zone[3])) * (-1 if zone[1] == b"-" else 1)
    return Person(_summarise(name, encoding), _summarise(email, encoding), seconds, offset)


def _summarise(raw: bytes, declared: str) -> str:
    return shorten(_decode(raw[: 16 * MAX_SUMMARY_CHARS], declared))


def shorten(text: str) -> str:
    text = text.replace("\r\n", "\n").strip()
    if len(text) > MAX_SUMMARY_CHARS:
        text = text[: MAX_SUMMARY_CHARS - 1] + "…"
    return printable(text)


def _decode(raw: bytes, declared: str) -> str:
    for encoding in (declared, "utf-8"):
        with contextlib.suppress(LookupError, ValueError):
            text = raw.decode(encoding)
            text.encode()  # some codecs, such as UTF-7, can produce lone surrogates
            return text
    # If some of it is valid non-ASCII UTF-8, treat it as damaged UTF-8. Otherwise assume Latin-1,
    # as git does.
    damaged = raw.decode("utf-8", "replace")
    return damaged if re.search("[^\x00-\x7f\ufffd]", damaged) else raw.decode("latin-1")
