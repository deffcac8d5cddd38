"""The index of pointers, and the objects that come without anyone asking."""

import pytest

from forge.base.errors import CommandError
from forge.git import ref_writing
from forge.mirror.lfs import index, planning
from tests.lfs.fetching.conftest import oids
from tests.support.lfs_host import SPENT_QUOTA, oid_of, pointer_text, pointer_to


def test_tips_are_fetched_and_all_history_is_indexed(game):
    game.commit(b"old")
    tagged = game.commit(b"tagged")
    game.repo.git("tag", "-m", "One", "v1", tagged)
    game.commit(b"new", b"shared")
    game.commit(b"side", branch="side")
    game.repo.set("refs/pull/1/head", game.commit(b"pull", branch="fork"))
    game.repo.delete("refs/heads/fork")

    assert "4 Git LFS objects held (19 bytes)" in game.add("--pulls")
    ahead = oids(b"tagged", b"new", b"shared", b"side")
    assert game.held() == ahead
    assert game.indexed() == ahead | oids(b"old", b"pull")
    assert [set(batch) for batch in game.host.batches] == [ahead]
    assert game.state == {"held": 4, "bytes": 19, "waiting": 0, "failing": 0, "last_error": None}
    assert game.forge.sql("SELECT part FROM lfs_jobs") == []


def test_a_sync_looks_only_at_what_is_new(game, monkeypatch):
    game.commit(b"old")
    game.commit(b"first")
    game.add()
    found, search = [], index.new_pointers

    def noting(*arguments):
        for blob_id, pointer in search(*arguments):
            found.append(pointer.oid)
            yield blob_id, pointer

    monkeypatch.setattr(index, "new_pointers", noting)
    tip = game.commit(b"second")
    game.forge.run("sync")
    assert found == [oid_of(b"second")] == game.host.batches[-1]
    assert game.forge.sql("SELECT object_id FROM lfs_tips") == [(tip,)]

    monkeypatch.setattr(planning, "blobs_in_trees", None)
    assert game.forge.attempt("sync").output == ""
    assert (len(found), len(game.host.batches)) == (1, 2)


def test_pointers_are_indexed_before_a_clone_can_see_them(game, monkeypatch):
    game.add()
    game.commit(b"new")
    seen, write_refs = [], ref_writing.write_refs
    monkeypatch.setattr(
        ref_writing, "write_refs", lambda *args: (seen.append(game.indexed()), write_refs(*args))
    )
    game.forge.run("sync")
    assert seen == [oids(b"new")]


def test_turning_it_on_later_and_off_again(game):
    game.commit(b"old")
    game.commit(b"one")
    game.add("--no-lfs")
    assert (game.indexed(), game.state) == (set(), None)

    game.forge.run("edit", "game", "--lfs")
    game.cron()
    assert (game.indexed(), game.held()) == (oids(b"old", b"one"), oids(b"one"))

    game.forge.run("edit", "game", "--no-lfs")
    game.commit(b"two")
    game.cron()
    assert game.held() == oids(b"one")

    game.forge.run("edit", "game", "--lfs")
    game.cron()
    assert game.held() == oids(b"one", b"two")


def test_a_failure_to_index_fails_no_sync_and_is_made_good(game, monkeypatch):
    def fail(*_):
        raise CommandError("git failed: out of luck")

    tip = game.commit(b"one")
    with monkeypatch.context() as patch:
        patch.setattr(index, "new_pointers", fail)
        assert "cannot index all pointers: git failed: out of luck" in game.add()
    assert game.forge.served_refs("game") == {"refs/heads/main": tip}
    assert "out of luck" in game.forge.run("list")

    game.forge.run("sync")
    assert (game.held(), game.state["last_error"]) == (oids(b"one"), None)


def test_a_pull_request_cannot_use_up_the_index(game, monkeypatch):
    monkeypatch.setattr(index, "MAX_POINTERS", 4)
    game.repo.set("refs/pull/1/head", game.commit(b"a", b"b", b"c", b"d", branch="fork"))
    game.repo.delete("refs/heads/fork")
    assert "there are more than 2" in game.add("--pulls")
    game.commit(b"1", b"2", b"3", b"4")
    game.forge.run("sync")
    assert game.held() == oids(b"1", b"2", b"3", b"4")


@pytest.mark.parametrize("stated", [3, 5, 10**17])
def test_a_lying_pointer_does_not_block_the_true_one(game, stated):
    game.commit(b"true")
    game.repo.commit("liar", {"lie.bin": pointer_to(oid_of(b"true"), stated)})
    game.add()
    assert game.path(b"true").read_bytes() == b"true"
    assert (game.state["held"], game.state["failing"]) == (1, 1)


def test_a_missing_object_is_reported_once_and_retried_later(game):
    game.commit(b"here")
    game.repo.commit(files={"lost.bin": pointer_text(b"lost")})
    said = game.add()
    assert "1 Git LFS object held (4 bytes), 1 failed" in said
    assert f"warning: Git LFS: cannot fetch {oid_of(b'lost')}" in said
    assert "Object does not exist" in game.forge.run("list")
    assert game.forge.mirrors()["game"]["state"] == "ok"

    game.forge.run("sync")
    assert len(game.host.batches) == 1
    game.forge.sql("UPDATE lfs_fetches SET ahead_at = 1")
    game.forge.sql("UPDATE lfs_jobs SET due_at = 1")
    assert game.cron() == ""
    assert game.forge.sql("SELECT failures FROM lfs_fetches") == [(2,)]

    game.repo.commit(files={"lost.bin": None})
    game.forge.run("sync")
    assert (game.state["failing"], game.state["last_error"]) == (0, None)


def test_a_spent_quota_costs_one_request_and_a_named_sync_tries_again(game):
    game.commit(*(b"%d" % number for number in range(101)))
    game.host.refusal = SPENT_QUOTA
    assert "quota is spent" in game.add()
    assert (game.state["failing"], len(game.host.batches)) == (101, 1)
    game.forge.run("sync")
    assert len(game.host.batches) == 1

    game.host.refusal = None
    assert "101 Git LFS objects held" in game.forge.run("sync", "-v", "game")


@pytest.mark.parametrize("setting", ["download_max_size", "lfs_mirror_size"])
def test_what_is_past_a_limit_is_refused_without_a_request(game, setting):
    game.commit(b"s" * 600, b"l" * 1100)
    assert setting in game.add(**{f"FORGE_{setting.upper()}": "1KiB"})
    assert game.host.batches == [[oid_of(b"s" * 600)]]
    assert "2 Git LFS objects held" in game.forge.run("sync", "-v", "game")


def test_objects_that_fit_alone_do_not_pass_the_limit_together(game):
    game.commit(b"a" * 400, b"b" * 500, b"c" * 600)
    game.add(FORGE_LFS_MIRROR_SIZE="1KiB")
    assert (game.state["bytes"], game.state["failing"]) == (900, 1)
