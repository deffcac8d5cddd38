import gzip
import random
import socket
from contextlib import ExitStack

import pytest

from tests.support.fetches import packets
from tests.support.packages import DEMO_PACKAGE, pip_install
from tests.support.repos import SUBMODULE, Repo, git
from tests.support.tools import processes_mentioning, wait_until

PROTOCOLS = pytest.mark.parametrize("protocol", ["protocol.version=0", "protocol.version=2"])


def failure_of(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        git(*arguments, **options)
    return str(caught.value)


@PROTOCOLS
@pytest.mark.parametrize("suffix", ["", ".git", ".git/"])
def test_a_mirror_clone_has_every_ref(server, odd, tmp_path, protocol, suffix):
    # With this many refs, git sends its request gzipped.
    git("-c", protocol, "clone", "-q", "--mirror", f"{server.url}/Acme/odd{suffix}", tmp_path / "c")
    assert Repo(tmp_path / "c").refs() == odd.refs()
    assert Repo(tmp_path / "c").git("symbolic-ref", "HEAD") == "refs/heads/main"


@PROTOCOLS
def test_shallow_and_blobless_clones_and_a_pull(
    shared, server, publish, upstream, tmp_path, protocol
):
    upstream.commit()
    name = publish(upstream)
    for option, folder in (("--depth=1", "shallow"), ("--filter=blob:none", "blobless")):
        git("-c", protocol, "clone", "-q", option, f"{server.url}/{name}", tmp_path / folder)
    assert git("rev-list", "--count", "HEAD", cwd=tmp_path / "shallow") == b"1\n"
    assert b"?" in git(
        "rev-list", "--objects", "--missing=print", "HEAD", cwd=tmp_path / "blobless"
    )
    assert git("-c", protocol, "show", "HEAD^:f", cwd=tmp_path / "blobless") == b"1\n"
    upstream.commit()
    shared.run("sync", name)
    git("-c", protocol, "pull", "-q", cwd=tmp_path / "shallow")
    assert (tmp_path / "shallow/f").read_text() == "3\n"


@PROTOCOLS
def test_a_kept_tip_is_hidden_but_can_be_fetched_by_id(
    shared, server, publish, upstream, tmp_path, protocol
):
    tip = upstream.commit("gone")
    name = publish(upstream)
    upstream.delete("refs/heads/gone")
    shared.run("sync", name)
    url, clone = f"{server.url}/{name}.git", Repo(tmp_path / "c.git")
    assert tip not in clone.git("-c", protocol, "ls-remote", url)
    clone.git("-c", protocol, "fetch", "-q", url, tip)
    assert clone.has(tip)
    assert "not our ref" in failure_of("--git-dir", clone, "-c", protocol, "fetch", url, "1" * 40)


def test_a_push_is_told_where_to_go(server, odd, upstream):
    said = failure_of("--git-dir", upstream, "push", f"{server.url}/acme/odd.git", "main:new")
    assert f"read-only mirror. Push to {odd}" in said


def test_a_private_mirror_is_cloned_with_a_token(shared, server, publish, upstream):
    name = publish(upstream, "--private")
    token = shared.run("token", "create", "cloner", "--mirror", name).strip()
    assert "could not read Username" in failure_of("ls-remote", f"{server.url}/{name}")
    assert b"refs/heads/main" in git(
        "ls-remote", server.url.replace("//", f"//x:{token}@") + f"/{name}"
    )


@PROTOCOLS
def test_a_missing_mirror_is_called_missing_unless_it_could_be_private(forge, upstream, protocol):
    forge.run("add", upstream)
    with forge.serve() as server:

        def said(name, login=""):
            url = server.url.replace("//", f"//{login}") + f"/{name}.git"
            return failure_of("-c", protocol, "ls-remote", url).replace(name, "NAME")

        for name in ("absent", "group/absent", "up/absent"):
            assert "remote: There is no such mirror." in said(name)
            assert "remote: There is no such mirror." in said(name, "x:wrong@")
        forge.run("add", upstream, "--name", "hidden", "--private")
        token = forge.run("token", "create", "other", "--mirror", "up").strip()
        for login in ("", "x:wrong@", f"x:{token}@"):
            assert said("hidden", login) == said("absent", login)
        assert "could not read Username" in said("absent")
        assert "your token does not open it" in said("absent", f"x:{token}@")


def test_bad_requests_are_refused(server):
    url, gzipped = "/acme/odd.git/git-upload-pack", {"Content-Encoding": "gzip"}
    assert (
        server.post(url, content=gzip.compress(bytes(26 * 2**20)), headers=gzipped).status_code
        == 413
    )
    assert server.post(url, content=b"plain", headers=gzipped).status_code == 400
    assert server.post(url, content=b"nonsense").status_code == 400
    server.fetch("/acme/odd.git/info/refs", 403)
    advertisement = server.fetch("/acme/odd.git/info/refs?service=git-upload-pack")
    assert advertisement.headers["Content-Type"] == "application/x-git-upload-pack-advertisement"


def test_stalled_clones_starve_no_page_and_take_their_git_with_them(forge, upstream):
    upstream.git("config", "core.compression", "0")  # noise does not shrink
    tip = upstream.commit(files={"noise": random.Random(1).randbytes(40 * 2**20)})
    forge.run("add", upstream)
    marker = f"--stateless-rpc {forge.data}"
    # Each asks for something else, and too much to be recorded, so each git waits for its client.
    with forge.serve(FORGE_CACHE_SIZE="1000000") as server:
        with ExitStack() as clients:
            for depth in range(1, 7):
                body = packets(f"want {tip}", f"deepen {depth}", 0, "done")
                headers = f"Host: x\r\nContent-Length: {len(body)}\r\n\r\n"
                request = f"POST /up.git/git-upload-pack HTTP/1.1\r\n{headers}"
                client = clients.enter_context(
                    socket.create_connection(("127.0.0.1", server.base_url.port))
                )
                client.sendall(request.encode() + body)
                assert client.recv(12) == b"HTTP/1.1 200"
            assert server.names("/up/-/branches") == ["main"]
            # For a moment, a child that git has forked looks like a seventh.
            wait_until(lambda: len(processes_mentioning(marker)) == 6)
        wait_until(lambda: not processes_mentioning(marker))


def test_submodules_work_through_instead_of(server, publish, upstream, tmp_path):
    parent = Repo(tmp_path / "parent.git")
    modules = f'[submodule "lib"]\npath = lib\nurl = https://h.example/{publish(upstream)}.git\n'
    parent.commit(
        files={".gitmodules": modules, "lib": (SUBMODULE, upstream.git("rev-parse", "main"))}
    )
    rewrite = f"url.{server.url}/.insteadOf=https://h.example/"
    url = f"https://h.example/{publish(parent)}"
    git("-c", rewrite, "clone", "-q", "--recurse-submodules", url, tmp_path / "work")
    assert (tmp_path / "work/lib/f").read_text() == "1\n"


def test_pip_installs_from_a_git_url(server, publish, upstream, tmp_path):
    upstream.git("tag", "v1", upstream.commit(files=DEMO_PACKAGE))
    pip_install(f"git+{server.url}/{publish(upstream)}.git@v1", tmp_path / "site")
    assert (tmp_path / "site/demo.py").exists()


def test_one_forge_mirrors_another(forge, shared, server, publish, upstream):
    name = publish(upstream)
    forge.run("add", f"{server.url}/{name}/-/branches")
    upstream.rewrite("main")
    shared.run("sync", name)
    forge.run("sync")
    assert forge.served_refs(name) == upstream.refs()
