"""Talks to an upstream: lists its refs and fetches objects."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from forge.base.errors import Cause, CommandError, SyncError
from forge.base.text import from_bytes
from forge.git.command import Git, as_lines
from forge.git.maintenance import SEED_FOLDER, adopt_objects
from forge.git.process import Limits
from forge.git.ref_files import is_valid_ref
from forge.git.transport import Login, Transport, transport_for
from forge.records.addresses import Address
from forge.records.pulls import PULL_REFS
from forge.records.refs import HEADS, TAGS

MAX_LISTING_BYTES = 256 * 2**20  # over two million refs

_OBJECT_ID = re.compile("[0-9a-f]{40}")
_REDIRECT = re.compile(rb"^warning: redirecting to (https?://\S+)$", re.MULTILINE)
_STDERR_BYTES_SEARCHED = 16384
_FETCH_OPTIONS = (
    "--stdin",
    "--progress",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-auto-gc",
    "--no-recurse-submodules",
)
_BROKEN_TIP = re.compile(
    "not our ref|bad (tree )?object|corruption on the remote side|unadvertised object|"
    "did not send all necessary objects|unable to find [0-9a-f]{40}",
    re.IGNORECASE,
)
# Each has a cause, our words for it, and a pattern for git's words. The first match decides.
_CAUSES = (
    (Cause.DISK_FULL, "the disk is full", "no space left|disk quota|out of diskspace"),
    (
        Cause.UNTRUSTED,
        "the upstream's SSH host key is unknown or has changed; check it and add it to known_hosts",
        "host key verification failed",
    ),
    (Cause.UNTRUSTED, "the upstream's TLS certificate is not trusted", "certificate"),
    (
        Cause.DENIED,
        "the upstream wants a credential or refused ours; it may be private, or may not exist",
        "authentication failed|could not read (username|password)|permission denied \\(|"
        "returned error: 40[13]",
    ),
    (
        Cause.UNREACHABLE,
        "the upstream cannot be reached",
        "could not resolve|unable to look up|failed to connect|unable to connect|"
        "connection (refused|timed out|closed)|network is unreachable|no route to host|"
        "returned error: (429|5\\d\\d)",
    ),
    (
        Cause.MISSING,
        "there is no git repository at that address",
        "repository.* not found|not appear to be a git repo|not a git repo|not exported|"
        "could not be found|returned error: 4\\d\\d|is this a git repo|unable to update url base",
    ),
    (
        Cause.UNREACHABLE,
        "the connection to the upstream was cut",
        "early eof|hung up|unexpected disconnect|connection reset|transfer closed|empty reply",
    ),
)
_CHATTER = re.compile(
    r"(remote: )?((Enumerating|Counting|Compressing|Receiving|Resolving) \w+:|Total \d)|"
    r"Cloning into|Please make sure|and the repository exists|fatal: Could not read from remote"
)


class BrokenTipError(SyncError):
    """The upstream answers, but cannot send something that was asked for."""


@dataclass(frozen=True)
class Listing:
    """An upstream's branches and tags by full name, and what its HEAD says."""

    refs: dict[str, str]
    head_branch: str | None
    head_id: str | None
    pulls: dict[str, str] = field(default_factory=dict)
    redirected_to: str | None = field(default=None, compare=False)  # where git found it


class Remote:
    def __init__(self, address: Address, login: Login, limits: Limits) -> None:
        self._url = address.url
        self._transport = transport_for(address, login)
        self._show = limits.on_stderr
        self._limits = replace(limits, on_stderr=self._show_redacted)

    def _show_redacted(self, chunk: bytes) -> None:
        if self._show:
            self._show(self._transport.redact(chunk.decode("utf-8", "replace")).encode())

    def probe(self) -> str | None:
        """Raises unless a repository answers. Returns where git was redirected, if it was."""
        return self._list(["--heads"], ["HEAD"]).redirected_to

    def list_refs(self, *, with_pulls: bool = False) -> Listing:
        pulls = [f"{prefix}*/head" for prefix in PULL_REFS] if with_pulls else []
        return self._list(["--symref"], ["HEAD", f"{HEADS}*", f"{TAGS}*", *pulls])

    def _list(self, options: list[str], patterns: list[str]) -> Listing:
        arguments = ("ls-remote", *options, *self._transport.options, "--", self._url)
        said = bytearray()

        def note(chunk: bytes) -> None:
            said.extend(chunk[: _STDERR_BYTES_SEARCHED - len(said)])
            self._show_redacted(chunk)

        limits = replace(self._limits, on_stderr=note)
        try:
            listing = self._transport.git.run_bounded(
                *arguments, *patterns, limits=limits, most_bytes=MAX_LISTING_BYTES
            )
        except CommandError as error:
            raise explain_failure(error, self._transport) from None
        if listing is None:
            raise SyncError(Cause.OTHER, "the upstream's list of refs is over 256 MiB")
        redirect = _REDIRECT.search(bytes(said))
        redirected_to = from_bytes(redirect[1]) if redirect else None
        return replace(_parse_listing(from_bytes(listing)), redirected_to=redirected_to)

    def seed(self, path: Path) -> set[str]:
        """Fills a repository that has no objects, and returns the tips that it then has.

        A clone can skip the walk over every object that git makes after a fetch.
        """
        clone = path / SEED_FOLDER
        options = ("--bare", "--no-local", "--template=", "--progress", *self._transport.options)
        try:
            self._transport.git.run(
                "clone", *options, "--", self._url, str(clone), limits=self._limits
            )
        except CommandError as error:
            failure = explain_failure(error, self._transport)
            if failure.cause is Cause.OTHER:  # such as ref names that clash, which a fetch ignores
                return set()
            raise failure from None
        local_limits = Limits(self._limits.seconds)
        tips = Git(clone).run("for-each-ref", "--format=%(objectname)", limits=local_limits)
        adopt_objects(path, clone)
        return set(tips.decode().split())

    def fetch(self, path: Path, object_ids: Collection[str], *, deepen: bool = False) -> None:
        """Brings the objects and all that they lead to. No ref is touched.

        `deepen` also asks for the history that a shallow repository lacks.
        """
        git = self._transport.git
        # Always a pack, never loose objects: it arrives whole or not at all.
        git = replace(git, path=path, config=[*git.config, ("fetch.unpackLimit", "1")])
        options = (*_FETCH_OPTIONS, "--unshallow" if deepen else "--update-shallow")
        arguments = ("fetch", *options, *self._transport.options, "--", self._url)
        try:
            git.run(*arguments, stdin=as_lines(object_ids), limits=self._limits)
        except CommandError as error:
            raise explain_failure(error, self._transport) from None


def _parse_listing(output: str) -> Listing:
    refs: dict[str, str] = {}
    pulls: dict[str, str] = {}
    head_branch = head_id = None
    for line in output.split("\n"):
        target, _, ref = line.partition("\t")
        if target.startswith("ref: "):
            if ref == "HEAD" and target.startswith(f"ref: {HEADS}"):
                head_branch = target.removeprefix(f"ref: {HEADS}")
        elif len(target) == 64:
            raise SyncError(Cause.OTHER, "the upstream uses SHA-256 ids, which libgit2 cannot read")
        elif ref == "HEAD":
            head_id = target
        elif ref.startswith((HEADS, TAGS)) and is_valid_ref(ref) and _OBJECT_ID.fullmatch(target):
            refs[ref] = target
        elif ref.startswith(PULL_REFS) and _OBJECT_ID.fullmatch(target):
            pulls[ref] = target
    return Listing(refs, head_branch, head_id, pulls)


def _cause_in(said: str) -> tuple[Cause, str]:
    unquoted = re.sub("'[^' ]*'", "", said)  # words in the address say nothing of the cause
    for cause, meaning, pattern in _CAUSES:
        if re.search(pattern, unquoted, re.IGNORECASE):
            return cause, meaning
    return Cause.OTHER, "git could not fetch from the upstream"


def explain_failure(error: CommandError, transport: Transport) -> SyncError:
    if error.timed_out:
        return SyncError(Cause.TIMEOUT, f"the upstream is too slow or silent: {error}")
    lines = [line.strip() for line in transport.redact(error.stderr).splitlines()]
    said = "; ".join([line for line in lines if line and not _CHATTER.match(line)][-4:])[-600:]
    cause, meaning = _cause_in(said)
    # The upstream also hangs up when it lacks an object, which must not pass for an outage.
    if cause is not Cause.DISK_FULL and _BROKEN_TIP.search(error.stderr):
        return BrokenTipError(Cause.OTHER, f"the upstream cannot send an object ({said})")
    return SyncError(cause, f"{meaning} ({said or 'no message'})")
