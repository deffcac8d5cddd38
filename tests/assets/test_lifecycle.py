"""Who fetches assets, and what the other commands do to them."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.config.settings import Settings
from forge.db.releases import fetches
from forge.jobs.kinds import FETCHES, Work
from forge.jobs.scheduler import Scheduler
from forge.store.folder import open_store
from tests.jobs.runners import running
from tests.support.release_hosts import sha256
from tests.support.site import Forge
from tests.support.tools import wait_until

SECRET = "the-password-is-swordfish"


def store_of(forge):
    return open_store(Settings(forge.data, forge.database_url))


@pytest.mark.parametrize("runner", ["server", "worker"])
def test_a_small_asset_does_not_wait_behind_large_ones(request, tmp_path, upstream, github, runner):
    if runner == "worker":
        forge = Forge(tmp_path / "data", request.getfixturevalue("database_url"))
    else:
        forge = request.getfixturevalue("forge")
    github.release("v1", {"small": b"small"})
    large = [github.upload("v1", f"large{n}", b"", size=2**30)["name"] for n in range(5)]
    forge.run("add", upstream, *github.options)
    held_up, may_end = [], threading.Event()

    def stall_large_ones(asked):
        if "large" in asked.path:
            held_up.append(asked)
            may_end.wait(60)

    github.before = stall_large_ones
    with store_of(forge) as store, store.db.writing() as connection:
        for asset_id in range(2, 2 + len(large)):
            fetches.wish(connection, 1, asset_id, 1)
    with forge.serve() as server, running(forge, runner):
        try:
            wait_until(lambda: len(held_up) >= 4)
            # On a loaded machine the first request may give up before the work has begun.
            wait_until(lambda: server.get("/up/releases/download/v1/small").content == b"small")
            assert forge.mirrors()["up"]["releases"]["assets_failing"] == 0
        finally:
            may_end.set()


def test_a_wish_joins_a_fetch_ahead(github, mirror):
    github.release("v1")
    up = mirror(github, "--assets", "*")
    github.upload("v1", "a", b"shared")
    github.before = lambda asked: asked.path in github.files and wait_until(up.wishes) and None
    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(up.sync)
        wait_until(lambda: github.downloads)
        assert up.fetch("releases/download/v1/a").content == b"shared"
        syncing.result()
    assert len(github.downloads) == 1


def test_wishes_in_a_moving_queue_are_still_waited_for(forge, upstream, github):
    github.release("v1", {"a": b"a", "b": b"b"})
    forge.run("add", upstream, *github.options)
    with store_of(forge) as store:
        with store.db.writing() as connection:
            for asset_id in (1, 2):
                fetches.wish(connection, 1, asset_id, 1)
        started = time.time()
        Scheduler(store, pytest.fail).run_if_due(Work(FETCHES[0], "up asset 1"), lambda _: None)
    [(asset_id, wait_until)] = forge.sql("SELECT asset_id, wait_until FROM asset_fetches")
    assert (asset_id, wait_until > started) == (2, True)


def test_a_fetch_that_keeps_killing_its_process_is_given_up(forge, upstream, github):
    github.release("v1", {"a": b"a"})
    forge.run("add", upstream, *github.options)
    errors = []
    with store_of(forge) as store:
        with store.db.writing() as connection:
            fetches.wish(connection, 1, 1, 1)
        scheduler = Scheduler(store, errors.append)
        for _ in range(3):
            assert [(work.kind, work.name) for work in scheduler.due()] == [
                (FETCHES[0], "up asset 1")
            ]
            forge.sql("UPDATE asset_fetches SET is_running = ?", True)
            assert len(scheduler.recover()) == 1
        assert not scheduler.due()
    assert [error[:27] for error in errors] == ["up asset 1: cut off 3 times"]
    assert "cut off 3 times" in forge.mirrors()["up"]["releases"]["asset_error"]


def test_private_files_are_pinned_through_the_api_with_releases_off(
    forge, upstream, github, gitlab, token_file
):
    github.token = gitlab.token = "hush"
    url = github.release("cli/v1", {"a.zip": b"asset"})["assets"][0]["browser_download_url"]
    gitlab.release("v1")
    link = gitlab.link("v1", "b", gitlab.package("p/1/b", b"package"), "bin/b")
    upload = gitlab.upload("c", b"upload").replace(f"-/project/{gitlab.project_id}", gitlab.project)
    on_gitlab = {link["direct_asset_url"]: b"package", upload: b"upload"}
    for host, files in ((github, {url: b"asset"}), (gitlab, on_gitlab)):
        api = *host.options[1:], "--api-token-file", token_file
        forge.run("add", upstream, "--name", host.project, "--no-releases", *api)
        for each, content in files.items():
            assert "gave other bytes" in forge.fail("pin", each, sha256(b"other"))
            assert "1 downloaded" in forge.run("pin", each, sha256(content))
        assert forge.sql("SELECT * FROM releases") == []
        forge.run("remove", host.project)


@pytest.mark.parametrize("is_pinned_first", [True, False])
def test_a_release_knows_its_pinned_asset(forge, upstream, github, is_pinned_first):
    url = github.release("v1", {"a": b"first"})["assets"][0]["browser_download_url"]
    forge.run("add", upstream, "--name", github.project, *github.options[1:], "--no-releases")
    steps = [("pin", url, sha256(b"first")), ("edit", github.project, "--releases")]
    for step in steps if is_pinned_first else reversed(steps):
        forge.run(*step)
        forge.run("sync")
        if step[0] == "edit" and not is_pinned_first:
            assert "not been fetched" in forge.fail("pin", "--check", url, sha256(b"first"))
    with forge.serve() as server:

        def offered():
            rows = server.page(f"/{github.project}/-/releases").select(".asset")
            contents = [server.fetch(row.select_one("a.ref")["href"]).content for row in rows]
            assert [row.select_one("code").text for row in rows] == [*map(sha256, contents)]
            return contents, server.fetch(f"/{github.project}/releases/latest/download/a").content

        assert offered() == ([b"first"], b"first")
        github.upload("v1", "a", b"second")
        forge.run("sync")
        forge.run("unpin", url)
        forge.run("pin", url, sha256(b"second"))
        assert offered() == ([b"first", b"second"], b"second")
        forge.run("unpin", url)
        assert offered() == ([b"first", b"second"], b"first")
    forge.run("doctor")


def test_backup_restore_move_and_remove(forge, upstream, github, tmp_path, request):
    github.release("v1", {"a": SECRET.encode(), "later": b"later"})
    forge.run("add", upstream, *github.options, "--assets", "a")
    github.upload("v1", "a", b"new")
    forge.run("sync")
    with store_of(forge) as store, store.db.writing() as connection:
        fetches.wish(connection, 1, 2, 1)
    forge.run("backup", tmp_path / "backup")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup", "--sqlite")
    moved = Forge(restored.data, request.getfixturevalue("database_url"))
    moved.run("move-database")
    moved.run("doctor", "up")
    assert moved.mirrors()["up"]["releases"] == forge.mirrors()["up"]["releases"]
    github.release("v2", {"a": b"v2"})
    moved.run("sync")
    with moved.serve() as server:
        assert server.fetch("/up/releases/download/v1/a").text == SECRET
        assert server.fetch(f"/up/releases/download/v1/a?sha256={sha256(b'new')}").text == "new"
        assert server.fetch("/up/releases/latest/download/a").text == "v2"
        assert server.fetch("/up/releases/download/v1/later").text == "later"

    assert forge.files_holding(SECRET)
    forge.run("remove", "up")
    assert not forge.files_holding(SECRET)
    for table in ("releases", "assets", "release_states"):
        assert not forge.sql(f"SELECT 1 FROM {table}")


@pytest.fixture
def leaked(forge, upstream, github):
    """A commit whose tag has a release, with a secret in its notes and its asset."""
    upstream.git("tag", "good", "main")
    github.release("good", {"a": b"good"})
    commit = upstream.commit("leak")
    upstream.set_many({"refs/tags/v1": commit, "refs/heads/leak": None})
    github.release("v1", {"a": SECRET.encode()}, body=SECRET)
    forge.run("add", upstream, *github.options, "--assets", "*")
    upstream.delete("refs/tags/v1")
    return commit


def held(forge):
    return forge.mirrors()["up"]["releases"]["assets_held"]


def test_forget_removes_a_release_that_the_upstream_has_deleted(forge, github, leaked):
    github.releases.clear()  # the other one is deleted too, but its commit is not forgotten
    forge.run("sync")
    assert forge.files_holding(SECRET)
    assert "Removed the release v1, with its notes and assets." in forge.run("forget", "up", leaked)
    assert not forge.files_holding(SECRET)
    assert (len(forge.sql("SELECT tag FROM releases")), held(forge)) == (1, 1)
    forge.run("doctor", "up")


def test_forget_leaves_a_release_that_the_upstream_still_lists(forge, leaked):
    forge.run("sync")
    assert "The release v1 stays" in forge.run("forget", "up", leaked)
    assert held(forge) == 2


def test_forget_removes_an_asset_that_the_upstream_has_replaced(forge, upstream, github, leaked):
    upstream.git("tag", "v1", "main")
    github.upload("v1", "a", b"clean")
    github.releases["v1"]["body"] = "Clean"
    forge.run("sync")
    output = forge.run("forget", "up", leaked)
    assert "Removed the asset v1/a" in output
    assert "The release v1 stays" not in output
    assert not forge.files_holding(SECRET)
    assert held(forge) == 2


def test_expiry_and_a_later_forget_leave_releases_alone(forge, upstream, github, leaked):
    del github.releases["v1"]
    other = upstream.commit("other")
    forge.run("sync")
    forge.sql("UPDATE kept_tips SET kept_at = 1")
    upstream.delete("refs/heads/other")
    forge.run("sync", FORGE_KEEP_TIPS="1d")
    assert not forge.repository("up").has(leaked)
    assert "release" not in forge.run("forget", "up", other)
    assert held(forge) == 2
