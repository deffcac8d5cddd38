"""Answers clones and fetches, through git's own server."""

import hashlib
import os
import time
from collections.abc import Generator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from forge.base import disk
from forge.git import bitmaps
from forge.git.command import Git, require_git
from forge.git.fetch_requests import FetchRequest
from forge.git.process import Limits
from forge.records.refs import KEPT

_SETTLED_SECONDS = 3
_SERVICE_LINE = b"001e# service=git-upload-pack\n0000"
_CONFIG = (
    ("transfer.hideRefs", KEPT.rstrip("/")),
    ("uploadpack.allowAnySHA1InWant", "true"),  # kept tips, and the blobs of a partial clone
    ("uploadpack.allowFilter", "true"),
    ("uploadpack.keepAlive", "1"),  # a client that has gone is noticed only on a write
    ("pack.windowMemory", "128m"),
)


def upload_pack(path: Path, request: FetchRequest, limits: Limits) -> Generator[bytes]:
    """Git's answer, as it is sent over HTTP."""
    env = {"GIT_PROTOCOL": request.protocol}
    if request.is_for_all_history:
        env |= bitmaps.environment(path)
    is_advertisement = request.body is None
    options = ["--stateless-rpc", "--advertise-refs"] if is_advertisement else ["--stateless-rpc"]
    git = Git(path, _CONFIG, env)
    chunks = git.chunks(
        "upload-pack", *options, str(path), stdin=request.body or b"", limits=limits
    )
    with closing(chunks):
        if is_advertisement and request.protocol != "version=2":
            yield _SERVICE_LINE + next(chunks, b"")
        yield from chunks


def is_refusal(first_chunk: bytes) -> bool:
    return first_chunk[4:8] == b"ERR "


def state_digest(path: Path) -> str:
    """Covers all that shapes an answer, apart from the request."""
    files = [_digest_of(path / name) for name in ("HEAD", "packed-refs", "shallow", "config")]
    return hashlib.sha256(repr((require_git(), _CONFIG, files)).encode()).hexdigest()


def _digest_of(file: Path) -> str:
    try:
        with file.open("rb") as opened:  # on NFS, only opening a file renews its status
            status = os.fstat(opened.fileno())
    except FileNotFoundError:
        return ""
    # Some file systems count whole seconds, so a newer file could have the same status.
    if abs(time.time() - status.st_ctime) < _SETTLED_SECONDS:
        return _hash(file)
    return _remembered_hash(file, (status.st_ino, status.st_size, status.st_ctime_ns))


def _hash(file: Path) -> str:
    with suppress(FileNotFoundError):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return ""


@lru_cache(maxsize=1024)
def _remembered_hash(file: Path, _version: tuple[int, int, int]) -> str:
    return _hash(file)


def largest_answer(path: Path) -> int:
    """Roughly, in bytes."""
    return sum(status.st_size for _, status in disk.files_in(path / "objects/pack"))
