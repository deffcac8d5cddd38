"""How long a click on a page's download link waits, beside Gitea's."""

import subprocess
import time
import urllib.request
from pathlib import Path

from benchmarks import measure, servers
from benchmarks.bench import Bench
from benchmarks.measure import Sample


def _first_byte(url: str) -> Sample:
    """Of the body. The rest is read too, so that no build runs beside the next contender."""
    started = time.perf_counter()
    with urllib.request.urlopen(url) as response:
        response.read(1)
        seconds = time.perf_counter() - started
        while response.read(2**20):
            pass
    return Sample(seconds)


def _refs(repository: Path, prefix: str, order: str) -> list[list[str]]:
    """Each name with its commit."""
    options = [f"--sort={order}", "--count=20", "--format=%(refname:lstrip=2) %(objectname)"]
    command = ["git", "--git-dir", str(repository), "for-each-ref", *options, prefix]
    return [line.split() for line in subprocess.check_output(command, text=True).splitlines()]


def run(bench: Bench) -> None:
    data = bench.mirrored()
    refs = {
        "tags": iter(_refs(bench.large, "refs/tags", "-version:refname")),
        "heads": iter(_refs(bench.large, "refs/heads", "-committerdate")),
    }
    with servers.forge(data) as forge, bench.gitea() as gitea:

        def turn(ref_type: str, suffix: str) -> tuple[Sample, Sample]:
            """Each turn asks for an archive that neither has built."""
            ref, commit = next(refs[ref_type])
            name = f"large-{ref.replace('/', '-')}.{suffix}?ref_type={ref_type}&commit={commit}"
            ours = _first_byte(f"{forge.url}/large/-/archive/{ref}/{name}")
            return ours, _first_byte(f"{gitea.url}/large/archive/{ref}.{suffix}")

        work = "First byte from a page"
        ours, theirs = turn("tags", "tar.gz")
        measure.share_of_time(f"{work}, the first since the start", ours, "Gitea", theirs)
        for ref_type, kind, suffix in (("tags", "tag", "tar.gz"), ("heads", "branch", "zip")):
            turns = [turn(ref_type, suffix) for _ in range(3)]
            ours, theirs = (sorted(samples)[1] for samples in zip(*turns, strict=True))
            measure.share_of_time(f"{work}, a {kind}'s {suffix}", ours, "Gitea", theirs)
