import pytest

from forge.git import maintenance
from forge.git.repository import open_repository
from forge.git.trees import find_entry
from tests.support.hosts import http_host


def assert_in_step(forge, upstream):
    mirror = forge.repository("up")
    assert forge.served_refs("up") == mirror.branches_and_tags() == upstream.branches_and_tags()


def test_new_moved_and_deleted_refs_are_followed(forge, upstream):
    for name in ("stays", "goes", "amended"):
        upstream.commit(name)
    upstream.git("tag", "old")
    forge.run("add", upstream)
    upstream.commit()
    upstream.commit("new")
    upstream.rewrite("amended")
    upstream.set_many({"refs/heads/goes": None, "refs/tags/old": None, "refs/pull/1/head": "main"})
    upstream.git("tag", "-a", "-m", "Release", "v1")
    assert forge.run("sync", "-v") == "up: 2 created, 1 advanced, 1 rewritten, 2 deleted\n"
    assert_in_step(forge, upstream)
    assert forge.repository("up").refs("refs/pull") == {}
    assert forge.run("sync", "-v") == "up: up to date\n"


def test_a_renamed_default_branch_is_followed(forge, upstream):
    forge.run("add", upstream)
    upstream.git("branch", "-m", "main", "trunk")
    forge.run("sync")
    assert forge.mirrors()["up"]["default_branch"] == "trunk"
    assert forge.repository("up").git("symbolic-ref", "HEAD") == "refs/heads/trunk"


def test_a_change_of_head_alone_recounts_the_branches(forge, upstream):
    upstream.commit("next")
    forge.run("add", upstream)
    upstream.git("symbolic-ref", "HEAD", "refs/heads/next")
    forge.run("sync")
    rows = forge.sql("SELECT b.name, default_commit_count - shared, ahead FROM branches b, mirrors")
    assert sorted(rows) == [(b"main", 1, 0), (b"next", 0, 0)]


def test_a_dangling_or_detached_head_falls_back_to_a_branch(forge, upstream):
    other = upstream.commit("other")
    upstream.git("symbolic-ref", "HEAD", "refs/heads/unborn")
    forge.run("add", upstream)
    assert forge.mirrors()["up"]["default_branch"] == "main"
    upstream.git("update-ref", "--no-deref", "HEAD", other)
    forge.run("sync")
    assert forge.mirrors()["up"]["default_branch"] == "other"


def test_a_branch_can_become_a_folder_and_back(forge, upstream):
    upstream.commit("a")
    forge.run("add", upstream)
    for old, new in (("a", "a/b"), ("a/b", "a")):
        upstream.git("branch", "-m", old, new)
        forge.run("sync")
        assert_in_step(forge, upstream)


@pytest.mark.parametrize("protocol", ["version=0", "version=2"])
def test_a_push_between_listing_and_fetching_is_no_failure(forge, upstream, tmp_path, protocol):
    with http_host(tmp_path) as host:
        host.protocol = protocol
        forge.run("add", f"{host.url}/up.git")
        upstream.commit()
        listed_after = len(host.logins) + (2 if protocol == "version=2" else 1)

        def push_once(_body):
            if len(host.logins) == listed_after + 1:
                upstream.rewrite("main")
                upstream.git("gc", "-q", "--prune=now")

        host.before = push_once
        forge.run("sync")
    assert_in_step(forge, upstream)


def test_filters_choose_what_is_fetched(forge, upstream):
    tips = {name: upstream.commit(name) for name in ("release/1", "release/wip", "other")}
    upstream.set_many({"refs/tags/v1": "main", "refs/tags/nightly": "main"})
    forge.run("add", upstream, "--branches", "main, release/*", "--branches=!*wip", "--tags=v*")
    assert set(forge.served_refs("up")) == {
        "refs/heads/main",
        "refs/heads/release/1",
        "refs/tags/v1",
    }
    assert not forge.repository("up").has(tips["other"])
    forge.run("edit", "up", "--branches", "", "--tags", "")
    forge.run("sync", "--due")
    assert_in_step(forge, upstream)


@pytest.mark.parametrize(
    ("extra", "deleted", "loss"),
    [
        ([], ["heads/main"], "every ref (1)"),
        (["tags/v1"], ["heads/main"], "every branch (1)"),
        (
            [f"heads/b{n}" for n in range(29)],
            [f"heads/b{n}" for n in range(16)],
            "16 of 30 branches",
        ),
        ([f"tags/v{n}" for n in range(20)], [f"tags/v{n}" for n in range(20)], "20 of 20 tags"),
    ],
    ids=["all", "branches", "most", "tags"],
)
def test_a_mass_deletion_waits_for_the_operator(forge, upstream, extra, deleted, loss):
    upstream.set_many({f"refs/{name}": "main" for name in extra})
    forge.run("add", upstream)
    before = forge.served_refs("up")
    upstream.set_many({f"refs/{name}": None for name in deleted})
    message = forge.fail("sync")
    assert f"would delete {loss}" in message
    assert "forge sync up --allow-deletions" in message
    assert forge.served_refs("up") == forge.repository("up").refs() == before
    assert "needs the name" in forge.fail("sync", "--allow-deletions")
    forge.run("sync", "up", "--allow-deletions")
    assert_in_step(forge, upstream)


def test_deleting_most_of_a_few_branches_is_ordinary(forge, upstream):
    upstream.set_many({f"refs/heads/{name}": "main" for name in "abcd"})
    forge.run("add", upstream)
    upstream.set_many({f"refs/heads/{name}": None for name in "abcd"})
    forge.run("sync")
    assert_in_step(forge, upstream)


def test_packs_are_merged_without_harming_readers(forge, upstream, monkeypatch):
    monkeypatch.setattr(maintenance, "MAX_PACKS", 3)
    first = upstream.git("rev-parse", "main")
    forge.run("add", upstream)
    mirror = forge.repository("up")
    with open_repository(mirror.path) as opened_before:
        assert opened_before.commit(first).subject == "Commit 1"
        for _ in range(8):
            latest = upstream.commit()
            forge.run("sync")
        assert find_entry(opened_before, first, "f").kind == "file"
        assert opened_before.commit(latest).subject == "Commit 9"
    assert len(list(mirror.path.glob("objects/pack/*.pack"))) <= 3
    assert any(mirror.path.glob("objects/info/commit-graphs/*.graph"))
    mirror.git("commit-graph", "verify")


def test_edit_moves_a_mirror_to_a_new_address(forge, upstream, tmp_path):
    forge.run("add", upstream)
    upstream.path = upstream.path.rename(tmp_path / "moved.git")
    upstream.commit()
    forge.fail("sync")
    forge.run("edit", "up", "--upstream", upstream, "--description", "Moved", "--interval", "5m")
    forge.run("sync", "--due")
    assert_in_step(forge, upstream)
    mirror = forge.mirrors()["up"]
    assert (mirror["description"], mirror["interval"], mirror["state"]) == ("Moved", 300, "ok")
