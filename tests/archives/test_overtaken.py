"""A build that is overtaken: by the deletion of the cache, by `forge forget`, by `remove`."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.mirror import forget
from tests.support.tools import shim, wait_until
from tests.support.unpack import files_from_git, files_of

SECRET = "HUNTER2"
SUBSTITUTING = {".gitattributes": "v export-subst\n", "v": "$Format:%D$"}


def leak(forge, upstream, files=()):
    """A commit with a secret, which the upstream has since dropped."""
    commit = upstream.commit("leak", {"password": SECRET, **dict(files)}, message=SECRET)
    forge.run("sync")
    upstream.delete("refs/heads/leak")
    forge.run("sync")
    return commit


def holders(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize("upset", ["delete the cache", "delete its files", "forget"])
def test_two_builds_of_one_file_never_mix(forge, upstream, builds, upset):
    other, url = leak(forge, upstream), "/up/-/archive/v1/up-v1.tar"
    finish_first, finish_second = builds.stop_halfway(1), builds.stop_halfway(2)
    with forge.serve(PATH=builds.path) as server, ThreadPoolExecutor(2) as clients:
        first = clients.submit(server.fetch, url)
        builds.wait_for(1)
        if upset == "forget":
            forge.run("forget", "up", other)
        elif upset == "delete the cache":
            forge.delete_cache()
        else:
            [file.unlink() for file in forge.cached()]
        second = clients.submit(server.fetch, url)
        builds.wait_for(2)
        finish_first()
        whole = first.result().content
        assert files_of(whole) == files_from_git(upstream, "v1")
        assert [file.parent.name for file in forge.cached()] == ["building"]
        finish_second()
        assert second.result().content == server.fetch(url).content == whole
    digest = hashlib.sha256(whole).hexdigest()
    assert forge.sql("SELECT first_sha256, sha256 FROM checksums") == [(digest, digest)]
    assert builds.count == 2


@pytest.mark.parametrize("files", [{}, SUBSTITUTING], ids=["cached", "kept"])
@pytest.mark.parametrize("command", ["forget", "remove"])
def test_nothing_is_left_of_a_build_that_was_overtaken(forge, upstream, builds, files, command):
    commit = leak(forge, upstream, files)
    with forge.serve(PATH=builds.path) as server, ThreadPoolExecutor(2) as clients:
        with builds.held():
            asked = [clients.submit(server.get, f"/up/archive/{commit}.tar") for _ in range(2)]
            builds.wait_for(1)
            forge.run(command, "up", *([commit] if command == "forget" else []))
        assert [each.result().status_code for each in asked] == [404, 404]
    assert holders(forge.data) == forge.sql("SELECT * FROM checksums") == []
    assert list(forge.data.glob("files/*/*")) == forge.cached() == []
    forge.run("doctor")


def test_a_build_that_ends_in_the_middle_of_a_forget(forge, upstream, builds, monkeypatch):
    commit = leak(forge, upstream)
    monkeypatch.setattr(forget, "erase_traces", lambda *_: open("/no/such/file"))  # noqa: PTH123, SIM115
    with forge.serve(PATH=builds.path) as server, ThreadPoolExecutor(1) as client:
        with builds.held():
            asked = client.submit(server.get, f"/up/archive/{commit}.tar")
            builds.wait_for(1)
            forge.fail("forget", "up", commit)
        assert asked.result().status_code == 404
    assert forge.cached() == []


def test_a_page_that_is_overtaken_by_a_removal_is_not_found(forge, upstream, tmp_path):
    forge.run("add", upstream)
    waiting = tmp_path / "waiting"
    stall = f"touch {waiting}; while [ -e {waiting} ]; do sleep 0.02; done"
    path = shim(tmp_path / "bin", "git", f'case "$*" in *blame*) {stall}; esac; exec "$REAL" "$@"')
    with forge.serve(PATH=path) as server, ThreadPoolExecutor(1) as client:
        page = client.submit(server.fetch, "/up/-/blame/main/f", 404)
        wait_until(waiting.exists)
        forge.run("remove", "up")
        waiting.unlink()
        assert "Mirror not found" in page.result().text


@pytest.mark.parametrize("command", ["forget", "remove"])
def test_other_machines_empty_their_caches(forge, upstream, tmp_path, command):
    forge.run("add", upstream)
    commit = leak(forge, upstream, {"large": SECRET * 200_000})
    urls = (f"archive/{commit}.tar", f"-/commit/{commit}.patch", f"-/raw/{commit}/large")
    running, stopped = tmp_path / "running", tmp_path / "stopped"
    plain = {"Accept-Encoding": "identity"}
    with forge.serve(FORGE_CACHE_DIR=str(stopped)) as server:
        server.fetch(f"/up/{urls[0]}")
    with forge.serve(FORGE_CACHE_DIR=str(running)) as server:
        [server.fetch(f"/up/{url}", headers=plain) for url in urls]
        assert len(holders(running, stopped)) == 4
        forge.run(command, "up", *([commit] if command == "forget" else []))
        [server.fetch(f"/up/{url}", 404) for url in urls]
        wait_until(lambda: not list(running.glob("*/*-*")))
    with forge.serve(FORGE_CACHE_DIR=str(stopped)):
        wait_until(lambda: not list(stopped.glob("*/*-*")))
    assert holders(running, stopped) == []


@pytest.mark.parametrize("then", ["forget", "sync"])
def test_a_forget_that_is_cut_off_is_finished(forge, upstream, monkeypatch, then):
    forge.run("add", upstream)
    commit = leak(forge, upstream, SUBSTITUTING)
    with forge.serve() as server:
        server.fetch(f"/up/archive/{commit}.tar")
    with monkeypatch.context() as patch:
        patch.setattr(forget, "erase_traces", lambda *_: open("/no/such/file"))  # noqa: PTH123, SIM115
        forge.fail("forget", "up", commit)
    assert not forge.repository("up").has(commit)
    assert holders(forge.data)
    assert "was cut off" in forge.attempt("doctor").stdout
    said = forge.run("forget", "up", commit[:10]) if then == "forget" else forge.run("sync")
    assert (f"Forgot {commit}" in said) == (then == "forget")
    assert holders(forge.data) == []
    forge.run("doctor")
