"""The server's peak memory while 20 different archives are built at once. Linux only."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench

_SUFFIXES = ("tar.gz", "zip", "tar.bz2", "tar")


def _peak_megabytes(server: servers.Server, urls: list[str]) -> float:
    with ThreadPoolExecutor(len(urls)) as clients:
        list(clients.map(measure.download, urls))
    return measure.peak_memory_so_far(server.pid).value


def _forge_peak(bench: Bench, name: str, refs: list[str]) -> float:
    with servers.forge(bench.mirrored(name)) as forge:
        urls = [f"{forge.url}/{name}/-/archive/{ref}.{each}" for ref in refs for each in _SUFFIXES]
        return _peak_megabytes(forge, urls)


def run(bench: Bench) -> None:
    listing = ("for-each-ref", "--count=10", "--format=%(refname:short)", "refs/heads")
    branches = upstreams.git(bench.large, *listing).split()
    refs = [*branches[:4], "v1.50.0"]
    ours = _forge_peak(bench, "large", refs)
    with bench.gitea() as gitea:  # which has only these two formats
        urls = [f"{gitea.url}/large/archive/{b}.{each}" for b in branches for each in _SUFFIXES[:2]]
        theirs = _peak_megabytes(gitea, urls)
    work = "Peak memory of the server, 20 archives at once"
    measure.row(work, f"{ours:.0f} MB", f"Gitea: {theirs:.0f} MB", f"{ours / theirs:.2f}x as much")
    if not (bench.upstreams / "huge.git").exists():
        upstreams.make_with_huge_file(bench.upstreams / "huge.git", bench.large, refs)
    huge = _forge_peak(bench, "huge", refs)
    work = "The same with a 1 GiB file in the tree"
    measure.row(work, f"{huge:.0f} MB", f"without it: {ours:.0f} MB", f"{huge / ours:.2f}x as much")
    bench.fresh("data-huge")
