"""A server that is killed while it writes to the cache leaves nothing that misleads the next."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.base.disk import files_in
from tests.support.effort import seed
from tests.support.kills import RandomKills
from tests.support.repos import Repo
from tests.support.tools import wait_until
from tests.support.unpack import files_from_git, files_of


@pytest.fixture
def rng():
    return random.Random(seed(13))


@pytest.fixture(autouse=True)
def mirrored(forge, upstream):
    upstream.git("config", "core.compression", "0")
    upstream.git("tag", "v0.1")
    forge.run("add", upstream)


def new_tree(upstream, rng):
    """Large enough for a snapshot, and with no use for an earlier one."""
    files = {f"noise{n}": rng.randbytes(300_000) for n in range(12)}
    return upstream.commit(files=files, parents=[])


def has_draft(forge, *suffixes):
    """Passes over small ones, such as the answer that lists the refs."""
    files = files_in(forge.data / "cache/building")
    return any(path.endswith(suffixes) and status.st_size > 10_000 for path, status in files)


def is_built_ahead(forge):
    return any(path.match("*-*/*.ahead") for path in forge.cached())


def assert_archive(server, path, upstream, ref):
    assert files_of(server.fetch(path).content) == files_from_git(upstream, ref)


def test_while_it_writes_a_snapshot(forge, upstream, rng):
    kills = RandomKills(rng, lambda: has_draft(forge, ".pieces"))
    with forge.serve() as survivor, ThreadPoolExecutor(1) as pool:
        for _ in kills.rounds():
            upstream.commit("sibling", parents=[new_tree(upstream, rng)])
            forge.run("sync")
            with forge.serve() as victim:
                download = pool.submit(victim.get, "/up/-/archive/main/up-main.zip")
                kills.strike(victim.process, has_ended=download.done)
                download.exception()
            assert_archive(survivor, "/up/-/archive/sibling/up-sibling.tar.gz", upstream, "sibling")
            assert_archive(survivor, "/up/-/archive/main/up-main.zip", upstream, "main")
            assert not kills.has_draft()
        assert "damaged" not in survivor.log.read_text()
    forge.run("doctor")


def test_while_it_records_the_answer_to_a_fetch(forge, upstream, rng, tmp_path):
    def start_clone(server, protocol, name):
        command = ["git", "-c", protocol, "clone", "-q", "--bare", f"{server.url}/up", name]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    kills = RandomKills(rng, lambda: has_draft(forge, ".first", ".again"))
    with forge.serve() as survivor:
        for number in kills.rounds():
            tip = new_tree(upstream, rng)
            forge.run("sync")
            protocol = f"protocol.version={rng.choice([0, 2])}"
            with forge.serve() as victim, start_clone(victim, protocol, f"cut{number}") as cut:
                kills.strike(victim.process, has_ended=lambda: cut.poll() is not None)
            for name in (f"next{number}", f"cached{number}"):
                assert start_clone(survivor, protocol, name).wait() == 0
                clone = Repo(tmp_path / name)
                clone.git("fsck")
                assert clone.git("rev-parse", "main") == tip
            assert not kills.has_draft()
    forge.run("doctor")


def test_while_it_builds_a_tag_ahead(forge, upstream, rng):
    kills = RandomKills(rng, lambda: has_draft(forge, ".ahead"))
    with forge.serve() as server:
        server.fetch("/up/archive/v0.1.tar.gz")
    for number in kills.rounds():
        upstream.set(f"refs/tags/v{number}", new_tree(upstream, rng))
        with forge.serve() as victim:
            forge.run("sync")
            kills.strike(victim.process, has_ended=lambda: is_built_ahead(forge))
        with forge.serve() as server:
            wait_until(lambda: is_built_ahead(forge))
            assert_archive(server, f"/up/archive/v{number}.tar.gz", upstream, f"v{number}")
            assert not is_built_ahead(forge)  # the request has taken it over
            assert not kills.has_draft()
    forge.run("doctor")
