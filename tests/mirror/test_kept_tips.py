from tests.support.unpack import files_of


def test_lost_tips_survive_gc_with_the_same_checksum(shared, server, publish, upstream):
    tips = [upstream.commit(name) for name in ("amended", "deleted", "tagged")]
    upstream.git("tag", "-a", "-m", "First try", "v1", "tagged")
    upstream.delete("refs/heads/tagged")
    tag_object = upstream.git("rev-parse", "v1")
    name = publish(upstream)
    urls = [f"/{name}/archive/{tip}.tar.gz" for tip in tips]
    before = [server.fetch(url).content for url in urls]

    upstream.rewrite("amended")
    upstream.delete("refs/heads/deleted")
    upstream.git("tag", "-f", "v1", "main")
    shared.run("sync", name)
    mirror = shared.repository(name)
    mirror.git("gc", "-q", "--prune=now")
    for file in shared.cached():
        file.unlink(missing_ok=True)  # the server may be building another test's tag ahead

    assert set(mirror.refs("refs/kept").values()) == {*tips[:2], tag_object}
    assert [server.fetch(url).content for url in urls] == before
    assert "refs/kept" not in mirror.git("ls-remote", mirror)


def test_a_kept_tip_that_a_tag_holds_stays_kept_when_the_tag_goes(forge, upstream):
    tip = upstream.commit("release")
    upstream.git("tag", "v1", "release")
    forge.run("add", upstream)
    upstream.delete("refs/heads/release")
    forge.run("sync")
    assert forge.repository("up").refs("refs/kept") == {}  # it would show in $Format:%D$
    upstream.delete("refs/tags/v1")
    forge.run("sync")
    assert forge.repository("up").refs("refs/kept") == {f"refs/kept/{tip}": tip}


def test_retention_drops_only_old_tips(forge, upstream):
    old, recent = upstream.commit("old"), upstream.commit("recent")
    forge.run("add", upstream)
    upstream.set_many({"refs/heads/old": None, "refs/heads/recent": None})
    forge.run("sync")
    forge.sql("UPDATE kept_tips SET kept_at = kept_at - 40 * 86400 WHERE object_id = ?", old)
    forge.run("sync")
    assert forge.repository("up").has(old)
    forge.run("sync", FORGE_KEEP_TIPS="30d")
    forge.run("sync")
    assert not forge.repository("up").has(old)
    with forge.serve() as server:
        server.fetch(f"/up/archive/{recent}.zip")
        server.fetch(f"/up/archive/{old}.zip", 404)
        assert "no longer kept" in server.page("/up/-/branches/deleted?search=old").text
        assert old[:8] not in server.fetch("/up/-/history").text


def test_forget_can_destroy_a_replaced_tag_and_leave_its_commit(forge, upstream):
    upstream.git("tag", "-m", "HUNTER2", "v1")
    leaked = upstream.git("rev-parse", "v1")
    forge.run("add", upstream)
    assert "still part of refs/tags/v1" in forge.fail("forget", "up", leaked)
    upstream.git("tag", "-f", "-m", "Clean", "v1")
    forge.run("sync")
    assert forge.run("forget", "up", leaked).startswith(f"Forgot {leaked}")
    assert not forge.repository("up").has(leaked)
    assert forge.files_holding("HUNTER2") == []
    assert forge.repository("up").refs() == upstream.refs()


def test_forget_destroys_a_commit_and_its_descendants_and_nothing_else(forge, upstream):
    innocent = upstream.commit("leak", {".gitattributes": "f export-subst\n"})
    leak = upstream.commit("leak", {"key": "HUNTER2"})
    later = upstream.commit("leak", message="Says HUNTER2")
    other = upstream.commit("other")
    upstream.git("tag", "-a", "-m", "Oops", "v1", leak)
    blob = upstream.git("rev-parse", f"{leak}:key")
    forge.run("add", upstream)
    with forge.serve() as server:
        for ref in (leak, "leak", "v1"):
            assert "key" in files_of(server.fetch(f"/up/-/archive/{ref}.tar").content)
        assert "still part of refs/heads/leak, refs/tags/v1" in forge.fail("forget", "up", leak)

        upstream.set_many(dict.fromkeys(["refs/heads/leak", "refs/heads/other", "refs/tags/v1"]))
        forge.run("sync")
        said = forge.run("forget", "up", leak[:10])
        forge.run("sync")

        assert (
            said == f"Forgot {leak} and 1 later commit.\nThe commit behind it, {innocent}, stays.\n"
        )
        assert not any(map(forge.repository("up").has, (leak, later, blob)))
        assert forge.files_holding("HUNTER2") == []
        assert "HUNTER2" not in server.fetch("/up/-/history").text
        for commit, status in ((leak, 404), (later, 404), (innocent, 200), (other, 200)):
            server.fetch(f"/up/archive/{commit}.tar.gz", status)
    assert "ok    up" in forge.attempt("doctor").stdout
    assert "no commit named" in forge.fail("forget", "up", leak)
