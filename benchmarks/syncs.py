"""Syncs, process start included, beside git by hand."""

import shutil

from benchmarks import measure, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from benchmarks.servers import forge_command

_SMALL_MIRRORS = 200


def run(bench: Bench) -> None:
    url, data = f"{bench.daemon}/large.git", bench.work / "synced"
    original = upstreams.git(bench.large, "rev-parse", "main")

    def after_one_commit() -> Sample:
        upstreams.add_commit(bench.large)
        return measure.run(forge_command(data, "sync"))

    try:
        clone, first, unchanged, advanced = measure.medians(
            lambda: measure.run(["git", "clone", "-q", "--mirror", url, str(bench.fresh("clone"))]),
            lambda: measure.run(forge_command(bench.fresh("synced"), "add", url)),
            lambda: measure.run(forge_command(data, "sync")),
            after_one_commit,
        )
    finally:
        upstreams.git(bench.large, "update-ref", "refs/heads/main", original)
    measure.share_of_time("First sync", first, "`git clone --mirror`", clone)
    measure.share_of_time("Sync with nothing new", unchanged, "the same", clone)
    measure.share_of_time("Sync after one commit on main", advanced, "the same", clone)


def run_many(bench: Bench) -> None:
    small, data, clones = (bench.fresh(name) for name in ("upstreams/small", "many", "clones"))
    small.mkdir()
    upstreams.make_large(small / "0.git", branches=5, commits=50, files=20)
    urls = [f"{bench.daemon}/small/{number}.git" for number in range(_SMALL_MIRRORS)]
    for number, url in enumerate(urls):
        if number:
            shutil.copytree(small / "0.git", small / f"{number}.git")
        measure.run(["git", "clone", "-q", "--mirror", url, str(clones / str(number))])
    (bench.work / "many.txt").write_text("\n".join(urls))
    measure.run(forge_command(data, "add", "--from", str(bench.work / "many.txt")))
    loop = f'for r in {clones}/*; do git -C "$r" fetch -q --prune; done'
    ours, theirs = measure.medians(
        lambda: measure.run(forge_command(data, "sync")), lambda: measure.run(["sh", "-ec", loop])
    )
    measure.faster(
        f"Sync of {_SMALL_MIRRORS} unchanged mirrors", ours, "a loop of `git fetch`", theirs
    )
