"""GitHub's API on 10,000 branches, beside git's own answer to the same question."""

from functools import partial

from benchmarks import measure, servers
from benchmarks.bench import Bench

_BESIDE_THE_FIRST_PAGE = {
    "the last page of branches": "branches?per_page=100&page={last}",
    "the last page of git refs": "git/refs/heads?per_page=100&page={last}",
    "git refs by a prefix": "git/matching-refs/heads/gh?per_page=100",
}


def run(bench: Bench) -> None:
    git = f"git --git-dir={bench.large}"
    count = int(measure.shell_output(f"{git} for-each-ref --format= refs/heads").size)
    with servers.forge(bench.mirrored()) as forge:
        base = f"{forge.url}/api/v3/repos/large"
        routes = ("branches?per_page=100", *_BESIDE_THE_FIRST_PAGE.values())
        urls = [f"{base}/{route.format(last=count // 100)}" for route in routes]
        first, *others = measure.medians(*(partial(measure.download, u) for u in urls), rounds=51)
        for name, sample in zip(_BESIDE_THE_FIRST_PAGE, others, strict=True):
            measure.share_of_time(f"GitHub's API, {name}", sample, "the first 100 branches", first)
        ours, theirs = measure.medians(
            partial(measure.download, f"{base}/git/refs/heads"),
            partial(measure.shell_output, f"{git} for-each-ref refs/heads"),
        )
        measure.share_of_time("GitHub's API, all git refs at once", ours, "for-each-ref", theirs)
