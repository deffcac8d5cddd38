"""A backup beside everything that changes a site."""

import itertools
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.backup import files, mirrors
from forge.backup.replica import Replica
from forge.base.locks import locked, locked_if_free
from forge.config.settings import Settings
from forge.mirror import index, registry
from forge.mirror.adding import add_mirror
from forge.mirror.forget import forget
from forge.mirror.sync import sync_locked
from forge.store.folder import open_store
from forge.upstreams.address import parse_upstream
from tests.backup.test_round_trip import SUBSTITUTED
from tests.support.repos import Repo
from tests.support.site import Forge
from tests.support.tools import wait_until


@pytest.fixture
def store(forge):
    """For changes made beside a command: two cannot be run in one process at once."""
    with open_store(Settings(forge.data, forge.database_url)) as opened:
        yield opened


def sync(store, name):
    with registry.holding(store, name) as mirror:
        sync_locked(store, mirror, lambda _progress: None)


def destroy(store, name, commit):
    with registry.holding(store, name) as mirror:
        forget(store, mirror, commit, 0)


def add(store, repo, name):
    add_mirror(store, parse_upstream(str(repo)), name, registry.Choices(), lambda _: None)


def once(monkeypatch, owner, name, action, when=lambda *_: True):
    """Runs the action just before the first fitting call."""
    real, waiting = getattr(owner, name), [action]

    def interrupted(*arguments):
        if waiting and when(*arguments):
            waiting.pop()()
        return real(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    return waiting


def restore_and_check(backup, restored):
    restored.run("restore", backup)
    restored.run("doctor")


def test_backups_amid_forced_pushes_and_all_else_are_each_whole(forge, store, tmp_path):
    repos = {name: Repo(tmp_path / f"{name}.git") for name in ("a", "b", "c")}
    for repo in repos.values():
        repo.commit(files=SUBSTITUTED)
        repo.commit("topic")
        forge.run("add", repo, "--pulls", "--interval", "1s")
    done, rounds = threading.Event(), []

    def churn(name, then):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            old, new = repos[name].git("rev-parse", "topic"), repos[name].rewrite("topic")
            repos[name].set("refs/pull/1/head", new)
            sync(store, name)
            server.fetch(f"/{name}/archive/{new}.tar")
            then(name, old, number)
            rounds.append(name)

    def come_and_go(name, _old, number):
        registry.remove_mirror(store, "guest") if number % 2 else add(store, repos[name], "guest")

    def collect_garbage(name, *_):  # without the lock, so it may lose a race with a sync
        command = ["git", "--git-dir", forge.repository(name).path, "repack", "-adk"]
        subprocess.run(command, capture_output=True, check=False)

    actions = [lambda name, old, _: destroy(store, name, old), come_and_go, collect_garbage]
    with forge.serve() as server, ThreadPoolExecutor(3) as threads:
        churning = [threads.submit(churn, *each) for each in zip(repos, actions, strict=True)]
        try:
            for number in range(4):
                rounds.clear()
                wait_until(lambda: {*rounds} == {*repos} or any(t.done() for t in churning))
                assert forge.attempt("backup", tmp_path / f"backup{number}").output == ""
        finally:
            done.set()
        for thread in churning:
            thread.result()
    states = []
    for number in range(4):
        restored = Forge(tmp_path / f"restored{number}")
        restore_and_check(tmp_path / f"backup{number}", restored)
        assert restored.mirrors().keys() - {"guest"} == repos.keys()
        kept = {path.name for path in restored.data.glob("files/*/*")}
        assert {sha256 for (sha256,) in restored.sql("SELECT sha256 FROM checksums")} == kept
        states.append(restored.served_refs("a")["refs/heads/topic"])
    assert len(set(states)) > 1


def is_pack(source, *_):
    return source.suffix == ".pack"


@pytest.mark.parametrize("change", ["sync", "forget", "replace", "remove"])
def test_a_mirror_can_change_while_its_packs_are_copied(
    forge, store, upstream, backup, restored, monkeypatch, change
):
    secret = upstream.commit("topic", {"f": "leaked"})
    forge.run("add", upstream)
    forge.run("token", "create", "ci", "--mirror", "up")
    upstream.rewrite("topic")

    def meanwhile():  # each would wait for ever if the backup held the lock
        sync(store, "up")
        if change == "forget":
            destroy(store, "up", secret)
        elif change != "sync":
            registry.remove_mirror(store, "up")
        if change == "replace":
            add(store, upstream, "up")

    waiting = once(monkeypatch, files, "copy_file", meanwhile, is_pack)
    monkeypatch.setattr(mirrors, "_MOST_BYTES_UNDER_LOCK", 0)
    forge.run("backup", backup)
    assert not waiting
    restore_and_check(backup, restored)
    assert restored.mirrors() == forge.mirrors()
    assert restored.run("token", "list").split()[7:] == forge.run("token", "list").split()[7:]
    assert len(list(restored.data.glob("repos/*"))) == (change != "remove")
    if change != "remove":
        assert restored.served_refs("up") == upstream.branches_and_tags()
        assert restored.repository("up").has(secret) == (change == "sync")


def test_rows_are_read_without_the_lock_but_as_they_were_under_it(
    forge, store, upstream, backup, restored, monkeypatch
):
    forge.run("add", upstream)
    before = upstream.branches_and_tags()
    upstream.rewrite("main")
    once(monkeypatch, mirrors, "copy_mirror_rows", lambda: sync(store, "up"))
    forge.run("backup", backup)
    restore_and_check(backup, restored)
    assert restored.served_refs("up") == before != forge.served_refs("up")


def test_a_gc_by_hand_and_a_build_need_no_lock_and_lose_nothing(
    forge, store, upstream, backup, restored, monkeypatch
):
    forge.run("add", upstream)
    upstream.set("refs/tags/v1", upstream.commit(files=SUBSTITUTED))
    forge.run("sync")
    repository = forge.repository("up")

    def collect_garbage():
        with locked_if_free(store.lock("up")) as is_free:
            assert not is_free
        repository.git("gc", "--quiet")

    with forge.serve() as server:
        once(monkeypatch, Replica, "copy_ahead", lambda: server.fetch("/up/archive/v1.zip"))
        once(monkeypatch, files, "copy_file", collect_garbage, lambda f, _: f.name == "HEAD")
        forge.run("backup", backup)
    restore_and_check(backup, restored)
    assert len(list(restored.data.glob("repos/1.git/objects/pack/*.pack"))) == 1
    assert len(list(restored.data.glob("files/*/*"))) == 1


def test_a_mirror_that_is_being_synced_holds_up_no_other(forge, store, upstream, backup, restored):
    for name in ("a", "b"):
        forge.run("add", upstream, "--name", name)
    with locked(store.lock("a")):
        process = forge.spawn("backup", backup)
        wait_until(lambda: list(backup.parent.glob(".*/data/repos/2.git/packed-refs")))
        assert "another backup" in forge.fail("backup", backup)
        assert not backup.exists()
    assert process.wait() == 0
    restore_and_check(backup, restored)
    assert list(restored.mirrors()) == ["a", "b"]


def test_after_a_sync_that_died_the_copy_serves_the_rows_and_keeps_the_new_tips(
    forge, upstream, backup, restored, monkeypatch
):
    forge.run("add", upstream)
    before = upstream.branches_and_tags()
    tip = upstream.commit("next")
    upstream.git("symbolic-ref", "HEAD", "refs/heads/next")
    once(monkeypatch, index, "write_rows", lambda: 1 / 0)
    forge.fail("sync")
    (forge.repository("up").path / "objects/pack/tmp_pack_x").write_text("half")
    assert "refs differ" in forge.attempt("doctor").stdout
    forge.run("backup", backup)
    assert not list(backup.rglob("tmp_*"))
    restore_and_check(backup, restored)
    assert restored.repository("up").refs() == before | {f"refs/kept/{tip}": tip}
    assert restored.repository("up").git("symbolic-ref", "HEAD") == "refs/heads/main"
    restored.run("sync")
    assert restored.repository("up").refs() == upstream.branches_and_tags()


@pytest.mark.parametrize(
    ("lost", "said"), [("", "repos/1.git is missing"), ("objects/pack", "tips are missing")]
)
def test_a_damaged_mirror_is_named_and_stops_no_backup(
    forge, upstream, backup, restored, lost, said
):
    for name in ("a", "b"):
        forge.run("add", upstream, "--name", name)
    shutil.rmtree(forge.repository("a").path / lost)
    result = forge.attempt("backup", backup)
    assert result.exit_code == 1
    assert f"a: {said}" in result.stderr
    restored.run("restore", backup)
    restored.run("doctor", "b")
    restored.run("sync")
    restored.run("doctor")
