"""Git LFS objects through forget, expiry, remove, doctor, backups, moves and kills."""

import random
import subprocess

import pytest

from tests.lfs.fetching.conftest import oids
from tests.support.effort import seed
from tests.support.kills import RandomKills
from tests.support.lfs_host import TRACK_BIN, oid_of, pointer_to
from tests.support.site import Forge
from tests.support.tools import shim

SECRET = b"the leaked secret"


@pytest.fixture
def leak(game):
    """The id of a commit that is mirrored, and that the upstream has since withdrawn."""
    base = game.commit(b"stays")
    leaked = game.commit(b"stays", SECRET)
    game.add()
    game.repo.set("refs/heads/main", base)
    game.forge.run("sync")
    assert game.held() == oids(b"stays", SECRET)
    return leaked


def traces(game):
    return game.forge.files_holding(SECRET.decode()) + game.forge.files_holding(oid_of(SECRET))


@pytest.mark.parametrize("option", ["--lfs", "--no-lfs"])
def test_forget_takes_the_objects_of_its_commits_alone(game, leak, option):
    game.forge.run("edit", "game", option)
    game.forge.run("forget", "game", leak)
    assert game.held() == game.indexed() == oids(b"stays")
    assert traces(game) == []
    game.forge.run("doctor", "game")


def test_expiry_takes_them_too(game, leak):
    game.forge.sql("UPDATE kept_tips SET kept_at = 1")
    game.forge.run("sync", FORGE_KEEP_TIPS="1d")
    assert game.held() == game.indexed() == oids(b"stays")
    assert not game.path(SECRET).exists()


def test_forgetting_a_lie_spares_the_true_object(game):
    game.commit(b"true")
    lie = game.repo.commit("liar", {"lie.bin": pointer_to(oid_of(b"true"), 99)})
    game.add()
    game.repo.delete("refs/heads/liar")
    game.forge.run("sync")
    game.forge.run("forget", "game", lie)
    assert game.path(b"true").read_bytes() == b"true"
    assert game.forge.sql("SELECT size FROM lfs_pointers") == [(4,)]


def test_forget_and_a_sync_pass_a_download_in_flight(game):
    game.add()
    base, leaked = game.repo.git("rev-parse", "main"), game.commit(SECRET)
    with game.stalling(SECRET) as asked:
        fetching = game.forge.spawn("sync", stderr=subprocess.DEVNULL)
        assert asked.wait(60)
        game.repo.set("refs/heads/main", base)
        game.forge.run("sync")
        game.forge.run("forget", "game", leaked)
    assert fetching.wait() == 0
    assert game.held() == set()
    assert traces(game) == []


def test_forget_removes_an_unfinished_download(game):
    content = SECRET * 1000
    base, leaked = game.repo.git("rev-parse", "main"), game.commit(content)
    game.host.cuts = [100] + [0] * 20
    game.add()
    assert game.forge.files_holding(SECRET.decode())
    game.repo.set("refs/heads/main", base)
    game.forge.run("sync")
    game.forge.run("forget", "game", leaked)
    assert game.forge.files_holding(SECRET.decode()) == []


def test_a_file_stays_until_its_last_mirror_is_removed(game):
    game.commit(b"shared")
    game.add()
    game.add("--name", "twin")
    game.forge.run("remove", "game")
    assert game.path(b"shared").exists()
    game.forge.run("remove", "twin")
    assert (game.path(b"shared").exists(), game.indexed()) == (False, set())


def test_doctor_finds_broken_objects_and_fetches_them_again(game):
    game.commit(b"lost", b"damaged", b"sound")
    game.add()
    game.path(b"lost").unlink()
    game.path(b"damaged").write_bytes(b"DAMAGED")
    said = game.forge.attempt("doctor", "game").output
    assert f"{oid_of(b'lost')}, is missing; restore it from a backup, or run" in said
    assert f"{oid_of(b'damaged')}, is damaged" in said

    game.host.refusal = 403, "Not today"
    failed = game.forge.attempt("doctor", "--repair", "game")
    assert (failed.exit_code, "Not today" in failed.output) == (1, True)
    game.host.refusal = None
    game.forge.run("doctor", "--repair", "game")
    assert set(game.host.batches[-1]) == oids(b"lost", b"damaged")
    assert game.path(b"damaged").read_bytes() == b"damaged"


def test_a_backup_comes_back_without_the_upstream(game, tmp_path):
    game.commit(b"old")
    game.commit(b"new")
    game.add()
    game.host.stop()
    game.forge.run("backup", tmp_path / "backup")
    state, game.forge = game.state, Forge(tmp_path / "restored")
    game.forge.run("restore", tmp_path / "backup")
    assert (game.state, game.indexed()) == (state, oids(b"old", b"new"))
    assert game.path(b"new").read_bytes() == b"new"


def test_a_search_that_is_killed_is_made_again(game, tmp_path):
    game.add()
    game.commit(b"old")
    game.commit(b"new")
    killer = 'case "$*" in *"--batch=%(objectname) %(objectsize)") kill -9 $PPID; exit 1; esac'
    path = shim(tmp_path / "bin", "git", f'{killer}\nexec "$REAL" "$@"')
    assert game.forge.spawn("sync", env={"PATH": path}).wait() == -9
    game.forge.run("sync")
    assert (game.indexed(), game.held()) == (oids(b"old", b"new"), oids(b"new"))


def test_a_fetch_that_is_killed_is_finished_by_cron(game):
    game.add()
    rng, drafts = random.Random(seed(1)), game.forge.data / "files/incoming"
    kills = RandomKills(rng, lambda: any(drafts.glob("*")))
    for _ in kills.rounds():
        contents = [rng.randbytes(300_000) for _ in range(20)]
        game.commit(*contents)
        process = game.forge.spawn("sync")
        kills.strike(process, lambda process=process: process.poll() is not None)
        game.forge.run("doctor", "game")

        game.cron()
        assert [game.path(each).read_bytes() for each in contents] == contents
        assert not kills.has_draft()
        game.forge.run("doctor")


def test_a_pinned_commit_on_no_branch_is_indexed_and_fetched(game):
    game.add()
    loose = game.commit(b"pinned", branch="fork")
    game.repo.delete("refs/heads/fork")
    game.repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
    raw = f"{game.host.url}/game/raw/{loose}/.gitattributes"
    game.forge.run("pin", raw, oid_of(TRACK_BIN.encode()))
    assert game.indexed() == oids(b"pinned")
    game.cron()
    assert game.path(b"pinned").read_bytes() == b"pinned"
