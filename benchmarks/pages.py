"""The branches page, beside Gitea's."""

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
            measure.row(
                f"Branches, 8 connections, {name}",
                f"{ours.value:.0f} requests/s",
                f"Gitea: {theirs.value:.0f} requests/s",
                f"{ours.value / theirs.value:.2f}x as many",
            )
        requests = [partial(measure.download, f"{base}/{v}") for v in ("all", *_VARIANTS.values())]
        first, *others = measure.medians(*requests, rounds=51)
        for name, sample in zip(_VARIANTS, others, strict=True):
            measure.share_of_time(f"Branches, {name}", sample, "the first page", first)
