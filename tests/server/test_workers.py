import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.clients import stalled, stalled_clone, wait_for_first_byte
from tests.support.tools import children_of, is_running, processes_mentioning, shim, wait_until

TAR = "/big/archive/v1.tar"
both_shapes = pytest.mark.parametrize("workers", [0, 2])


def is_refusing(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.base_url.port)) != 0


def fetch_anew(server, url):
    return server.fetch(url, headers={"Connection": "close"})


def test_every_worker_serves_and_a_dead_one_is_replaced(forge, upstream):
    forge.run("add", upstream)
    with forge.serve("--workers", 3, anew=True) as server:
        first = children_of(server.process.pid)
        assert len(first) == 3
        for awake in first:
            for pid in first - {awake}:
                os.kill(pid, signal.SIGSTOP)
            fetch_anew(server, "/up/-/branches")
            for pid in first:
                os.kill(pid, signal.SIGCONT)
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: len(children_of(server.process.pid) - first) == 3)
        fetch_anew(server, "/up/-/branches")
        assert server.log.read_text().count("ended with status -9, and is replaced") == 3
    assert server.process.returncode == 0


def test_workers_sync_in_the_background_and_end_with_a_killed_supervisor(forge, upstream):
    forge.run("add", upstream, "--interval", "1s")
    with forge.serve("--workers", 2, anew=True, sync=True, TMPDIR=str(forge.data.parent)) as server:
        upstream.commit("new")
        wait_until(lambda: "new" in server.names("/up/-/branches/all"))
        children = children_of(server.process.pid)
        server.process.kill()
        wait_until(lambda: not any(map(is_running, children)))
        wait_until(lambda: not processes_mentioning(str(forge.data)))


@both_shapes
def test_a_server_that_cannot_start_says_why(forge, workers):
    env = {"FORGE_ACCESS_LOG_FILE": "no/such/folder"}
    arguments = ("serve", "--port=0", "--workers", workers)
    with forge.spawn(*arguments, env=env, anew=True, stderr=subprocess.PIPE) as process:
        assert "cannot write the access log" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


@both_shapes
def test_sigterm_lets_downloads_and_clones_finish(heavy, workers):
    with heavy.serve("--workers", workers, anew=True, FORGE_DRAIN_TIMEOUT="1h") as server:
        whole = server.fetch(TAR).content  # and leaves an idle connection, which must not count
        with (
            closing(stalled(server.url + TAR)) as download,
            closing(stalled_clone(f"{server.url}/big", heavy.tip)) as clone,
        ):
            wait_for_first_byte(download)
            wait_for_first_byte(clone)
            server.process.terminate()
            wait_until(lambda: is_refusing(server))
            assert server.process.poll() is None
            assert download.getresponse().read() == whole
            assert len(clone.getresponse().read()) > 26 * 2**20
            assert server.process.wait(60) == 0
    assert server.log.read_text() == ""


@both_shapes
@pytest.mark.parametrize("way", ["the deadline", "two interrupts"])
def test_the_drain_has_an_end_and_leaves_no_git(heavy, tmp_path, workers, way):
    started = tmp_path / "started"
    script = f'case "$*" in *big-1/*) touch {started}; sleep 600;; esac; exec "$REAL" "$@"'
    env = {"PATH": shim(tmp_path / "bin", "git", script)}
    env["FORGE_DRAIN_TIMEOUT"] = "1s" if way == "the deadline" else "1h"
    # Git waits for a stalled client only if the answer is new, and too large to be recorded.
    env["FORGE_CACHE_SIZE"] = "1MB"
    shutil.rmtree(heavy.data / "cache", ignore_errors=True)
    with (
        heavy.serve("--workers", workers, anew=True, **env) as server,
        closing(stalled_clone(f"{server.url}/big", heavy.tip)) as clone,
        ThreadPoolExecutor() as pool,
    ):
        build = pool.submit(server.get, "/big/archive/v1.zip")
        wait_for_first_byte(clone)
        wait_until(started.exists)
        assert processes_mentioning(f"{heavy.data}/repos")
        server.process.send_signal(signal.SIGTERM if way == "the deadline" else signal.SIGINT)
        wait_until(lambda: is_refusing(server))
        if way == "two interrupts":
            server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        assert build.exception()
        wait_until(lambda: not processes_mentioning(str(heavy.data)))
