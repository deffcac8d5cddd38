"""The branches page while clients stall and wait, on the default settings."""

import contextlib
import select
import socket
import statistics
import time

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from tests.support.clients import stalled

_LEAST_SECONDS = 30


def _all_answered(clients: list[socket.socket]) -> bool:
    return len(select.select(clients, [], [], 0)[0]) == len(clients)


def run(bench: Bench) -> None:
    with servers.forge(bench.mirrored()) as forge, contextlib.ExitStack() as stack:
        home = f"{forge.url}/large"
        page, cached = f"{home}/-/branches/all", f"{home}/archive/main.tar"
        measure.download(cached)
        [quiet] = measure.medians(lambda: measure.render(page), rounds=51)
        tip = upstreams.git(bench.large, "rev-parse", "v1.50.0")
        wanted = f"0040want {tip} side-band-64k\n00000009done\n"
        stuck = [stalled(cached, headers) for headers in [{}, {"Range": "bytes=1000-"}] * 50]
        stuck += [stalled(f"{home}/git-upload-pack", body=wanted.encode()) for _ in range(20)]
        stuck += [stalled(f"{home}/archive/v1.50.0.tar.gz") for _ in range(30)]
        clients = [stack.enter_context(connection.sock) for connection in stuck]
        times, until = [], time.monotonic() + _LEAST_SECONDS
        while time.monotonic() < until or not _all_answered(clients):
            times.append(measure.render(page).value)
            time.sleep(0.1)
        if any(client.recv(11) != b"HTTP/1.1 20" for client in clients):
            raise SystemExit("a stalled client was refused")
    work = "Branches, beside 100 stalled downloads, 20 stalled clones and 30 waiting for a build"
    measure.share_of_time(work, Sample(statistics.median(times)), "on a quiet server", quiet)
    slowest = f"The slowest of those {len(times)}"
    measure.share_of_time(slowest, Sample(max(times)), "on a quiet server", quiet)
