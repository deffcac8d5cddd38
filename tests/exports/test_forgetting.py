"""What either site has forgotten stays so, and an export destroys nothing of another mirror's."""

import hashlib

import pytest

from forge.records.exports import Item
from tests.exports.conftest import all_bytes, rewrite, sha256
from tests.support.submodules import point

SUBSTITUTED = {".gitattributes": "v export-subst", "v": "$Format:%D$"}


def test_later_pins_and_archives_do_not_bring_back_what_was_forgotten_inside(
    outside, inside, export, upstream
):
    leak = upstream.commit("oops", {"id_rsa": "a leaked key", **SUBSTITUTED})
    outside.run("add", upstream, "--name", "acme/up")
    upstream.delete("refs/heads/oops")
    outside.run("sync")
    inside.run("import", first := export())
    inside.run("forget", "acme/up", leak)
    outside.run("pin", f"https://github.com/acme/up/raw/{leak}/id_rsa", sha256(b"a leaked key"))
    with outside.serve() as site:
        site.fetch(f"/acme/up/archive/{leak}.tar")
    inside.run("import", export("--since", first))
    assert not inside.files_holding("a leaked key")
    assert inside.sql("SELECT url FROM pins") == []
    inside.run("doctor")


def test_an_import_tells_what_it_has_destroyed(outside, inside, export, upstream):
    leak = upstream.commit("oops", {"id_rsa": "a leaked key"})
    outside.run("add", upstream, "--name", "acme/up")
    inside.run("import", first := export())
    url = f"https://github.com/acme/up/raw/{leak}/id_rsa"
    inside.run("pin", url, sha256(b"a leaked key"))
    upstream.delete("refs/heads/oops")
    outside.run("sync")
    outside.run("forget", "acme/up", leak)
    said = inside.run("import", second := export("--since", first)).splitlines()
    assert said[1:3] == [f"Forgot {leak}, as the other site has.", f"The pin of {url} has ended."]
    upstream.commit()
    outside.run("sync")
    assert "Forgot" not in inside.run("import", export("--since", second))


def test_a_forget_reaches_a_pull_request_that_came_by_a_restore(outside, inside, export, upstream):
    leak = upstream.commit("oops", {"id_rsa": "a leaked key"})
    upstream.set("refs/pull/1/head", leak)
    upstream.delete("refs/heads/oops")
    for site in (inside, outside):
        site.run("add", upstream, "--pulls")
    upstream.delete("refs/pull/1/head")
    outside.run("sync")
    outside.run("forget", "up", leak)
    assert "it now follows exports" in inside.attempt("import", export()).stderr
    assert not inside.repository("up").has(leak)
    inside.run("doctor")


def test_a_forget_takes_lfs_objects_of_a_mirror_without_the_option(outside, inside, export, host):
    repo = host.project("acme/a", {".gitattributes": "*.bin filter=lfs"})
    leak = repo.commit(files={"key.bin": host.add("acme/a", b"a leaked key")})
    outside.run("add", f"{host.url}/acme/a", "--lfs")
    outside.run("edit", "acme/a", "--no-lfs")
    inside.run("import", first := export())
    assert inside.files_holding("a leaked key")
    repo.set("refs/heads/main", repo.git("rev-parse", "v1"))
    outside.run("sync")
    outside.run("forget", "acme/a", leak)
    inside.run("import", export("--since", first))
    assert not inside.files_holding("a leaked key")
    assert b"a leaked key" not in all_bytes(export("--archives"))


@pytest.fixture
def leak(host):
    """A commit of acme/lib, which the tag v2 of acme/app has as a submodule."""
    commit = host.project("acme/lib").commit("oops", {"id_rsa": "a leaked key", **SUBSTITUTED})
    app = host.project("acme/app")
    app.set("refs/tags/v2", point(app, {"lib": ("../lib", commit)}))
    return commit


def keep_an_archive(site):
    with site.serve() as server:
        server.fetch("/acme/app/archive/v2.tar?submodules=1")
    [kept] = site.data.glob("files/??/*")
    return kept


def test_a_forget_reaches_the_archive_of_a_local_parent(outside, inside, export, host, leak):
    outside.run("add", f"{host.url}/acme/lib")
    inside.run("import", first := export())
    inside.run("add", f"{host.url}/acme/app")
    kept = keep_an_archive(inside)
    host.repo("acme/lib").delete("refs/heads/oops")
    outside.run("sync")
    outside.run("forget", "acme/lib", leak)
    inside.run("import", export("--since", first))
    assert not kept.exists()


def test_an_export_cannot_forget_another_mirrors_commit(
    outside, inside, export, host, upstream, leak
):
    inside.run("add", f"{host.url}/acme/app", "--submodules")
    kept, bait = keep_an_archive(inside), upstream.commit("bait")
    outside.run("add", upstream)

    def change(items):
        items[:] = [item for item in items if item.row.get("name") != "bait"]
        for commit_id in (bait, leak):
            id_hash = hashlib.sha256(commit_id.encode()).hexdigest()
            items.append(Item("forgotten", {"id_hash": id_hash}, {}))

    rewrite(folder := export(), change)
    inside.run("import", folder)
    assert not inside.repository("up").has(bait)
    assert kept.exists()
