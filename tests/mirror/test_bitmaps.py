"""Bitmaps are written after a sync, speed up clones, and never stand in anything's way."""

import contextlib
import random
import re
import shutil
import subprocess
import time

import pytest

from forge.git import bitmaps
from tests.support import damage
from tests.support.effort import seed
from tests.support.kills import RandomKills
from tests.support.repos import Repo
from tests.support.tools import shim, wait_until


def many_files(count, salt):
    return {f"{n % 100}/{salt}{n}": f"{salt}{n}" for n in range(count)}


@pytest.fixture(scope="module")
def large_original(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("large") / "up.git")
    repo.git("config", "core.compression", "0")
    repo.commit(files=many_files(bitmaps.LEAST_OBJECTS, "a"))
    return repo


@pytest.fixture
def large(large_original, forge, tmp_path):
    """An upstream just large enough for bitmaps, mirrored as `up`."""
    shutil.copytree(large_original.path, tmp_path / "up.git")
    repo = Repo(tmp_path / "up.git")
    forge.run("add", repo)
    return repo


def written(forge):
    return list(forge.repository("up").path.glob("bitmaps*/pack/*.bitmap"))


def is_due(forge):
    return any(at and at <= time.time() for (at,) in forge.sql("SELECT due_at FROM bitmap_states"))


def clone_loudly(url, target):
    command = ["git", "clone", "--progress", "--mirror", url, target]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


@contextlib.contextmanager
def held_writer(forge, tmp_path):
    """A `forge sync --due` that has drafted the bitmaps, and goes on when the block ends."""
    held, hold = tmp_path / "held", tmp_path / "hold"
    script = f"""[ "$1" = multi-pack-index ] || exec "$REAL" "$@"
        "$REAL" "$@" || exit
        touch {held}
        while [ -e {hold} ]; do sleep 0.02; done"""
    held.unlink(missing_ok=True)
    hold.touch()
    with forge.spawn(
        "sync", "--due", env={"PATH": shim(tmp_path / "bin", "git", script)}
    ) as writer:
        try:
            wait_until(held.exists)
            yield writer
        finally:
            hold.unlink()


def test_a_small_mirror_needs_none(forge, upstream):
    forge.run("add", upstream)
    assert not is_due(forge)


def test_they_cover_several_packs_and_are_used_by_a_clone(forge, large, tmp_path):
    kept = large.commit("gone")
    forge.run("sync")
    large.delete("refs/heads/gone")
    forge.run("sync")
    assert not written(forge)  # somebody waits for those commands
    forge.run("sync", "--due")
    assert written(forge)
    large.commit()
    forge.run("sync")
    assert not is_due(forge)  # so little is new
    with forge.serve() as server:
        said = clone_loudly(f"{server.url}/up", tmp_path / "c.git")
        assert re.search(r"pack-reused [1-9]", said)  # whole stretches, which only a bitmap allows
        clone = Repo(tmp_path / "c.git")
        clone.git("fsck", "--connectivity-only")
        assert clone.refs() == large.refs()
        assert not clone.has(kept)
        clone.git("fetch", "-q", f"{server.url}/up", kept)
        assert clone.has(kept)
        assert server.fetch("/up/-/raw/main/0/a0").text == "a0"
    large.commit(files=many_files(bitmaps.LEAST_OBJECTS // 10, "b"))
    forge.run("sync")
    assert is_due(forge)


def test_forget_and_sync_do_not_wait_for_them_and_overtake_them(forge, large, tmp_path):
    secret = large.commit("secret")
    forge.run("sync")
    with held_writer(forge, tmp_path) as writer:
        large.delete("refs/heads/secret")
        forge.run("sync")
        forge.run("forget", "up", secret)
    assert writer.returncode == 0
    assert not written(forge)
    forge.run("sync", "--due")
    [index] = forge.repository("up").path.glob("bitmaps/pack/multi-pack-index")
    assert bytes.fromhex(secret) not in index.read_bytes()


def test_a_kill_leaves_them_due_and_a_removal_leaves_nothing(forge, large, tmp_path):
    repository = forge.repository("up").path
    with held_writer(forge, tmp_path) as writer:
        writer.kill()
        writer.wait()
    assert not bitmaps.environment(repository)
    with held_writer(forge, tmp_path) as writer:
        forge.run("remove", "up")
    assert writer.returncode == 0
    assert not repository.exists()


def test_kill_9_at_random_moments(forge, large, tmp_path):
    repository, clone = forge.repository("up").path, tmp_path / "c.git"
    kills = RandomKills(random.Random(seed(14)), (repository / bitmaps.DRAFT_FOLDER).exists)
    with forge.serve() as server:
        for number in kills.rounds():
            if number in (1, 2, 3):  # the new ones replace others; later, this would be too little
                large.commit(files=many_files(bitmaps.LEAST_OBJECTS // 10, f"{number}-"))
            else:
                shutil.rmtree(repository / bitmaps.FOLDER, ignore_errors=True)
            forge.run("sync")
            with forge.spawn("sync", "--due") as writer:
                kills.strike(writer, has_ended=lambda: writer.poll() is not None)
            clone_loudly(f"{server.url}/up", clone)
            Repo(clone).git("fsck", "--connectivity-only")
            assert Repo(clone).refs() == large.refs()
            shutil.rmtree(clone)
            forge.run("sync", "--due")
            assert not bitmaps.are_wanted(repository)
            assert not (repository / bitmaps.DRAFT_FOLDER).exists()
    forge.run("doctor")


def test_doctor_repair_backup_and_gc(forge, large, tmp_path):
    large.commit()
    forge.run("sync")
    forge.run("sync", "--due")
    forge.run("backup", tmp_path / "backup")
    assert not list((tmp_path / "backup").rglob("bitmaps*"))
    damage.overwrite(*written(forge))
    assert ".bitmap is damaged" in forge.attempt("doctor").output
    forge.run("doctor", "--repair")
    forge.run("sync", "--due")
    forge.run("doctor")
    repository = forge.repository("up")
    assert bitmaps.environment(repository.path)
    repository.git("repack", "-adq")
    assert not bitmaps.environment(repository.path)
    assert bitmaps.are_wanted(repository.path)


def test_a_failure_is_reported_once_and_is_no_failure_of_the_mirror(forge, large, tmp_path):
    script = '[ "$1" = multi-pack-index ] && { echo no luck >&2; exit 1; }; exec "$REAL" "$@"'
    path = shim(tmp_path / "bin", "git", script)
    assert "up: bitmaps: git failed: no luck" in forge.fail("sync", "--due", PATH=path)
    forge.run("sync")
    forge.run("sync", "--due", PATH=path)
    assert forge.sql("SELECT failure_count FROM mirrors") == [(0,)]


def test_a_shallow_mirror_gets_none(forge, large_original, tmp_path):
    shallow = tmp_path / "up.git"
    shutil.copytree(large_original.path, shallow)
    tip = Repo(shallow).commit()
    (shallow / "shallow").write_text(f"{tip}\n")
    forge.run("add", shallow)
    assert not is_due(forge)
