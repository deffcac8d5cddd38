"""The branches page, beside Gitea's and an earlier release's."""

from functools import partial

from benchmarks import measure, servers
from benchmarks.bench import Bench

_VARIANTS = {
    "last page": "all?page=99999999",
    "last page of Stale, by name": "stale?sort=name_asc&page=99999999",
    "search with many matches": "all?search=gh",
    "search with one match": "all?search=/4242/",
    "search by author": "all?search=author:42",
}


def run(bench: Bench) -> None:
    with servers.forge(bench.mirrored()) as forge, bench.gitea() as gitea:
        base = f"{forge.url}/large/-/branches"
        urls = (f"{base}/all", f"{gitea.url}/large/branches")
        measure.medians(*(partial(measure.download, url) for url in urls))  # fills Gitea's caches
        for name, pages in (("first page", 0), ("one of the first 500 at random", 500)):
            loads = (partial(measure.requests_per_second, url, pages) for url in urls)
            ours, theirs = measure.medians(*loads)
            measure.more_requests(f"Branches, 8 connections, {name}", ours, "Gitea", theirs)
        requests = [partial(measure.render, f"{base}/{v}") for v in ("all", *_VARIANTS.values())]
        first, *others = measure.medians(*requests, rounds=51)
        for name, sample in zip(_VARIANTS, others, strict=True):
            measure.share_of_time(f"Branches, {name}", sample, "the first page", first)


def run_beside_release(bench: Bench) -> None:
    data = bench.work / "data-large-release"
    if not data.exists():
        upstream = f"{bench.daemon}/large.git"
        measure.run(servers.forge_command(data, "add", upstream, program=bench.release))
    with (
        servers.forge(bench.mirrored()) as forge,
        servers.forge(data, program=bench.release) as release,
    ):
        urls = [f"{each.url}/large/-/branches/all" for each in (forge, release)]
        measure.medians(*(partial(measure.download, url) for url in urls))  # compiles templates
        for name, anew in (("at random", False), ("at random, none remembered whole", True)):
            loads = (partial(measure.requests_per_second, url, 500, anew=anew) for url in urls)
            ours, theirs = measure.medians(*loads, rounds=3)
            work = f"Branches, 8 connections, one of the first 500 {name}"
            measure.more_requests(work, ours, "the release", theirs)
