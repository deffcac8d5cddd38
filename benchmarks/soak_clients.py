"""The soak's traffic. Each step checks what it got against the upstream, or raises."""

import base64
import hashlib
import io
import random
import subprocess
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from prometheus_client.parser import text_string_to_metric_families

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
_PATCHES = (
    ("/commit/{}.patch", "format-patch", "--stdout", "--no-signature"),
    ("/commit/{}.diff", "diff"),
    ("/-/commit/{}.patch", "format-patch", "--stdout", "--signature=GitLab"),
    ("/-/commit/{}.diff", "diff", "--full-index"),
)
_JOBS = 4


class WrongAnswerError(Exception):
    pass


def expect(got: object, right: object, what: str) -> None:
    if got != right:
        raise WrongAnswerError(f"{what} gave {got!r:.100}, not {right!r:.100}")


def _output(upstream: Path, *arguments: str) -> bytes:
    return subprocess.check_output(["git", "--git-dir", str(upstream), *arguments])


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
    def __init__(self, http: httpx.Client, upstreams: list[Path], token: str) -> None:
        self._http = http
        self._token = {"Authorization": f"Bearer {token}"}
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
        right = _output(upstream, "archive", "--prefix=top/", commit_id)
        if _files(response.content) != _files(right):
            raise WrongAnswerError(f"{response.url} does not hold {commit_id}")

    def followed_archive(self) -> None:
        """By a page's link, which is sent while it is built. Two clients share the build."""
        upstream, branch, commit_id = self._hot_tip()
        stem = f"{upstream.stem}-{branch.replace('/', '-')}"
        link = f"/-/archive/{branch}/{stem}.{random.choice(_SUFFIXES)}?commit={commit_id}"
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(self._get, [upstream] * 2, [link] * 2)
        self._compare(first, upstream, commit_id)
        expect(second.content, first.content, link)

    def clone(self) -> None:
        self._clone(random.choice(self._upstreams), HOT_BRANCHES)

    def identical_fetches(self) -> None:
        """As the jobs of one pipeline make them."""
        upstream, branch = random.choice(self._upstreams), random.choice(HOT_BRANCHES)
        options = "--depth=1", f"--branch={branch}"
        with ThreadPoolExecutor(_JOBS) as pool:
            list(pool.map(lambda _: self._clone(upstream, (branch,), *options), range(_JOBS)))

    def _clone(self, upstream: Path, branches: tuple[str, ...], *options: str) -> None:
        """Git hashes every object that it receives, and checks that none is missing."""
        url = f"{self._http.base_url}/{upstream.stem}"
        with tempfile.TemporaryDirectory() as folder:
            git(Path(folder), "clone", "-q", "--bare", *options, url, folder)
            tips = git(Path(folder), "rev-parse", *branches).split()
        git(upstream, "rev-list", "--no-walk", *tips)

    def _hot_tip(self) -> tuple[Path, str, str]:
        """A branch, with the commit at which the mirror has it."""
        upstream, branch = random.choice(self._upstreams), random.choice(HOT_BRANCHES)
        found = self._json(f"/api/v3/repos/soak/{upstream.stem}/git/ref/heads/{branch}")
        return upstream, branch, found["object"]["sha"]

    def _json(self, url: str) -> Any:
        return self._http.get(url).raise_for_status().json()

    def _some_file(self) -> tuple[Path, str, str, bytes]:
        upstream, _, commit_id = self._hot_tip()
        paths = git(upstream, "ls-tree", "-r", "--name-only", commit_id).split()
        path = random.choice(["hot.txt", random.choice(paths)])
        return upstream, commit_id, path, _output(upstream, "show", f"{commit_id}:{path}")

    def patch(self) -> None:
        upstream, _, commit_id = self._hot_tip()
        path, *recipe = random.choice(_PATCHES)
        right = _output(upstream, "-c", "core.abbrev=7", *recipe, f"{commit_id}~..{commit_id}")
        expect(self._get(upstream, path.format(commit_id)).content, right, path)

    def raw_file(self) -> None:
        upstream, commit_id, path, content = self._some_file()
        url = f"{random.choice(['/raw', '/-/raw'])}/{commit_id}/{path}"
        expect(self._get(upstream, url).content, content, url)

    def gitlab_api(self) -> None:
        upstream, commit_id, path, content = self._some_file()
        api = f"/api/v4/projects/{upstream.stem}/repository"
        file = self._json(f"{api}/files/{quote(path, safe='')}?ref={commit_id}")
        expect(base64.b64decode(file["content"]), content, f"{api}/files")
        log = [each["id"] for each in self._json(f"{api}/commits?ref_name={commit_id}")]
        expect(log, git(upstream, "rev-list", "-20", commit_id).split(), f"{api}/commits")

    def github_api(self) -> None:
        upstream, commit_id, path, content = self._some_file()
        api = f"/api/v3/repos/soak/{upstream.stem}"
        file = self._json(f"{api}/contents/{path}?ref={commit_id}")
        expect(base64.b64decode(file["content"]), content, f"{api}/contents")
        log = [each["sha"] for each in self._json(f"{api}/commits?sha={commit_id}")]
        expect(log, git(upstream, "rev-list", "-30", commit_id).split(), f"{api}/commits")

    def status(self) -> None:
        """The page names the largest mirrors, and the metrics know of no trouble."""
        page, metrics = (
            self._http.get(url, headers=self._token).raise_for_status().text
            for url in ("/-/status", "/-/metrics")
        )
        if not any(f'href="/{upstream.stem}' in page for upstream in self._upstreams):
            raise WrongAnswerError("the status page names no mirror")
        gauges = {each.name: each.samples for each in text_string_to_metric_families(metrics)}
        failures = {s.labels["mirror"]: s.value for s in gauges["forge_mirror_sync_failures"]}
        expect({failures[upstream.stem] for upstream in self._upstreams}, {0}, "the failures")
        expect([s.labels for s in gauges["forge_troubles"] if s.value], [], "the troubles")
