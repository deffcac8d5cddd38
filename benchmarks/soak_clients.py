"""The soak's traffic. Each step checks what it got against the upstream, or raises."""

import base64
import hashlib
import io
import random
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

import httpx

from benchmarks.upstreams import git

HOT_BRANCHES = ("hot/a", "hot/b", "hot/c")

_SUFFIXES = ("tar.gz", "zip", "tar.bz2", "tar")
_PAGES = (
    "",
    "/-/branches",
    "/-/branches/all?search=gh",
    "/-/branches/deleted",
    "/-/tags",
    "/-/history",
    "/-/merge_requests",
    "/pull/1/files",
    "/-/commits/hot/a",
    "/-/commit/hot/b",
    "/-/tree/hot/c",
    "/-/blame/hot/a/hot.txt",
    "/-/compare/main...hot/b",
    "/pull/1.diff",
)


class WrongAnswerError(Exception):
    pass


def force_push(upstream: Path, branch: str) -> None:
    """Replaces the branch, and moves a tag and a pull request along with it."""
    text = f"{random.random()}\n"
    script = (
        f"commit refs/heads/{branch}\nmark :1\ncommitter Soak <soak@example.org> now\n"
        f"data {len(text)}\n{text}from refs/heads/main^0\n"
        f"M 100644 inline hot.txt\ndata {len(text)}\n{text}\n"
        "reset refs/tags/nightly\nfrom :1\n\nreset refs/pull/1/head\nfrom :1\n\n"
    )
    git(upstream, "fast-import", "--quiet", "--force", "--date-format=now", stdin=script.encode())


def _files(archive: bytes) -> dict[str, bytes]:
    """The archive's files by path, without the top folder's name."""
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            found = {n: zipped.read(n) for n in zipped.namelist() if not n.endswith("/")}
    else:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            found = {m.name: file.read() for m in tar if (file := tar.extractfile(m))}
    return {name.partition("/")[2]: content for name, content in found.items()}


class Visitor:
    def __init__(self, http: httpx.Client, upstreams: list[Path]) -> None:
        self._http = http
        self._upstreams = upstreams
        self._pins: dict[tuple[Path, str, str], str | None] = {}

    def _get(self, upstream: Path, path: str) -> httpx.Response:
        return self._http.get(f"/{upstream.stem}{path}").raise_for_status()

    def page(self) -> None:
        if not self._get(random.choice(self._upstreams), random.choice(_PAGES)).content:
            raise WrongAnswerError("an empty page")

    def branch_archive(self) -> None:
        upstream, suffix = random.choice(self._upstreams), random.choice(_SUFFIXES)
        response = self._get(upstream, f"/archive/{random.choice(HOT_BRANCHES)}.{suffix}")
        commit_id = response.links["immutable"]["url"][-40:]
        self._compare(response, upstream, commit_id)
        self._pins.setdefault((upstream, commit_id, suffix), None)

    def pinned_archive(self) -> None:
        """Downloads a commit that was served earlier, and has most likely been force-pushed away
        since.
        """
        if not self._pins:
            self.branch_archive()
        upstream, commit_id, suffix = pin = random.choice(list(self._pins))
        response = self._get(upstream, f"/archive/{commit_id}.{suffix}")
        self._compare(response, upstream, commit_id)
        digest = f"sha-256=:{base64.b64encode(hashlib.sha256(response.content).digest()).decode()}:"
        if {response.headers["Repr-Digest"], self._pins[pin] or digest} != {digest}:
            raise WrongAnswerError(f"the checksum of {response.url} has changed")
        self._pins[pin] = digest

    def _compare(self, response: httpx.Response, upstream: Path, commit_id: str) -> None:
        command = ["git", "--git-dir", str(upstream), "archive", "--prefix=top/", commit_id]
        if _files(response.content) != _files(subprocess.check_output(command)):
            raise WrongAnswerError(f"{response.url} does not hold {commit_id}")

    def clone(self) -> None:
        """Git hashes every object that it receives, and checks that none is missing."""
        upstream = random.choice(self._upstreams)
        with tempfile.TemporaryDirectory() as folder:
            git(
                Path(folder),
                "clone",
                "-q",
                "--bare",
                f"{self._http.base_url}/{upstream.stem}",
                folder,
            )
            tips = git(Path(folder), "rev-parse", *HOT_BRANCHES).split()
        git(upstream, "rev-list", "--no-walk", *tips)
