"""A sync that dies leaves the old state served, and the next one finishes unaided."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from forge.git import maintenance
from forge.mirror import index
from tests.support.disks import fill, small_disk
from tests.support.effort import scaled, seed
from tests.support.hosts import http_host
from tests.support.kills import RandomKills
from tests.support.owner_hosts import OwnerHost
from tests.support.site import Forge
from tests.support.tools import processes_mentioning, wait_until

KILLS = scaled(6, 200)


def assert_recovers(forge, upstream, served_before):
    assert forge.run("sync") == ""
    mirror = forge.repository("up")
    mirror.git("fsck", "--no-dangling")
    assert forge.served_refs("up") == mirror.branches_and_tags() == upstream.branches_and_tags()
    reachable = {line[:40] for line in mirror.git("rev-list", "--all", "--objects").split("\n")}
    assert set(served_before) <= reachable
    leftovers = ("*.lock", "tmp_*", ".tmp*", "*.keep", "seed")
    assert [file for pattern in leftovers for file in mirror.path.rglob(pattern)] == []


def churn(upstream, rng):
    names = [ref.removeprefix("refs/heads/") for ref in upstream.refs("refs/heads/b*")]
    upstream.commit("main", {"noise": rng.randbytes(300_000)})
    upstream.commit(f"b{rng.random()}")
    upstream.rewrite(names.pop(rng.randrange(len(names))))
    upstream.delete(f"refs/heads/{rng.choice(names)}")
    upstream.git("tag", "-f", "-a", "-m", f"{rng.random()}", "moving", "main")


def test_kill_9_at_random_moments(forge, upstream):
    rng = random.Random(seed(9))
    for number in range(5):
        upstream.commit(f"b{number}")
    forge.run("add", upstream)
    served, durations, kills = set(), [], 0
    while kills < KILLS:
        before = forge.served_refs("up")
        churn(upstream, rng)
        with forge.spawn("sync", start_new_session=True) as sync:
            while not any(forge.data.glob("locks/" + "?" * 64)) and sync.poll() is None:
                time.sleep(0.001)
            started = time.monotonic()
            try:
                # The first run is left alone, to learn how long one takes.
                sync.wait(rng.uniform(0, max(durations)) if durations else None)
                durations = [time.monotonic() - started]
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):  # it has ended after all
                    os.killpg(sync.pid, signal.SIGKILL)
                # The lock's file is left only by a sync that was cut off in the middle.
                sync.wait()
                kills += any(forge.data.glob("locks/" + "?" * 64))
        wait_until(lambda: not processes_mentioning(str(upstream)))
        after = forge.served_refs("up")
        assert after in (before, upstream.branches_and_tags())
        forge.repository("up").git("rev-list", "--objects", "--quiet", *after.values())
        served |= {*before.values(), *after.values(), *forge.repository("up").refs().values()}
        if rng.random() < 0.5:
            churn(upstream, rng)
        assert_recovers(forge, upstream, served)
    assert "ok    up" in forge.attempt("doctor").stdout


def test_kill_9_while_an_owner_is_followed(forge, tmp_path):
    kills = RandomKills(random.Random(seed(9)), lambda: any(forge.data.glob("locks/" + "?" * 64)))
    with http_host(tmp_path / "host", kind=OwnerHost) as host:
        host.create("acme/moving-0")
        forge.run("add", *host.options)
        for number in kills.rounds():
            host.rename(f"acme/moving-{number}", f"acme/moving-{number + 1}")
            # As on GitHub, the old address still answers. A sync may use it before the listing.
            (host.root / f"acme/moving-{number}.git").symlink_to(f"moving-{number + 1}.git")
            host.create(f"acme/a{number}")
            host.create(f"acme/b{number}")
            forge.sql("UPDATE owners SET due_at = 1")
            host.asked.clear()
            with forge.spawn("sync", "--due") as sync:
                wait_until(lambda: host.asked)
                kills.strike(sync, lambda sync=sync: sync.poll() is not None)
            assert forge.run("sync") == ""
            mirrors = forge.mirrors().values()
            assert sorted(each["upstream"] for each in mirrors) == sorted(
                f"{host.url}/{path}.git" for path in host.listed
            )
            assert all(each["owner"] and each["branches"] for each in mirrors)
    assert forge.sql("SELECT name FROM mirrors WHERE pending") == []


@pytest.mark.parametrize(
    ("module", "step"),
    [(index, "move_repository"), (index, "write_rows"), (maintenance, "merge_packs")],
)
@pytest.mark.parametrize("then", ["stays", "moves on", "goes back"])
def test_a_failure_before_each_step(forge, upstream, monkeypatch, module, step, then):
    first = upstream.commit("topic")
    forge.run("add", upstream)
    upstream.rewrite("topic")
    with monkeypatch.context() as patch:
        patch.setattr(module, step, lambda *_: open("/no/such/file"))  # noqa: PTH123, SIM115
        forge.fail("sync")
    tips = {first, *forge.repository("up").refs().values()}
    if then == "moves on":
        upstream.rewrite("topic")
    elif then == "goes back":
        upstream.set("refs/heads/topic", first)
    assert_recovers(forge, upstream, tips)


def test_stale_locks_and_temporary_packs_are_swept(forge, upstream):
    forge.run("add", upstream)
    mirror = forge.repository("up").path
    for name in (
        *("refs/heads/main.lock", "packed-refs.lock", "HEAD.lock", "shallow.lock", "seed/HEAD"),
        *("objects/pack/tmp_pack_x", "objects/info/commit-graphs/commit-graph-chain.lock"),
    ):
        (mirror / name).parent.mkdir(exist_ok=True)
        (mirror / name).touch()
    upstream.commit()
    assert_recovers(forge, upstream, [])


def test_a_ref_changed_by_hand_is_put_right(forge, upstream):
    first = upstream.git("rev-parse", "main")
    upstream.commit()
    forge.run("add", upstream)
    forge.repository("up").set("refs/heads/main", first)
    assert_recovers(forge, upstream, [])


def test_a_deleted_repository_is_fetched_again(forge, upstream):
    upstream.commit("topic")
    upstream.git("tag", "-m", "Release", "v1", "topic")
    forge.run("add", upstream)
    shutil.rmtree(forge.repository("up").path)
    upstream.rewrite("topic")
    upstream.git("tag", "-f", "v1")
    assert_recovers(forge, upstream, [])


def test_a_cut_connection(forge, upstream, tmp_path):
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git")
        before = forge.served_refs("up")
        upstream.rewrite("main", {"noise": random.Random(1).randbytes(500_000)})
        host.cuts_packs = True
        assert "was cut" in forge.fail("sync")
        assert forge.served_refs("up") == before
        host.cuts_packs = False
        assert_recovers(forge, upstream, before.values())


def test_several_syncs_at_once_record_one_change(forge, upstream):
    forge.run("add", upstream)
    before = forge.served_refs("up")
    upstream.rewrite("main")
    syncs = [forge.spawn("sync") for _ in range(3)]
    assert [sync.wait() for sync in syncs] == [0, 0, 0]
    assert forge.sql("SELECT rewritten FROM syncs WHERE NOT first") == [(1,)]
    assert_recovers(forge, upstream, before.values())


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 40 * 2**20) as folder:
        yield folder


@pytest.mark.parametrize("free", [0, 18 * 2**20], ids=["before", "midway"])
def test_a_full_disk(disk, upstream, free):
    forge = Forge(disk / "data")
    forge.run("add", upstream)
    before = forge.served_refs("up")
    upstream.rewrite("main", {"noise": random.Random(1).randbytes(20 * 2**20)})
    with forge.serve() as server:
        archive = server.fetch("/up/archive/main.zip").content
        fill(disk, leaving=free)
        assert "disk is full" in forge.fail("sync")
        assert server.names("/up/-/branches") == ["main"]
        assert server.fetch("/up/archive/main.zip").content == archive
        assert forge.served_refs("up") == before
    (disk / "filler").unlink()
    assert_recovers(forge, upstream, before.values())
