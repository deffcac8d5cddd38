"""The import of releases, and the options that turn it on."""

import json
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from forge.base.locks import locked
from forge.config.settings import Settings
from forge.db.releases import queries
from forge.store.folder import open_store
from tests.support.release_hosts import NOT_FOUND
from tests.support.rest import Reply, iso, pass_the_reset
from tests.support.tools import wait_until


def stored(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store, store.db.reading() as db:
        return {each.tag: each for each in queries.page(db, 1, 1, 1000, with_deleted=True).items}


def deleted(forge):
    return {tag for tag, release in stored(forge).items() if release.deleted_at}


def latest(forge):
    return [tag for tag, release in stored(forge).items() if release.is_latest]


def statuses_of_a_sync(forge, host):
    host.statuses.clear()
    forge.run("sync")
    return host.statuses


def release_many(host, count):
    host.largest_page = 3
    for number in range(count):
        host.release(f"v{number}")


def test_add_waits_for_an_import_that_another_process_has_in_hand(forge, upstream, github):
    github.release("v1")
    forge.run("list")
    with (
        open_store(Settings(forge.data, forge.database_url)) as store,
        ThreadPoolExecutor(1) as pool,
    ):
        with locked(store.releases_lock("up")):
            adding = pool.submit(forge.run, "add", upstream, "--name", "up", *github.options)
            wait_until(lambda: forge.sql("SELECT 1 FROM mirrors WHERE NOT pending"))
            assert not wait([adding], timeout=1).done
        assert "up: 1 release" in adding.result()


def test_add_ends_with_releases_but_no_drafts_or_unfinished_assets(
    forge, upstream, github, token_file
):
    github.release("v1", {"a.tar.gz": b"a", "empty": b""}, name=None, body=None, author=None)
    github.upload("v1", "half.zip", b"", state="open")
    github.upload("v1", "old.zip", b"old", digest=None, content_type=None)
    github.release("v2-rc", prerelease=True, published_at=None)
    github.release("v3", {"secret": b"s"}, draft=True)
    output = forge.run("add", upstream, *github.options, "--api-token-file", token_file)
    assert "up: 2 releases" in output
    found = stored(forge)
    assert [(tag, each.is_prerelease) for tag, each in found.items()] == [
        ("v2-rc", True),
        ("v1", False),
    ]
    assets = [(each.name, each.size, bool(each.stated_sha256)) for each in found["v1"].assets]
    assert assets == [("a.tar.gz", 1, True), ("empty", 0, True), ("old.zip", 3, False)]
    assert latest(forge) == ["v1"]
    assert not github.downloads
    assert not [request for request in github.requests if "pulls" in request.path]
    assert forge.mirrors()["up"]["pulls"] is None


def test_an_unchanged_list_costs_a_few_conditional_requests(forge, upstream, github, token_file):
    release_many(github, 20)
    forge.run("add", upstream, *github.options, "--api-token-file", token_file)
    assert len(stored(forge)) == 20
    remaining = github.remaining
    assert statuses_of_a_sync(forge, github) == [304] * 4
    assert github.remaining == remaining

    github.releases["v0"]["body"] = "Edited"  # on the seventh page
    del github.releases["v3"]
    for _ in range(2):
        forge.run("sync")
    assert (stored(forge)["v0"].notes, deleted(forge)) == ("Edited", {"v3"})


def test_the_host_says_which_release_is_the_latest(forge, upstream, github):
    release_many(github, 5)
    forge.run("add", upstream, *github.options)
    assert latest(forge) == ["v4"]
    github.chosen_latest = "v0"
    forge.run("sync")
    assert latest(forge) == ["v0"]
    for release in github.releases.values():
        release["prerelease"] = True
    forge.run("sync")
    assert latest(forge) == []


def test_releases_past_the_end_of_a_cut_off_list_stay(forge, upstream, github):
    release_many(github, 6)
    github.most_listed = 6
    forge.run("add", upstream, *github.options)
    for tag in ("v6", "v7", "v8"):
        github.release(tag)
    del github.releases["v4"]
    github.requests.clear()
    forge.run("sync")
    assert 422 in github.statuses
    assert (len(stored(forge)), deleted(forge)) == (9, {"v4"})
    assert [each.path[-7:] for each in github.requests if "/tags/" in each.path] == ["tags/v4"]
    assert forge.mirrors()["up"]["releases"]["last_error"] is None


def test_a_release_that_a_shifting_page_hides_is_not_deleted(forge, upstream, github):
    release_many(github, 7)
    forge.run("add", upstream, *github.options)
    github.release("v7")

    def delete_during_the_walk(request):
        if request.query.get("page") == "2":
            github.releases.pop("v6", None)

    github.before = delete_during_the_walk
    forge.run("sync")
    assert deleted(forge) == set()
    forge.run("sync")
    assert deleted(forge) == {"v6"}


def test_an_empty_list_is_believed_only_after_a_day(forge, upstream, github):
    for tag in ("v1", "v2"):
        upstream.git("tag", tag, "main")
        github.release(tag, {"a": b"a"})
    forge.run("add", upstream, *github.options)
    hidden, github.releases = github.releases, {}
    assert "the API lists no releases" in forge.fail("sync")
    assert deleted(forge) == set()

    [(text,)] = forge.sql("SELECT bookmark FROM release_states")
    aged = json.loads(text) | {"empty_since": int(time.time()) - 86401}
    forge.sql("UPDATE release_states SET bookmark = ?", json.dumps(aged))
    forge.run("sync")
    assert deleted(forge) == {"v1", "v2"}

    github.releases = hidden
    github.releases["v1"]["assets"] = None  # which does not say that there are none
    forge.run("sync")
    assert (deleted(forge), latest(forge)) == (set(), ["v2"])
    assert [asset.gone_at for asset in stored(forge)["v2"].assets] == [None]


def test_a_missing_list_of_assets_deletes_none(forge, upstream, github):
    github.release("v1", {"a": b"a"})
    forge.run("add", upstream, *github.options)
    github.releases["v1"] |= {"assets": None, "body": "Edited"}
    forge.run("sync")
    release = stored(forge)["v1"]
    assert (release.notes, [asset.gone_at for asset in release.assets]) == ("Edited", [None])


@pytest.mark.parametrize("reply", [NOT_FOUND, Reply(b"<html>"), Reply({}, 502)])
def test_a_failed_import_is_shown_and_fails_no_sync(forge, upstream, github, reply):
    github.release("v1")
    forge.run("add", upstream, *github.options)
    github.before = lambda request: reply
    tip = upstream.commit()
    assert "up: releases: the API" in forge.fail("sync")
    assert forge.served_refs("up") == {"refs/heads/main": tip}
    listed = forge.mirrors()["up"]
    assert (listed["state"], listed["releases"]["count"], deleted(forge)) == ("ok", 1, set())
    assert "  releases: the API" in forge.run("list")
    assert "the import of releases fails" in forge.attempt("doctor", "--quick", "up").output
    github.before = lambda request: None
    forge.run("sync")
    assert forge.mirrors()["up"]["releases"]["last_error"] is None


def test_a_rate_limit_pauses_the_walk_which_then_goes_on(forge, upstream, github):
    release_many(github, 14)
    github.remaining = 4
    assert "rate limit ends" in forge.run("add", upstream, *github.options)
    assert len(stored(forge)) == 9
    assert statuses_of_a_sync(forge, github) == []

    github.remaining = 60
    pass_the_reset(forge)
    forge.sql("UPDATE release_states SET paused_until = 1, next_import_at = 1")
    github.requests.clear()
    forge.run("sync", "--due")
    assert len(stored(forge)) == 14
    assert [each.query["page"] for each in github.requests if "page" in each.query] == ["4", "5"]


def test_the_tag_filter_holds_for_releases(forge, upstream, github):
    github.release("v1")
    github.release("nightly", prerelease=True)
    forge.run("add", upstream, *github.options, "--tags", "v*")
    assert set(stored(forge)) == {"v1"}
    forge.run("edit", "up", "--tags", "nightly")
    forge.run("sync")
    assert (set(stored(forge)), deleted(forge)) == ({"v1", "nightly"}, set())


@pytest.mark.parametrize("has_permalink", [True, False])
def test_gitlabs_releases_and_links(forge, upstream, gitlab, has_permalink):
    gitlab.has_permalink = has_permalink
    gitlab.release("rel/1", description=None, author=None)
    gitlab.link("rel/1", "Package", gitlab.package("w/1/w 1.zip", b"p"), "bin/w.zip")
    gitlab.link("rel/1", "Upload", gitlab.upload("u.txt", b"u"))
    gitlab.link("rel/1", "Other's", gitlab.package("x/1/x.zip", b"x", project=99))
    gitlab.link("rel/1", "Manual", "https://docs.example.org/uploads/0123456789abcdef/m.pdf")
    gitlab.link("rel/1", "Script", "javascript:alert(1)")
    gitlab.release("v2", released_at=iso(time.time() + 86400))
    forge.run("add", upstream, *gitlab.options)
    found = stored(forge)
    assert [(tag, each.is_upcoming) for tag, each in found.items()] == [
        ("v2", True),
        ("rel/1", False),
    ]
    assert latest(forge) == ["v2"]  # GitLab's own permalink does not skip an upcoming release
    assert [(each.path, each.place[:16], each.is_external) for each in found["rel/1"].assets] == [
        ("bin/w.zip", "packages/generic", False),
        ("", "uploads/0bfe935e", False),
        ("", "", False),
        ("", "", True),
    ]
    assert statuses_of_a_sync(forge, gitlab) == [304]


def test_the_options(forge, upstream, github):
    github.release("v1", {"a.zip": b"a"})
    assert "name it with --api or --api-url" in forge.fail("add", upstream, "--releases")
    forge.run("add", upstream)
    assert forge.mirrors()["up"]["releases"] is None
    assert "or releases to be on" in forge.fail("edit", "up", *github.options[1:])
    assert "only one of" in forge.fail("edit", "up", "--assets", "*", "--no-assets")

    forge.run("edit", "up", *github.options[1:], "--assets", "*.zip")
    forge.run("sync", "--due")
    state = forge.mirrors()["up"]["releases"]
    assert (state["count"], state["asset_filter"], state["assets_held"]) == (1, ["*.zip"], 1)
    forge.run("edit", "up", "--no-assets")
    assert forge.mirrors()["up"]["releases"]["asset_filter"] == []
    forge.run("edit", "up", "--no-releases")
    assert statuses_of_a_sync(forge, github) == []


def test_forge_toml_declares_releases(forge, upstream, github):
    github.release("v1", {"a.zip": b"a", "b.exe": b"b"})
    table = f'[[mirrors]]\nupstream = "{upstream}"\napi_url = "{github.options[2]}"\n'
    forge.configure(f'{table}releases = true\nassets = ["*.zip"]\n')
    forge.run("sync", "--due")
    assert [bool(asset.sha256) for asset in stored(forge)["v1"].assets] == [True, False]
