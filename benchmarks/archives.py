"""Archives over HTTP, beside git by hand, cgit and Gitea."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks import measure, servers
from benchmarks.bench import Bench
from benchmarks.measure import Sample

_TAG = "v1.50.0"
_PLAIN = {
    "tar.gz": "--format=tar.gz {}",
    "zip": "--format=zip {}",
    "tar.bz2": "{} | bzip2",
    "tar": "{}",
}
_RECIPES = {**_PLAIN, "tar.gz": "{} | gzip -cn"}


def _uncached(data: Path, url: str) -> Sample:
    shutil.rmtree(data / "cache", ignore_errors=True)
    return measure.download(url)


def run(bench: Bench) -> None:
    data = bench.mirrored()
    repository = data / "repos/1.git"

    def by_hand(recipe: str, ref: str) -> Sample:
        command = f"git --git-dir {repository} archive --prefix=large-{ref}/ {recipe.format(ref)}"
        return measure.shell_output(command)

    with servers.forge(data) as forge:
        for suffix, recipe in _PLAIN.items():
            url = f"{forge.url}/large/-/archive/main/large-main.{suffix}"
            contenders = [partial(_uncached, data, url), partial(by_hand, recipe, "main")]
            if cgit := servers.cgit_command(bench.work, repository, f"snapshot/main.{suffix}"):
                contenders.append(partial(measure.shell_output, cgit))
            ours, theirs, *others = measure.medians(*contenders)
            note = f", {ours.size / theirs.size:.3f}x the size"
            note += "".join(f"; {other.value / ours.value:.2f}x cgit" for other in others)
            measure.faster(f"Branch {suffix}, uncached", ours, "`git archive`", theirs, note)
        for suffix, recipe in _RECIPES.items():
            url = f"{forge.url}/large/-/archive/{_TAG}/large-{_TAG}.{suffix}"
            ours, theirs = measure.medians(
                partial(_uncached, data, url), partial(by_hand, recipe, _TAG)
            )
            assert ours.size == theirs.size
            measure.share_of_time(f"Tag {suffix}, uncached", ours, "its recipe by hand", theirs)
        with bench.gitea() as gitea:
            urls = [f"{server.url}/large/archive/main.tar.gz" for server in (forge, gitea)]
            downloads = [partial(measure.download, url) for url in urls]
            measure.medians(*downloads, rounds=1)
            ours, theirs = measure.medians(*downloads)
            measure.faster("Branch tar.gz, asked for again", ours, "Gitea", theirs)
