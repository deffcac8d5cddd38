"""Clones and fetches: a fleet's beside `git upload-pack` alone, and single ones beside Gitea's."""

import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from tests.support.fetches import packets

_FLEET = 20


def _with_bitmaps(bench: Bench) -> Path:
    """A data folder as it is a few seconds after a sync, on a site with a server or cron."""
    data = bench.mirrored()
    upstream = f"{bench.daemon}/large.git"  # its port is another in each run
    measure.run(servers.forge_command(data, "edit", "large", "--upstream", upstream))
    measure.run(servers.forge_command(data, "sync"))
    measure.run(servers.forge_command(data, "sync", "--due"))
    return data


def _shallow_request(bench: Bench) -> Path:
    """What `git clone --depth 1` sends for its pack."""
    tip = upstreams.git(bench.large, "rev-parse", "main")
    arguments = ("thin-pack", "no-progress", "include-tag", "ofs-delta", "deepen 1", f"want {tip}")
    (path := bench.work / "request").write_bytes(packets("command=fetch", 1, *arguments, "done", 0))
    return path


def _at_once(command: list[str], request: Path) -> Sample:
    started, env = time.perf_counter(), os.environ | {"GIT_PROTOCOL": "version=2"}
    clients = []
    for _ in range(_FLEET):
        with request.open("rb") as stdin:
            clients.append(
                subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, env=env)
            )
    statuses = [client.wait() for client in clients]
    if any(statuses):
        raise SystemExit(f"{command[0]} failed")
    return Sample(time.perf_counter() - started)


def _unshared(data: Path, work: Callable[[], Sample]) -> Sample:
    shutil.rmtree(data / "cache", ignore_errors=True)
    return work()


def run_fleet(bench: Bench) -> None:
    """The clients are curl, since git's own work on a pack would hide the server's."""
    data, request = _with_bitmaps(bench), _shallow_request(bench)
    by_git = ["git", "upload-pack", "--stateless-rpc", str(data / "repos/1.git")]
    with servers.forge(data) as forge:
        options = ["-fsS", "-H", "Git-Protocol: version=2", "--data-binary", "@-"]
        wave = partial(_at_once, ["curl", *options, f"{forge.url}/large/git-upload-pack"], request)
        first, second, theirs = measure.medians(
            partial(_unshared, data, wave), wave, partial(_at_once, by_git, request)
        )
    peer = f"{_FLEET} runs of `git upload-pack`"
    measure.faster(f"{_FLEET} identical shallow fetches at once", first, peer, theirs)
    measure.faster("A second wave of them", second, "the same", theirs)


def run_unique(bench: Bench) -> None:
    """Each round asks both servers for a branch that neither has been asked for."""
    listing = upstreams.git(bench.large, "for-each-ref", "--format=%(refname)", "refs/heads")
    branches = [ref for ref in listing.splitlines() if ref != "refs/heads/main"]

    def fetcher(url: str, *, has_main: bool) -> Callable[[], Sample]:
        remaining = itertools.cycle(branches)

        def fetch() -> Sample:
            clone = bench.fresh("clone")
            if has_main:
                shutil.copytree(bench.work / "main.git", clone, copy_function=os.link)
            else:
                measure.run(["git", "init", "-q", "--bare", str(clone)])
            options = ["-q", "--no-tags", *([] if has_main else ["--depth=1"])]
            return measure.run(["git", "-C", str(clone), "fetch", *options, url, next(remaining)])

        return fetch

    if not (main := bench.work / "main.git").exists():
        only_main = ["--bare", "--single-branch", "--no-tags", "--template="]
        measure.run(["git", "clone", "-q", *only_main, f"{bench.daemon}/large.git", str(main)])
    with servers.forge(_with_bitmaps(bench)) as forge, bench.gitea() as gitea:
        for work, has_main, rounds in (("shallow", False, 15), ("into a clone of main", True, 51)):
            urls = (f"{server.url}/large.git" for server in (forge, gitea))
            fetchers = (fetcher(url, has_main=has_main) for url in urls)
            ours, theirs = measure.medians(*fetchers, rounds=rounds)
            measure.share_of_time(f"A unique fetch of a branch, {work}", ours, "Gitea", theirs)


def run_full(bench: Bench) -> None:
    def clone(server: servers.Server) -> Sample:
        url = f"{server.url}/large.git"
        return measure.run(["git", "clone", "-q", "--bare", url, str(bench.fresh("clone"))])

    data = _with_bitmaps(bench)
    with servers.forge(data) as forge, bench.gitea() as gitea:
        ours, theirs = measure.medians(
            partial(_unshared, data, partial(clone, forge)), partial(clone, gitea), rounds=3
        )
    measure.share_of_time("Full clone, with an empty cache", ours, "Gitea", theirs)
