"""Pages, archives, clones and syncs for ten minutes, while the upstreams are force-pushed."""

import contextlib
import os
import random
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import httpx

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.soak_clients import HOT_BRANCHES, Visitor, force_push

MOST_GROWTH = 1.1

_MIRRORS = 6
_CATCH_UP_SECONDS = 60
_SETTINGS = """\
workers = 2
sync_interval = "5s"
cache_size = "100MB"
rate_limit = "off"
"""


def run(bench: Bench) -> None:
    data, spool = bench.fresh("data-soak"), bench.fresh("soak-spool")
    spool.mkdir()
    repositories = _set_up(bench, data)
    log = bench.work / "soak.log"
    options = {"env": {**os.environ, "TMPDIR": str(spool)}}
    with (
        log.open("w") as stderr,
        servers.forge(data, "--sync", stderr=stderr, **options) as forge,
        httpx.Client(base_url=forge.url, timeout=120, trust_env=False) as http,
    ):
        traffic = _Traffic(Visitor(http, repositories), repositories)
        samples = traffic.run(bench.soak_seconds, lambda: _usage(forge.pid, data, spool))
        if stale := _stale_mirrors(http, repositories):
            traffic.faults.append(f"these did not catch up: {stale}")
    measure.run(servers.forge_command(data, "doctor"))
    faults = [*traffic.faults, *log.read_text().splitlines()]
    done = ", ".join(f"{count:,} {name}" for name, count in sorted(traffic.done.items()))
    measure.row(f"Soak of {bench.soak_seconds} s", done, "", f"{len(faults)} faults")
    # The first fifth fills the caches.
    fifth = max(1, len(samples) // 5)
    for name in samples[0]:
        early, late = (
            statistics.median(sample[name] for sample in part)
            for part in (samples[fifth : 2 * fifth], samples[-fifth:])
        )
        ratio = f"{late / early:.2f}x as much"
        measure.row(f"Soak, {name}, last fifth", f"{late:.0f}", f"second fifth: {early:.0f}", ratio)
        if late > MOST_GROWTH * early:
            faults.append(f"{name} grew")
    if faults:
        raise SystemExit("\n".join(["the soak failed:", *faults[:20]]))


def _set_up(bench: Bench, data: Path) -> list[Path]:
    data.mkdir()
    (data / "forge.toml").write_text(_SETTINGS)
    repositories = [bench.fresh(f"upstreams/soak{number}.git") for number in range(_MIRRORS)]
    for path in repositories:
        upstreams.make_large(path, branches=200, commits=1000, files=200)
        for branch in HOT_BRANCHES:
            force_push(path, branch)
        measure.run(servers.forge_command(data, "add", f"{bench.daemon}/{path.name}", "--pulls"))
    return repositories


class _Traffic:
    def __init__(self, visitor: Visitor, repositories: list[Path]) -> None:
        def push() -> None:
            force_push(random.choice(repositories), random.choice(HOT_BRANCHES))
            time.sleep(1)

        self._steps = [
            *[("pages", visitor.page)] * 3,
            ("branch archives", visitor.branch_archive),
            ("pinned archives", visitor.pinned_archive),
            ("clones", visitor.clone),
            ("force-pushes", push),
        ]
        self._stop = threading.Event()
        self._counting = threading.Lock()
        self.done: Counter[str] = Counter()
        self.faults: list[str] = []

    def run(self, seconds: int, sample: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
        threads = [threading.Thread(target=self._repeat, args=step) for step in self._steps]
        for thread in threads:
            thread.start()
        samples, until = [], time.monotonic() + seconds
        try:
            while time.monotonic() < until:
                time.sleep(1)
                samples.append(sample())
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()
        return samples

    def _repeat(self, name: str, step: Callable[[], None]) -> None:
        while not self._stop.is_set():
            try:
                step()
                with self._counting:
                    self.done[name] += 1
            except Exception as error:  # a 503 too: this load is within every limit
                self.faults.append(f"{name}: {error!r}")


def _usage(supervisor: int, data: Path, spool: Path) -> dict[str, float]:
    """Measures the long-lived processes only, leaving out git's and the syncs'."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,rss=,args="], text=True)
    rows = [line.split(maxsplit=3) for line in listing.splitlines()]
    workers = {pid for pid, parent, *_ in rows if parent == str(supervisor)}
    lasting = [
        (pid, int(rss))
        for pid, parent, rss, command in rows
        if pid in (str(supervisor), *workers) or (parent in workers and "markup" in command)
    ]
    return {
        "memory in MB": sum(rss for _, rss in lasting) * 1024 / 1e6,
        "descriptors": sum(len(_entries(Path(f"/proc/{pid}/fd"))) for pid, _ in lasting),
        "disk in MB": (_size(data) + _size(spool)) / 1e6,
    }


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []


def _size(path: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        return sum(map(_size, _entries(path))) if path.is_dir() else path.stat().st_size
    return 0


def _stale_mirrors(http: httpx.Client, repositories: list[Path]) -> list[str]:
    def is_stale(path: Path) -> bool:
        served = http.get(f"/api/v4/projects/{path.stem}/repository/branches?search=hot/").json()
        tips = upstreams.git(path, "rev-parse", *HOT_BRANCHES).split()
        return {branch["commit"]["id"] for branch in served} != set(tips)

    until = time.monotonic() + _CATCH_UP_SECONDS
    while (stale := [*filter(is_stale, repositories)]) and time.monotonic() < until:
        time.sleep(1)
    return [path.stem for path in stale]
