"""Answers clones and fetches, through git's own server."""

from collections.abc import Generator
from pathlib import Path

from forge.git.command import Git
from forge.git.process import Limits
from forge.records.refs import KEPT

_CONFIG = (
    ("transfer.hideRefs", KEPT.rstrip("/")),
    ("uploadpack.allowAnySHA1InWant", "true"),  # kept tips, and the blobs of a partial clone
    ("uploadpack.allowFilter", "true"),
    ("uploadpack.keepAlive", "1"),  # a client that has gone is noticed only on a write
    ("pack.windowMemory", "128m"),
)


def upload_pack(
    path: Path, protocol: str, request: bytes | None, limits: Limits
) -> Generator[bytes]:
    """Git's answer to a request.

    With no request, the advertisement that a client asks for first.
    """
    git = Git(path, _CONFIG, {"GIT_PROTOCOL": protocol})
    arguments = ("--stateless-rpc", *(["--advertise-refs"] if request is None else []), str(path))
    return git.chunks("upload-pack", *arguments, stdin=request or b"", limits=limits)
