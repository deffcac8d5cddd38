"""Every kind of request, and syncs, for ten minutes, while the upstreams are force-pushed."""

import contextlib
import os
import random
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.soak_clients import HOT_BRANCHES, Visitor, force_push
from benchmarks.soak_host import Builder, Hosted

MOST_GROWTH = 1.1

_MIRRORS = 6
_CATCH_UP_SECONDS = 60
_SETTINGS = """\
workers = 2
sync_interval = "5s"
cache_size = "100MB"
rate_limit = "off"
on_demand = ["{prefix}"]
"""


class _Step(NamedTuple):
    """One thread repeats it."""

    name: str
    take: Callable[[], None]
    pause: float = 0  # seconds


def run(bench: Bench) -> None:
    data, spool = bench.fresh("data-soak"), bench.fresh("soak-spool")
    spool.mkdir()
    log, forge = bench.work / "soak.log", partial(_command, data)
    options = {"env": {**os.environ, "TMPDIR": str(spool)}}
    with contextlib.ExitStack() as stack:
        hosted = Hosted(bench.fresh("soak-host"), forge, stack)
        repositories = _set_up(bench, data, hosted)
        token = forge("token", "create", "soak", "--all").strip()
        stderr = stack.enter_context(log.open("w"))
        server = stack.enter_context(servers.forge(data, syncs=True, stderr=stderr, **options))
        http = stack.enter_context(httpx.Client(base_url=server.url, timeout=120, trust_env=False))
        visitor, builder = Visitor(http, repositories, token), Builder(http, hosted)
        traffic = _Traffic(_steps(visitor, builder, repositories))
        samples = traffic.run(bench.soak_seconds, lambda: _usage(server.pid, data, spool))
        if stale := _stale_mirrors(http, repositories):
            traffic.faults.append(f"these did not catch up: {stale}")
    forge("doctor")
    faults = [*traffic.faults, *log.read_text().splitlines()]
    done = ", ".join(f"{count:,} {name}" for name, count in sorted(traffic.done.items()))
    measure.row(f"Soak of {bench.soak_seconds} s", done, "", f"{len(faults)} faults")
    if faults := faults + _report_growth(samples):
        raise SystemExit("\n".join(["the soak failed:", *faults[:20]]))


def _report_growth(samples: list[dict[str, float]]) -> list[str]:
    faults = []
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
    return faults


def _command(data: Path, *arguments: str) -> str:
    return subprocess.check_output(servers.forge_command(data, *arguments), text=True)


def _set_up(bench: Bench, data: Path, hosted: Hosted) -> list[Path]:
    data.mkdir()
    (data / "forge.toml").write_text(_SETTINGS.format(prefix=hosted.prefix))
    repositories = [bench.fresh(f"upstreams/soak{number}.git") for number in range(_MIRRORS)]
    for path in repositories:
        upstreams.make_large(path, branches=200, commits=1000, files=200)
        for branch in HOT_BRANCHES:
            force_push(path, branch)
        alias = f"soak/{path.stem}"  # GitHub's API needs an owner
        _command(data, "add", f"{bench.daemon}/{path.name}", "--pulls", "--alias", alias)
    hosted.mirror()
    return repositories


def _steps(visitor: Visitor, builder: Builder, repositories: list[Path]) -> list[_Step]:
    def push() -> None:
        force_push(random.choice(repositories), random.choice(HOT_BRANCHES))

    return [
        *[_Step("pages", visitor.page)] * 3,
        _Step("branch archives", visitor.branch_archive),
        _Step("archives of commits", visitor.pinned_archive),
        _Step("clones", visitor.clone),
        _Step("force-pushes", push, 1),
        _Step("patches", visitor.patch, 0.5),
        _Step("raw files", visitor.raw_file, 0.5),
        _Step("visits to GitLab's API", visitor.gitlab_api, 0.5),
        _Step("visits to GitHub's API", visitor.github_api, 0.5),
        _Step("followed archives", visitor.followed_archive, 2),
        _Step("sets of identical fetches", visitor.identical_fetches, 2),
        _Step("looks at the status and metrics", visitor.status, 2),
        _Step("assets", builder.asset, 0.5),
        _Step("pinned addresses", builder.pinned_address, 0.5),
        _Step("Git LFS objects", builder.lfs_object, 0.5),
        _Step("archives with submodules", builder.archive_with_submodules, 0.5),
        _Step("new tags", builder.new_tag, 2),
        _Step("typos", builder.typo, 2),
        _Step("mirrors on demand", builder.mirror_on_demand, 10),
        _Step("followed assets", builder.followed_asset, 10),
    ]


class _Traffic:
    def __init__(self, steps: list[_Step]) -> None:
        self._steps = steps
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

    def _repeat(self, name: str, take: Callable[[], None], pause: float) -> None:
        while not self._stop.wait(pause):
            try:
                take()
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
        if pid in (str(supervisor), *workers)
        or (parent in workers and ("markup" in command or "--for-demands" in command))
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
