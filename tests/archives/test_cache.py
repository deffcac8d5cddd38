"""One build a key, a byte limit, and crowds. A wrapper around git counts and stalls builds."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.tools import open_files, wait_until
from tests.support.unpack import SUFFIXES, files_from_git, files_of


def open_parts(server):
    """How many requests hold the file of a build under way."""
    return sum("/building/" in each for each in open_files(server.process.pid))


@pytest.mark.parametrize("cache_size", ["1GB", "1kB"])
def test_a_crowd_on_two_servers_shares_one_build_and_pages_still_answer(forge, builds, cache_size):
    env = {"PATH": builds.path, "FORGE_CACHE_SIZE": cache_size}
    env |= {"FORGE_ARCHIVE_BUILDS": "1", "FORGE_ARCHIVE_QUEUE": "1"}
    with forge.serve(**env) as one, forge.serve(**env) as two, ThreadPoolExecutor(120) as clients:
        with builds.held():
            crowd = [clients.submit(s.fetch, "/up/archive/v1.tar.gz") for s in (one, two) * 60]
            wait_until(lambda: open_parts(one) + open_parts(two) == 120)
            assert one.names("/up/-/branches") == ["main"]
        assert len({download.result().content for download in crowd}) == 1
    assert builds.count == 1
    assert len(forge.cached()) == (cache_size == "1GB")


def test_a_full_queue_is_refused_with_retry_after(forge, builds):
    env = {"PATH": builds.path, "FORGE_ARCHIVE_BUILDS": "1", "FORGE_ARCHIVE_QUEUE": "2"}
    with forge.serve(**env) as server, ThreadPoolExecutor(4) as clients:
        with builds.held():
            asked = [clients.submit(server.get, f"/up/-/archive/v1.{each}") for each in SUFFIXES]
            [refused] = wait_until(lambda: [each.result() for each in asked if each.done()])
            wait_until(lambda: builds.count == 1)
        assert sorted(each.result().status_code for each in asked) == [200, 200, 200, 503]
        assert int(refused.headers["Retry-After"]) > 0
        server.fetch(refused.url)


@pytest.mark.parametrize("ref", ["main", "v1"])
def test_a_failed_build_is_an_error_and_leaves_nothing(forge, upstream, builds, ref):
    urls = [f"/up/-/archive/{ref}.{suffix}" for suffix in SUFFIXES]
    with forge.serve(PATH=builds.path) as server, ThreadPoolExecutor(8) as clients:
        builds.break_.touch()
        for response in clients.map(server.get, urls * 2):
            assert response.status_code == 500
            assert "could not be built" in response.text
        assert forge.cached() == forge.sql("SELECT * FROM checksums") == []
        builds.break_.unlink()
        for url in urls:
            assert files_of(server.fetch(url).content) == files_from_git(upstream, ref)


def test_all_who_wait_for_a_failed_build_get_its_error(forge, builds):
    with forge.serve(PATH=builds.path) as server, ThreadPoolExecutor(10) as clients:
        builds.break_.touch()
        with builds.held():
            crowd = [clients.submit(server.get, "/up/archive/v1.zip") for _ in range(10)]
            wait_until(lambda: open_parts(server) == 10)
        assert {each.result().status_code for each in crowd} == {500}
    assert builds.count == 1


def test_a_build_that_hangs_meets_its_deadline(forge, builds):
    with forge.serve(PATH=builds.path, FORGE_ARCHIVE_TIMEOUT="1s") as server, builds.held():
        server.fetch("/up/archive/v1.zip", 500)
    assert "did not finish within 1 seconds" in server.log.read_text()


def test_the_build_of_a_killed_server_is_taken_over(forge, upstream, builds):
    with forge.serve(PATH=builds.path) as server, ThreadPoolExecutor(1) as client, builds.held():
        client.submit(server.get, "/up/archive/v1.tar.gz")
        wait_until(lambda: builds.count)
        server.process.kill()
    [part] = forge.cached()
    part.write_bytes(b"half of something" * 100_000)
    with forge.serve() as server:
        content = server.fetch("/up/archive/v1.tar.gz").content
    assert files_of(content) == files_from_git(upstream, "v1")
    assert len(content) < 1_100_000


def test_head_and_304_build_nothing(forge, builds):
    with forge.serve(PATH=builds.path) as server:
        for url in ("/up/archive/v1.tar.gz", "/up/-/archive/main/up-main.zip"):
            before = builds.count
            head = server.head(url)
            assert head.status_code == server.head(f"{url}.sha256").status_code == 200
            assert "Content-Length" not in head.headers
            server.fetch(url, 304, headers={"If-None-Match": head.headers["ETag"]})
            server.page("/up/-/tags/v1")
            assert builds.count == before
            whole = server.fetch(url)
            assert whole.headers["ETag"] == head.headers["ETag"]
            assert server.head(url).headers["Content-Length"] == str(len(whole.content))


def test_the_cache_stays_within_its_limit_and_keeps_what_is_used(forge, upstream, builds):
    commits = [upstream.commit() for _ in range(5)]
    forge.run("sync")
    with forge.serve(PATH=builds.path, FORGE_CACHE_SIZE="5MB") as server:
        for commit in commits:
            for suffix in SUFFIXES:
                server.fetch("/up/archive/v1.zip")
                server.fetch(f"/up/-/archive/{commit}.{suffix}")
                assert 0 < sum(file.stat().st_size for file in forge.cached()) <= 5_000_000
    assert builds.count == 21


def test_slow_readers_hold_no_thread_and_eviction_does_not_hurt_them(forge, upstream):
    upstream.commit(files={"zeros": bytes(50_000_000)})
    forge.run("add", upstream)
    url = "/up/-/archive/main.tar"
    with forge.serve(FORGE_CACHE_SIZE="60MB") as server, contextlib.ExitStack() as stalled:
        whole = server.fetch(url).content
        readers = [
            stalled.enter_context(
                server.stream("GET", url, headers={"Range": f"bytes={n}-"} if n else {})
            )
            for n in range(6)
        ]
        assert server.names("/up/-/branches") == ["main"]
        [evicted] = forge.cached()
        server.fetch("/up/-/archive/HEAD.tar")
        assert not evicted.exists()
        for start, reader in enumerate(readers):
            assert reader.read() == whole[start:]
