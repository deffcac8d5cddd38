"""A whole site of many small mirrors, beside one a tenth of its size."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample

_OWNERS = 100
_INTERVAL = "30d"  # so that no sync falls due during the run
_SECRET = "benchmark"
_COMMAND_ROUNDS = 7
_PAGE_ROUNDS = 101
_IDLE_SECONDS = 20
_MIRROR = "owners/owner-0/project-0"
_PAGES = {
    "The home page": "/",
    "Its last page, by last sync": "/?sort=updated_desc&page=1000000",
    "A search of it": "/?search=project-12",
    "A group that has them all": "/owners",
    "A mirror's page": f"/{_MIRROR}",
    "Its branches": f"/{_MIRROR}/-/branches",
    "The status page": "/-/status",
    "A scrape of the metrics": "/-/metrics",
    "A scrape with `per_mirror=false`": "/-/metrics?per_mirror=false",
}
_ALSO_UNCHANGED = ("/", f"/{_MIRROR}/-/branches")  # timed with no write in between, too


@dataclass(frozen=True)
class _Site:
    data: Path
    urls: list[str]

    def command(self, *arguments: str) -> list[str]:
        return servers.forge_command(self.data, *arguments)

    def run(self, *arguments: str) -> Sample:
        return measure.run(self.command(*arguments))


def run(bench: Bench) -> None:
    urls = _make_upstreams(bench, bench.mirrors + _COMMAND_ROUNDS)
    large = _Site(bench.work / "many-mirrors", urls[: bench.mirrors])
    small = _Site(bench.work / "fewer-mirrors", urls[: bench.mirrors // 10])
    sites = large, small

    def report(work: str, samples: list[Sample]) -> None:
        measure.share_of_time(work, samples[0], f"{len(small.urls):,} mirrors", samples[1])

    def in_turns(command: Callable[[_Site], Sample]) -> list[Sample]:
        return measure.medians(*(partial(command, s) for s in sites), rounds=_COMMAND_ROUNDS)

    report(f"`forge add --from`, all {bench.mirrors:,}", _once(_add_all, large, small))
    report("`forge backup`", _once(_back_up, large, small))
    spare = {site.data: iter(urls[bench.mirrors :]) for site in sites}
    report("`forge add`, one more", in_turns(lambda site: _add_one(site, next(spare[site.data]))))
    report("`forge list`", in_turns(lambda site: site.run("list")))
    report("`forge sync --due`, idle", in_turns(_idle_sync))
    with _declared(large), _declared(small):
        report("The same, with all of them in forge.toml", in_turns(_idle_sync))
    report(f"CPU of an idle server, in {_IDLE_SECONDS} s", _idle_cpu(sites))
    with _visiting(large) as many, _visiting(small) as few:  # last, since a hook makes a sync due
        for work, request in _requests():
            turns = partial(request, many), partial(request, few)
            report(work, measure.medians(*turns, rounds=_PAGE_ROUNDS))


def _make_upstreams(bench: Bench, count: int) -> list[str]:
    """Links to one repository. Each mirror fetches and keeps a copy of its own."""
    folder = bench.fresh("upstreams/owners")
    folder.mkdir()
    upstreams.make_large(folder / "original.git", branches=3, commits=5, files=20)
    paths = [f"owner-{number % _OWNERS}/project-{number}.git" for number in range(count)]
    for path in paths:
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).symlink_to(folder / "original.git")
    return [f"{bench.daemon}/owners/{path}" for path in paths]


def _once(command: Callable[[_Site], Sample], large: _Site, small: _Site) -> list[Sample]:
    """Too long for rounds. The small site goes before and after, in case the machine drifts."""
    before, many, after = command(small), command(large), command(small)
    return [many, Sample((before.value + after.value) / 2)]


def _add_all(site: _Site) -> Sample:
    print(f"Adding {len(site.urls):,} mirrors", file=sys.stderr)
    shutil.rmtree(site.data, ignore_errors=True)
    listed = site.data.with_suffix(".txt")
    listed.write_text("\n".join(site.urls))
    os.sync()  # or this run would pay for the writes of the last
    return site.run("add", "--from", str(listed), "--interval", _INTERVAL)


def _add_one(site: _Site, url: str) -> Sample:
    return site.run("add", url, "--interval", _INTERVAL)


def _back_up(site: _Site) -> Sample:
    target = site.data.with_suffix(".backup")
    os.sync()
    try:
        return site.run("backup", str(target))
    finally:
        shutil.rmtree(target, ignore_errors=True)


def _idle_sync(site: _Site) -> Sample:
    started = time.perf_counter()
    said = subprocess.check_output(site.command("sync", "--due", "--verbose"), text=True)
    assert said == "No mirror is due.\n", said
    return Sample(time.perf_counter() - started)


@contextlib.contextmanager
def _declared(site: _Site) -> Iterator[None]:
    tables = (f'[[mirrors]]\nupstream = "{url}"\ninterval = "{_INTERVAL}"\n' for url in site.urls)
    (site.data / "forge.toml").write_text("".join(tables))
    try:
        yield
    finally:
        (site.data / "forge.toml").unlink()


def _idle_cpu(sites: tuple[_Site, ...]) -> list[Sample]:
    """The servers run side by side, and look for due work as they do by default."""
    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(servers.forge(site.data, syncs=True)) for site in sites]
        time.sleep(3)  # for the work of starting
        before = [measure.cpu_so_far(server.pid) for server in running]
        time.sleep(_IDLE_SECONDS)
        after = [measure.cpu_so_far(server.pid) for server in running]
    return [Sample(end.value - start.value) for start, end in zip(before, after, strict=True)]


class _Visitor:
    def __init__(self, client: httpx.Client, upstream: str, token: str) -> None:
        self._client = client
        self._upstream = upstream
        self._token = token

    def get(self, path: str) -> Sample:
        """Only the operator's pages are asked for with the token."""
        headers = {"Authorization": f"Bearer {self._token}"} if path.startswith("/-/") else {}
        started = time.perf_counter()
        self._client.get(path, headers=headers).raise_for_status()
        return Sample(time.perf_counter() - started)

    def hook(self) -> Sample:
        payload = {"project": {"git_http_url": self._upstream}}
        started = time.perf_counter()
        answer = self._client.post("/-/hooks", json=payload, headers={"X-Gitlab-Token": _SECRET})
        sample = Sample(time.perf_counter() - started)
        assert answer.json()["public_mirrors"], answer.text
        return sample

    def get_after_commit(self, path: str) -> Sample:
        """The hook writes to the database, which ends whatever the server remembers."""
        self.hook()
        return self.get(path)


@contextlib.contextmanager
def _visiting(site: _Site) -> Iterator[_Visitor]:
    token = subprocess.check_output(site.command("token", "create", "bench", "--all"), text=True)
    env = {**os.environ, "FORGE_WEBHOOK_SECRET": _SECRET}
    with (
        servers.forge(site.data, env=env) as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
    ):
        yield _Visitor(client, site.urls[-1], token.strip())


def _requests() -> Iterator[tuple[str, Callable[[_Visitor], Sample]]]:
    yield "A webhook", _Visitor.hook
    for title, path in _PAGES.items():
        if path in _ALSO_UNCHANGED:
            yield f"{title}, again", partial(_Visitor.get, path=path)
        yield f"{title}, after a write", partial(_Visitor.get_after_commit, path=path)
