"""Identical fetches share one run of git, and nothing else is shared."""

import http.client
import itertools
import random
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.support.damage import rot
from tests.support.disks import fill, small_disk
from tests.support.fetches import Fetches, packets
from tests.support.repos import Repo, git
from tests.support.site import Forge
from tests.support.tools import processes_mentioning, shim, wait_until

PROTOCOLS = pytest.mark.parametrize("protocol", ["protocol.version=0", "protocol.version=2"])
CACHE_BYTES = 2**22

_numbers = itertools.count()


@pytest.fixture(scope="module")
def site(module_forge, tmp_path_factory):
    """Two server processes on one data folder."""
    fetches = Fetches(tmp_path_factory.mktemp("fetches"))
    env = {"PATH": fetches.path, "FORGE_CACHE_SIZE": str(CACHE_BYTES)}
    with module_forge.serve(**env) as one, module_forge.serve(**env) as other:
        yield fetches, (one, other)


@pytest.fixture
def fetches(site):
    site[0].reset()
    return site[0]


@pytest.fixture
def servers(site):
    return site[1]


@pytest.fixture
def name(module_forge, upstream):
    name = f"m{next(_numbers)}"
    module_forge.run("add", upstream, "--name", name)
    return name


def noise(size, seed=1):
    return {"noise": random.Random(seed).randbytes(size)}


def wanting(tip, *more):
    return packets(f"want {tip} side-band-64k no-progress", *more, 0, "done")


def begin(server, name, body, version=11):
    """A response whose headers have come."""
    connection = http.client.HTTPConnection("127.0.0.1", server.base_url.port)
    if version == 10:
        connection._http_vsn, connection._http_vsn_str = 10, "HTTP/1.0"
    connection.request("POST", f"/{name}/git-upload-pack", body, {"Connection": "close"})
    response = connection.getresponse()
    assert response.status == 200
    return response


def answer(server, name, body):
    with begin(server, name, body) as response:
        return response.read()


def pack_in(body):
    """Two runs of git may cut the same pack into different packets."""
    pack, position = b"", len(b"0008NAK\n")
    while size := int(body[position : position + 4], 16):
        pack += body[position + 5 : position + size]
        position += size
    return pack


def settle(forge):
    """An answer is put away just after its last byte is sent."""
    wait_until(lambda: not [f for f in forge.cached() if f.suffix in (".first", ".again", ".lock")])


def packs_on_shelves(forge):
    return [file for file in forge.cached() if file.name.startswith("fetch-")]


@PROTOCOLS
@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:limit=1m"])
def test_a_second_clone_runs_no_git(fetches, servers, name, upstream, tmp_path, protocol, option):
    runs = []
    for number, server in enumerate(servers):
        target, agent = tmp_path / f"{number}", {"GIT_USER_AGENT": f"git/{number}"}
        git("-c", protocol, "clone", "-q", option, f"{server.url}/{name}", target, **agent)
        assert (target / "f").read_text() == "1\n"
        runs.append((fetches.count(), fetches.count("other")))
    assert runs[0] == runs[1]
    assert runs[0][0] == 1


def test_followers_outlast_the_first_client(module_forge, fetches, servers, name, upstream):
    tip = upstream.commit(files=noise(2**20))
    module_forge.run("sync", name)
    with ExitStack() as stack:
        with fetches.held():
            first = begin(servers[0], name, wanting(tip))
            followers = [
                stack.enter_context(begin(server, name, wanting(tip), version))
                for server in servers
                for version in (10, 11)
            ]
            first.close()
        [body] = {follower.read() for follower in followers}
    assert len(body) > 2**20
    assert body.endswith(b"0000")
    assert answer(servers[1], name, wanting(tip)) == body
    assert fetches.count() == 1


def test_git_ends_when_its_only_client_leaves(forge, upstream, tmp_path):
    forge.run("add", upstream)
    endless = """[ "$1" = upload-pack ] || exec "$REAL" "$@"
        while sleep 0.02; do printf '0005\\1'; done"""
    marker = f"--stateless-rpc {forge.data}"
    with forge.serve(PATH=shim(tmp_path / "bin", "git", endless)) as server:
        with begin(server, "up", wanting(upstream.git("rev-parse", "main"))):
            assert processes_mentioning(marker)
        wait_until(lambda: not processes_mentioning(marker))


def test_a_damaged_answer_is_made_again(module_forge, fetches, servers, name, upstream):
    body = wanting(upstream.commit(files=noise(2**16)))
    module_forge.run("sync", name)
    pack = pack_in(answer(servers[0], name, body))
    settle(module_forge)
    drafts = module_forge.data / "cache/building"
    rot(*drafts.glob(f"{module_forge.repository(name).path.stem}-*.spare"))
    assert pack_in(answer(servers[0], name, body)) == pack
    assert fetches.count() == 2


def test_a_failure_cuts_every_client_and_is_not_kept(fetches, servers, name, upstream):
    body = wanting(upstream.git("rev-parse", "main"))
    with fetches.held():
        clients = [begin(server, name, body) for server in (*servers, servers[0])]
        fetches.break_.touch()
    for client in clients:
        with client, pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            client.read()
    fetches.break_.unlink()
    assert answer(servers[0], name, body).endswith(b"0000")
    assert fetches.count() == 2


@PROTOCOLS
def test_git_notices_a_failure(fetches, servers, name, tmp_path, protocol):
    fetches.break_.touch()
    command = ["git", "-c", protocol, "clone", f"{servers[0].url}/{name}", tmp_path / "c"]
    assert subprocess.run(command, capture_output=True, timeout=60, check=False).returncode


def test_a_dead_server_cuts_its_followers(module_forge, fetches, servers, name, upstream):
    body = wanting(upstream.git("rev-parse", "main"))
    with (
        module_forge.serve(PATH=fetches.path) as doomed,
        fetches.held(),
        begin(doomed, name, body),
        begin(servers[0], name, body) as follower,
    ):
        doomed.process.kill()
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            follower.read()
    assert answer(servers[0], name, body).endswith(b"0000")


@PROTOCOLS
def test_a_sync_and_a_forget_show_at_once(
    module_forge, servers, name, upstream, tmp_path, protocol
):
    def fetch(*wanted):
        clone = Repo(tmp_path / f"{next(_numbers)}.git")
        clone.git("-c", protocol, "fetch", "-q", f"{servers[0].url}/{name}", *wanted)
        return clone.git("rev-parse", "FETCH_HEAD")

    assert fetch("main") == fetch("main")
    secret = upstream.commit(files={"secret": "hunter2"})
    module_forge.run("sync", name)
    assert fetch("main") == secret
    upstream.rewrite("main")
    module_forge.run("sync", name)
    assert fetch(secret) == fetch(secret) == secret
    settle(module_forge)
    shelf = module_forge.repository(name).path.stem + "-0"
    states = {
        f.name.split("-")[1] for f in packs_on_shelves(module_forge) if shelf == f.parent.name
    }
    assert len(states) == 1  # the answers for earlier refs have gone
    module_forge.run("forget", name, secret)
    assert not [file for file in module_forge.cached() if f"/{shelf}" in str(file)]
    with pytest.raises(AssertionError, match="not our ref"):
        fetch(secret)


def test_a_private_pack_reaches_nobody_else(module_forge, servers, name, upstream):
    body = wanting(upstream.commit())
    module_forge.run("add", upstream, "--name", "hidden", "--private")
    token = module_forge.run("token", "create", "cloner", "--mirror", "hidden").strip()
    for _ in range(2):
        response = servers[0].post("/hidden/git-upload-pack", content=body, auth=("x", token))
        assert b"PACK" in response.content
        assert response.headers["Cache-Control"] == "private, no-store"
    assert servers[0].post("/hidden/git-upload-pack", content=body).status_code == 401
    assert b"not our ref" in answer(servers[0], name, body)
    module_forge.run("edit", name, "--private")
    assert servers[0].get(f"/{name}/info/refs?service=git-upload-pack").status_code == 401


def test_unique_answers_push_no_archive_out(module_forge, fetches, servers, name, upstream):
    def size_of_cache():
        return sum(file.stat().st_size for file in module_forge.cached())

    tip = upstream.commit(files=noise(CACHE_BYTES // 5))
    module_forge.run("sync", name)
    settle(module_forge)
    module_forge.delete_cache()
    archives = set()
    for suffix in ("tar", "tar.gz", "zip"):
        servers[0].fetch(f"/{name}/archive/{tip}.{suffix}")
        archives |= {file for file in module_forge.cached() if file.parent.name != "building"}
        for _ in range(3):
            depth = f"deepen {10 + next(_numbers)}"
            assert len(answer(servers[0], name, wanting(tip, depth))) > CACHE_BYTES // 5
            settle(module_forge)
        assert all(file.exists() for file in archives)
        assert size_of_cache() <= CACHE_BYTES
    assert len(archives) == 3
    # The last had no room, but it was noted, and so its second answer is kept.
    fetches.reset()
    assert answer(servers[0], name, wanting(tip, depth)) == answer(
        servers[1], name, wanting(tip, depth)
    )
    assert fetches.count() == 1


def test_an_answer_larger_than_the_cache_is_whole(module_forge, servers, name, upstream, tmp_path):
    upstream.commit(files=noise(CACHE_BYTES * 3 // 2))
    module_forge.run("sync", name)
    for number in range(2):
        git("clone", "-q", "--bare", f"{servers[0].url}/{name}", tmp_path / f"{number}")
    settle(module_forge)
    assert all(file.stat().st_size < CACHE_BYTES for file in module_forge.cached())


def test_a_disk_that_fills_spoils_no_clone(upstream, tmp_path):
    tip, forge, fetches = (
        upstream.commit(files=noise(2**20)),
        Forge(tmp_path / "d"),
        Fetches(tmp_path),
    )
    forge.run("add", upstream)
    with (
        small_disk(tmp_path / "disk", "48m") as disk,
        forge.serve(PATH=fetches.path, FORGE_CACHE_DIR=str(disk)) as server,
    ):
        with fetches.held():
            response = begin(server, "up", wanting(tip))
            wait_until(lambda: any(f.stat().st_size > 600 for f in disk.rglob("*.first")))
            fill(disk)
        with closing(response):
            body = response.read()
        assert len(body) > 2**20
        assert pack_in(body) == pack_in(answer(server, "up", wanting(tip)))
