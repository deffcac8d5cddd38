"""Work that `forge remove` overtakes ends quietly, and leaves nothing."""

import subprocess
import threading

import pytest

from forge.base.locks import locked
from forge.config.settings import Settings
from forge.mirror import registry
from forge.store.folder import open_store
from tests.support.github_api import GitHubApi
from tests.support.lfs_host import TRACK_BIN, lfs_host
from tests.support.release_hosts import GitHubReleases
from tests.support.submodules import point
from tests.support.tools import wait_until, waits_for_a_lock


class Pause:
    """Holds a host's answer back until the mirror is gone."""

    def __init__(self):
        self.is_reached, self.is_over = threading.Event(), threading.Event()

    def __call__(self, is_here=True):
        if is_here:
            self.is_reached.set()
            self.is_over.wait(60)

    def remove_during_a_sync(self, forge, name):
        with forge.spawn("sync", name, stderr=subprocess.PIPE) as sync:
            wait_until(self.is_reached.is_set)
            forge.run("remove", name)
            self.is_over.set()
            said = sync.stderr.read()
        assert (sync.returncode, said) == (0, "")
        assert name not in forge.mirrors()
        assert [path for path in forge.data.glob("files/*/*") if path.is_file()] == []
        forge.run("doctor")


@pytest.fixture
def pause():
    return Pause()


@pytest.fixture
def host(tmp_path):
    with lfs_host(tmp_path) as host:
        yield host


def test_an_import_of_pull_requests(forge, upstream, pause):
    with GitHubApi(upstream) as api:
        forge.run("add", upstream, *api.options)
        api.open(1)
        api.before = lambda request: pause(request.path.endswith("/pulls"))
        pause.remove_during_a_sync(forge, "up")


@pytest.mark.parametrize("path", ["/releases", "/signed/"])
def test_an_import_of_releases_or_the_fetch_of_an_asset(forge, upstream, pause, path):
    with GitHubReleases() as api:
        forge.run("add", upstream, *api.options, "--assets", "*")
        api.release("v1", {"a.tgz": b"an asset"})
        api.before = lambda request: pause(path in request.path)
        pause.remove_during_a_sync(forge, "up")


def test_the_fetch_of_an_lfs_object(forge, host, pause):
    repo = host.repo("game")
    repo.commit(files={".gitattributes": TRACK_BIN})
    forge.run("add", f"{host.url}/game.git", "--lfs")
    repo.commit(files={"a.bin": host.add("game", b"an object")})
    host.before_download = lambda _oid: pause()
    pause.remove_during_a_sync(forge, "game")


def test_the_fetch_of_a_submodule(forge, host, pause):
    app, commit = host.repo("app"), host.repo("lib").commit(files={"f": "a library"})
    app.commit()
    forge.run("add", f"{host.url}/app.git", "--submodules")
    app.set("refs/tags/v1", point(app, {"lib": ("../lib.git", commit)}))
    host.before = lambda body: pause(f"want {commit}".encode() in body)
    pause.remove_during_a_sync(forge, "app")


def test_work_that_waits_for_its_turn(forge, upstream):
    with GitHubReleases() as api:
        forge.run("add", upstream, *api.options)
    forge.sql("UPDATE release_states SET next_import_at = 1, cut_offs = 2")
    with locked(forge.data / "locks/cut-off"):
        sync = forge.spawn("sync", "--due", stderr=subprocess.PIPE)
        wait_until(lambda: waits_for_a_lock(sync))
        forge.run("remove", "up")
    with sync:
        said = sync.stderr.read()
    assert (sync.returncode, said) == (0, "")


def test_a_sync_of_all_that_waits_for_the_removals_lock(forge, upstream):
    forge.run("add", upstream)
    settings = Settings(forge.data, forge.database_url)
    with open_store(settings) as store, registry.holding(store, "up") as mirror:
        sync = forge.spawn("sync", stderr=subprocess.PIPE)
        wait_until(lambda: waits_for_a_lock(sync))
        registry.erase(store, mirror)
    with sync:
        said = sync.stderr.read()
    assert (sync.returncode, said) == (0, "")
