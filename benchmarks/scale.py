"""Work that must not grow with the size of a site, on a large site beside a small one."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from benchmarks.servers import forge_command
from forge.config.settings import Settings
from forge.mirror.declared import apply_declarations
from forge.store.folder import open_store

_CACHED_FILES = (100_000, 10)
_FILE_BYTES = 100_000
_MIRRORS = (2000, 200)
_ROUNDS = 51


def run(bench: Bench) -> None:
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(httpx.Client(trust_env=False))
        tiny = bench.fresh("tiny.git")
        upstreams.make_large(tiny, branches=1, commits=2 * _ROUNDS, files=2)
        builds = [_tiny_builds(bench, stack, client, tiny, count) for count in _CACHED_FILES]
        many, few = measure.medians(*builds, rounds=_ROUNDS)
    measure.share_of_time("A tiny build, in a full cache of 100,000 files", many, "of 10", few)

    sites = [_site_of(bench, count) for count in _MIRRORS]
    commands = (forge_command(data, "add", "--from", str(data / "list")) for data in sites)
    many, few = measure.medians(*(lambda each=each: measure.run(each) for each in commands))
    measure.share_of_time("`add --from`, 2,000 known mirrors", many, "200", few)


def _timed(request: Callable[[], httpx.Response]) -> Sample:
    started = time.perf_counter()
    request().raise_for_status()
    return Sample(time.perf_counter() - started)


def _tiny_builds(
    bench: Bench, stack: contextlib.ExitStack, client: httpx.Client, tiny: Path, count: int
) -> Callable[[], Sample]:
    """The cache is at its limit, so builds also evict."""
    data = bench.fresh(f"cache-of-{count}")
    measure.run(forge_command(data, "add", str(tiny)))
    (shelf := data / "cache" / "1-0").mkdir(parents=True)
    for number in range(count):
        with (shelf / f"{number}.raw").open("wb") as file:
            file.truncate(_FILE_BYTES)  # sparse, so it takes no room
    env = {**os.environ, "FORGE_CACHE_SIZE": str(count * _FILE_BYTES)}
    server = stack.enter_context(servers.forge(data, env=env))
    ages = itertools.count()
    return lambda: _timed(lambda: client.get(f"{server.url}/tiny/archive/main~{next(ages)}.tar"))


def _site_of(bench: Bench, count: int) -> Path:
    """Its mirrors are registered, but never synced."""
    data = bench.fresh(f"site-of-{count}")
    data.mkdir()
    urls = [f"{bench.daemon}/group/{number}.git" for number in range(count)]
    (data / "list").write_text("\n".join(urls))
    (data / "forge.toml").write_text("".join(f'[[mirrors]]\nupstream = "{url}"\n' for url in urls))
    with open_store(Settings(data)) as store:
        apply_declarations(store)
    (data / "forge.toml").unlink()
    return data
