"""`--freeze-tags`."""

import pytest

from tests.support.repos import Repo, git
from tests.support.site import text_of

V1 = "refs/tags/v1"


def history_of(forge, name="up"):
    """What happened to tags, oldest first."""
    rows = forge.sql(
        "SELECT ref, action, old_id, new_id, frozen FROM ref_changes c, mirrors m"
        " WHERE m.id = mirror_id AND m.name = ? ORDER BY sync_id, ref",
        name,
    )
    return [tuple(row[1:]) for row in rows if bytes(row[0]).startswith(b"refs/tags/")]


def tags_of(forge):
    served = {ref: tip for ref, tip in forge.served_refs("up").items() if "/tags/" in ref}
    assert served == forge.repository("up").refs("refs/tags")
    return served


@pytest.fixture
def first(forge, upstream):
    """The commit of the frozen tag v1, which is on no branch."""
    commit = off_branch(upstream)
    upstream.set(V1, commit)
    forge.run("add", upstream, "--freeze-tags")
    return commit


def off_branch(upstream):
    commit = upstream.commit("side")
    upstream.delete("refs/heads/side")
    return commit


def test_a_moved_tag_stays_in_pages_archives_clones_and_the_api(
    shared, server, publish, upstream, tmp_path
):
    upstream.git("tag", "-m", "First", "v1", first := upstream.commit())
    name = publish(upstream, "--freeze-tags")
    archive = server.fetch(f"/{name}/archive/v1.tar.gz").content
    upstream.git("tag", "-f", "-m", "Second", "v1", second := off_branch(upstream))
    shared.run("sync", name)

    assert server.fetch(f"/{name}/archive/v1.tar.gz").content == archive
    project = f"/api/v4/projects/{name.replace('/', '%2F')}"
    assert server.fetch(f"{project}/repository/tags/v1").json()["commit"]["id"] == first
    git("clone", "-q", "--bare", f"{server.url}/{name}", tmp_path / "clone")
    assert Repo(tmp_path / "clone").git("rev-parse", "v1^{}") == first

    page = server.page(f"/{name}/-/tags/v1")
    [notice] = page.select(".notice")
    assert "The upstream moved this tag just now. Tags are frozen here" in text_of(notice)
    assert second in server.get(notice.a["href"], follow_redirects=True).text
    assert "Where this tag pointed before" not in page.text
    row = server.page(f"/{name}/-/history").select_one(".row")
    assert [badge.text for badge in row.select(".badge")] == ["moved", "frozen here"]
    assert "no longer kept" not in row.text

    upstream.delete(V1)
    shared.run("sync", name)
    assert "The upstream deleted this tag" in server.page(f"/{name}/-/tags/v1").text
    assert server.fetch(f"/{name}/archive/v1.tar.gz").content == archive
    # The address has only ever given one file, so a download may be resumed.
    server.fetch(f"/{name}/archive/v1.tar.gz", 206, headers={"Range": "bytes=10-"})


def test_the_history_has_each_change_of_the_upstream_once(forge, upstream, first):
    second, third = off_branch(upstream), off_branch(upstream)
    for target in (second, second, None, None, third, first, first):
        upstream.set_many({V1: target})
        upstream.commit()  # so that every sync has work
        forge.run("sync", "up")
        assert tags_of(forge) == {V1: first}
    assert history_of(forge) == [
        ("rewritten", first, second, True),
        ("deleted", second, None, True),
        ("created", None, third, True),
        ("rewritten", third, first, True),
    ]
    assert forge.sql("SELECT drifted_at, moved_at FROM tags") == [(None, None)]
    assert set(forge.repository("up").refs("refs/kept").values()) == {second, third}
    forge.run("doctor", "up")


def test_switching_it_off_follows_the_upstream_again(forge, upstream, first):
    upstream.set("refs/tags/gone", first)
    forge.run("sync", "up")
    upstream.set_many({V1: (second := off_branch(upstream)), "refs/tags/gone": None})
    forge.run("sync", "up")
    forge.run("doctor", "--rebuild-index", "up")
    assert forge.sql("SELECT count(drifted_at) FROM tags") == [(2,)]

    forge.run("edit", "up", "--no-freeze-tags")
    forge.run("sync", "up")
    assert tags_of(forge) == {V1: second}
    assert history_of(forge)[-2:] == [
        ("deleted", first, None, False),
        ("rewritten", first, second, False),
    ]
    assert forge.sql("SELECT count(drifted_at), count(moved_at) FROM tags") == [(0, 1)]
    assert first in forge.repository("up").refs("refs/kept").values()


def test_deleting_many_frozen_tags_is_no_mass_deletion(forge, upstream):
    tags = dict.fromkeys((f"refs/tags/t{n}" for n in range(30)), upstream.commit())
    upstream.set_many(tags)
    forge.configure(f"[[mirrors]]\nupstream = '{upstream}'\nfreeze_tags = true\n")
    forge.run("sync")
    assert forge.mirrors()["up"]["freeze_tags"]
    upstream.set_many(dict.fromkeys(tags))
    forge.run("sync", "up")
    assert tags_of(forge) == tags
    assert len(history_of(forge)) == 30

    upstream.delete("refs/heads/main")
    assert "this sync would delete every ref" in forge.fail("sync", "up")


@pytest.mark.parametrize(("old", "new"), [("v1", "v1/x"), ("v1/x", "v1")])
def test_a_new_tag_gives_way_if_git_cannot_have_both(forge, upstream, tmp_path, old, new):
    upstream.set(f"refs/tags/{old}", commit := upstream.commit())
    forge.run("add", upstream, "--freeze-tags")
    upstream.delete(f"refs/tags/{old}")
    upstream.set(f"refs/tags/{new}", commit)
    forge.run("sync", "up")
    assert tags_of(forge) == {f"refs/tags/{old}": commit}
    assert f"in the way: refs/tags/{new}" in forge.mirrors()["up"]["warning"]


def test_forget_names_the_way_out(forge, upstream, first):
    upstream.delete(V1)
    forge.run("sync", "up")
    refusal = forge.fail("forget", "up", first)
    assert "forge edit up --tags '!TAG'" in refusal
    assert "forge edit up --no-freeze-tags" in refusal

    forge.run("edit", "up", "--tags", "!v1")
    forge.run("sync", "up")
    forge.run("forget", "up", first)
    assert not forge.repository("up").has(first)


def test_a_forgotten_target_of_the_upstream_does_not_come_back(forge, upstream, first):
    upstream.set(V1, secret := off_branch(upstream))
    forge.run("sync", "up")
    forge.run("forget", "up", secret)
    upstream.commit()
    forge.run("sync", "up")
    assert not forge.repository("up").has(secret)

    upstream.delete(V1)  # the history describes a tip that is gone
    forge.run("sync", "up")
    assert history_of(forge)[-1] == ("deleted", secret, None, True)
    forge.run("doctor", "up")
