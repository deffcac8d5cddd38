"""The soak's traffic for what comes from a web host: assets, pins, Git LFS, submodules, demands."""

import contextlib
import hashlib
import itertools
import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.soak_clients import WrongAnswerError, expect
from tests.demand.conftest import running_host
from tests.support.file_host import File, file_host
from tests.support.lfs_host import MEDIA_TYPE, TRACK_BIN, oid_of
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import Repo
from tests.support.tools import wait_until
from tests.support.unpack import SUFFIXES, files_from_git, files_of
from tests.support.whole import make_whole, without_folders

_APP, _TOOL = "team/app", "asked/tool"
_CROWD = 3


class Hosted:
    """The upstreams, and their mirrors. `forge` runs a command on the data folder."""

    def __init__(
        self, folder: Path, forge: Callable[..., object], cleanup: contextlib.ExitStack
    ) -> None:
        self.forge = forge
        self.host = cleanup.enter_context(running_host(folder))
        self.slow_host = cleanup.enter_context(file_host(folder))
        self.api = cleanup.enter_context(GitHubReleases())
        self.slow_api = cleanup.enter_context(GitHubReleases())
        self.whole = make_whole(self.host)
        self.tool = self.host.project(_TOOL)
        self.assets = {f"part{n}.tgz": random.randbytes(4**n) for n in range(4, 11)}
        self.pins: dict[str, bytes] = {}

    @property
    def prefix(self) -> str:
        """What is mirrored on demand."""
        return f"{self.host.url}/asked/"

    def mirror(self) -> None:
        self.api.release("v1", self.assets)
        self.forge("add", self.whole.url, "--submodules", "--lfs", *self.api.options)
        self.forge("add", f"{self.host.url}/{_TOOL}")
        moving, download = f"/{_TOOL}/archive/main.tar", f"/{_TOOL}/archive/deleted.zip"
        self.pins[moving] = self.tool.output("archive", "--prefix=tool-main/", "main")
        self.pins[download] = self.host.files[download] = random.randbytes(500_000)
        for path, content in self.pins.items():
            self.forge("pin", self.host.url + path, hashlib.sha256(content).hexdigest())


class Builder:
    """Asks for what a build would."""

    def __init__(self, http: httpx.Client, hosted: Hosted) -> None:
        self._http = http
        self._hosted = hosted
        self._numbers = itertools.count()

    def _get(self, url: str) -> bytes:
        return self._http.get(url).raise_for_status().content

    def asset(self) -> None:
        name, content = random.choice(list(self._hosted.assets.items()))
        release = random.choice(["download/v1", "latest/download"])
        response = self._http.get(f"/{_APP}/releases/{release}/{name}", follow_redirects=True)
        expect(response.raise_for_status().content, content, name)

    def pinned_address(self) -> None:
        path, content = random.choice(list(self._hosted.pins.items()))
        expect(self._get(f"/{self._hosted.host.name}{path}"), content, path)

    def lfs_object(self) -> None:
        """By the batch API, as git-lfs asks, and as a raw file."""
        path = random.choice(["data/model.bin", "bin/tool.bin"])
        _, content = self._hosted.whole.main.files[path]
        wanted = {"oid": oid_of(content), "size": len(content)}
        batch = self._http.post(
            f"/{_APP}.git/info/lfs/objects/batch",
            json={"operation": "download", "objects": [wanted]},
            headers={"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE},
        )
        [found] = batch.raise_for_status().json()["objects"]
        for url in (found["actions"]["download"]["href"], f"/{_APP}/raw/v1/{path}"):
            expect(self._get(url), content, url)

    def archive_with_submodules(self) -> None:
        ref, suffix = random.choice(["main", "v1"]), random.choice(SUFFIXES)
        url = f"/{_APP}/-/archive/{ref}/app-{ref}.{suffix}?submodules=1"
        expect(without_folders(files_of(self._get(url))), self._hosted.whole.main.files, url)

    def new_tag(self) -> None:
        """Asks for a tag before any sync has brought it. It replaces the last such tag."""
        tool, tag = self._hosted.tool, f"nightly-{next(self._numbers)}"
        refs = dict.fromkeys(tool.refs("refs/tags/nightly-*"))
        tool.set_many(refs | {f"refs/tags/{tag}": tool.commit(files={"version": tag})})
        archive = self._get(f"/{_TOOL}/archive/refs/tags/{tag}.tar.gz")
        expect(files_of(archive), files_from_git(tool, tag), tag)

    def typo(self) -> None:
        typo = f"typo{next(self._numbers)}"
        url = random.choice([f"/{_TOOL}/archive/{typo}.zip", f"/asked/{typo}/archive/v1.zip"])
        expect(self._http.get(url).status_code, 404, url)

    def mirror_on_demand(self) -> None:
        """A crowd asks for a repository that has no mirror. That is then removed again."""
        host, name = self._hosted.host, f"asked/new{next(self._numbers)}"
        model = random.randbytes(2_000_000)
        repo = host.project(name, {".gitattributes": TRACK_BIN, "a.bin": host.add(name, model)})
        with ThreadPoolExecutor(_CROWD) as pool:
            for archive in pool.map(self._get, [f"/{name}/archive/v1.tar.gz"] * _CROWD):
                expect(files_of(archive), files_from_git(repo, "v1"), name)
            for content in pool.map(self._get, [f"/{name}/raw/v1/a.bin"] * _CROWD):
                expect(content, model, name)
        host.remove(name, model)
        self._hosted.forge("remove", name)

    def followed_asset(self) -> None:
        """The upstream holds the second half back until the client has some of the first."""
        host, api = self._hosted.slow_host, self._hosted.slow_api
        name, content, go_on = "slow/up", random.randbytes(2_000_000), threading.Event()
        host.files["/big"] = File(content, pause=(len(content) // 2, go_on))
        api.release("v1")
        api.upload("v1", "big", content, browser_download_url=f"{host.url}/big")
        repo = Repo(host.root / f"{name}.git")
        repo.set("refs/tags/v1", repo.commit())
        self._hosted.forge("add", f"{host.url}/{name}.git", *api.options)
        try:
            # If the server has begun the import of releases, `forge add` does not wait for it.
            wait_until(lambda: self._http.get(f"/api/v3/repos/{name}/releases/tags/v1").is_success)
            with self._http.stream("GET", f"/{name}/releases/download/v1/big") as response:
                pieces = response.raise_for_status().iter_bytes()
                start = next(pieces)
                go_on.set()
                if "ETag" in response.headers:
                    raise WrongAnswerError("an asset was not sent while it arrived")
                expect(start + b"".join(pieces), content, "a followed asset")
        finally:
            go_on.set()
            self._hosted.forge("remove", name)
