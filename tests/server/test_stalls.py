import contextlib
import os
import select
import socket
import time
from functools import partial
from types import SimpleNamespace

import pytest

from forge.server.threads import Threads
from tests.support.clients import stalled, stalled_clone, wait_for_first_byte
from tests.support.tools import open_files, processes_mentioning, run, shim, wait_until

TAR = "/big/archive/v1.tar"


def open_sockets(server):
    return sum(each.startswith("socket:") for each in open_files(server.process.pid))


def test_pages_answer_while_clients_stall_and_wait(heavy, tmp_path):
    gate, builds = tmp_path / "gate", tmp_path / "builds"
    wait = f"echo >>{builds}; until [ -e {gate} ]; do sleep 0.1; done"
    path = shim(
        tmp_path / "bin", "git", f'case "$*" in *big-v1/*) {wait};; esac; exec "$REAL" "$@"'
    )
    with heavy.serve(PATH=path) as server, contextlib.ExitStack() as clients:
        server.fetch(f"{TAR}.sha256")
        ranges = [{"Range": "bytes=1000-"}, {}] * 50
        stuck = [stalled(server.url + TAR, headers) for headers in ranges]
        stuck += [stalled_clone(f"{server.url}/big", heavy.tip) for _ in range(20)]
        waiting = [stalled(f"{server.url}/big/-/archive/v1/big-v1.tar") for _ in range(30)]
        for each in stuck + waiting:
            clients.callback(each.close)
        for each in stuck:
            wait_for_first_byte(each)
        wait_until(builds.exists)

        listing = run("ps", "-A", "-ww", "-o", "ni=,args=").decode().splitlines()
        clones = [line for line in listing if "upload-pack" in line and str(heavy.data) in line]
        assert {int(line.split()[0]) for line in clones} == {min(os.nice(0) + 10, 19)}
        assert server.names("/big/-/branches") == ["main"]
        assert "noise" in server.fetch("/big").text
        assert not select.select([each.sock for each in waiting], [], [], 0)[0]
        gate.touch()
        for each in waiting:
            with each.getresponse() as response:
                assert response.status == 200
        assert builds.read_text() == "\n"


def test_pages_answer_while_clients_stall_with_more_requests_in_the_pipeline(heavy):
    with heavy.serve() as server, contextlib.ExitStack() as clients:
        server.fetch(f"{TAR}.sha256")
        for _ in range(4):
            address = ("127.0.0.1", server.base_url.port)
            client = clients.enter_context(socket.create_connection(address, timeout=20))
            client.sendall(f"GET {TAR} HTTP/1.1\r\nHost: x\r\n\r\n".encode() * 2)
            assert client.recv(12) == b"HTTP/1.1 200"
        server.fetch("/-/healthz", timeout=20)


def test_stalled_idle_and_trickling_clients_are_dropped(heavy):
    with heavy.serve(FORGE_CLIENT_TIMEOUT="2s") as server, contextlib.ExitStack() as clients:
        others = open_sockets(server)  # counted first, since a client may be dropped at any time
        server.fetch(f"{TAR}.sha256", headers={"Connection": "close"})
        stuck = [stalled(server.url + TAR), stalled(server.url + TAR, {"Range": "bytes=9-"})]
        stuck.append(stalled_clone(f"{server.url}/big", heavy.tip))
        for each in stuck:
            clients.callback(each.close)
            wait_for_first_byte(each)
        address = ("127.0.0.1", server.base_url.port)
        idle, trickling = (clients.enter_context(socket.create_connection(address)) for _ in "12")
        trickling.sendall(b"GET / HTTP/1.1\r\nX-Slow: ")

        def is_cut():
            try:
                trickling.sendall(b"x")
            except OSError:
                return True
            return False

        wait_until(is_cut)
        assert idle.recv(1) == b""
        wait_until(lambda: open_sockets(server) <= others)
        wait_until(lambda: not processes_mentioning(f"{heavy.data}/repos"))
    assert server.log.read_text() == ""


def test_a_slow_reader_is_not_dropped(heavy):
    with heavy.serve(FORGE_CLIENT_TIMEOUT="3s") as server:
        whole = server.fetch(TAR).content
        with contextlib.closing(stalled(server.url + TAR)) as client:
            response, start = client.getresponse(), b""
            for _ in range(25):
                start += response.read(2**16)
                time.sleep(0.2)
            assert start + response.read() == whole


@pytest.mark.parametrize(
    "download",
    [
        "/a/archive/v1.zip",
        "/a/tarball",
        "/a/tar.gz/v1",
        "/a/legacy.zip/v1",
        "/a/releases/download/v1/a.bin",
        "/a/-/releases/v1/downloads/a.bin",
        "/a/uploads/0123/a.bin",
        "/a/-/assets/7/a.bin",
        "/api/v4/projects/1/packages/generic/a/1/a.bin",
        "/a.git/git-upload-pack",
        "/a.git/info/lfs/objects/0123",
    ],
)
def test_a_page_does_not_queue_behind_every_download(download):
    threads, served = Threads(0), []
    for path in (download, download, download, "/a/-/branches"):
        request = SimpleNamespace(path=path)
        channel = SimpleNamespace(requests=[request], service=partial(served.append, path))
        threads.dispatcher.add_task(channel)
    with threads.long_wait():
        wait_until(lambda: len(served) == 4)
    assert served.index("/a/-/branches") == 1
