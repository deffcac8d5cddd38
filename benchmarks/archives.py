"""Archives over HTTP, beside git by hand, cgit and Gitea."""

import random
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import measure, servers, upstreams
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
_REUSING = ("zip", "tar.gz")


@dataclass(frozen=True)
class _Mirror:
    name: str
    data: Path
    site: str
    query: str = ""

    def url(self, ref: str, suffix: str) -> str:
        return f"{self.site}/{self.name}/-/archive/{ref}/{self._stem(ref)}.{suffix}{self.query}"

    def uncached(self, ref: str, suffix: str) -> Sample:
        shutil.rmtree(self.data / "cache", ignore_errors=True)
        return measure.download(self.url(ref, suffix))

    def after(self, earlier: str, ref: str, suffix: str) -> Sample:
        """With nothing in the cache but what one download of another branch has left."""
        self.uncached(earlier, suffix)
        return measure.download(self.url(ref, suffix))

    def by_hand(self, recipe: str, ref: str) -> Sample:
        git = f"git --git-dir {self.data}/repos/1.git"
        return measure.shell_output(
            f"{git} archive --prefix={self._stem(ref)}/ {recipe.format(ref)}"
        )

    def _stem(self, ref: str) -> str:
        return f"{self.name}-{ref.replace('/', '-')}"


def _branches_of(upstream: Path) -> list[str]:
    return upstreams.git(
        upstream, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"
    ).split()


def _report(work: str, ours: Sample, gits: Sample, *cgits: Sample) -> None:
    note = f", {ours.size / gits.size:.3f}x the size"
    note += "".join(f"; {each.value / ours.value:.2f}x cgit" for each in cgits)
    measure.faster(work, ours, "`git archive`", gits, note)


def run_after_another(bench: Bench) -> None:
    """Each round takes two other branches, chosen at random."""
    data, branches = bench.mirrored(), _branches_of(bench.large)
    with servers.forge(data) as forge:
        mirror = _Mirror("large", data, forge.url)
        for suffix in _REUSING:
            chosen = random.Random(1).sample(branches, 2 * measure.ROUNDS)
            pairs = list(zip(chosen[::2], chosen[1::2], strict=True))
            ours = (mirror.after(earlier, ref, suffix) for earlier, ref in pairs)
            theirs = (mirror.by_hand(_PLAIN[suffix], ref) for _, ref in pairs)
            samples = measure.medians(partial(next, ours), partial(next, theirs))
            _report(f"Branch {suffix}, after another branch", *samples)


def run_with_submodule(bench: Bench) -> None:
    """Each branch of a tiny parent has the branch of that name as its submodule."""
    chosen = random.Random(1).sample(_branches_of(bench.large), 2 * measure.ROUNDS)
    parent, data = bench.fresh("upstreams/parent.git"), bench.fresh("data-parent")
    upstreams.git(parent, "init", "-q", "--bare")
    text = b'[submodule "large"]\npath = large\nurl = ../large.git\n'
    gitmodules = upstreams.git(parent, "hash-object", "-w", "--stdin", stdin=text)
    for branch in chosen:
        target = upstreams.git(bench.large, "rev-parse", branch)
        entries = f"100644 blob {gitmodules}\t.gitmodules\n160000 commit {target}\tlarge\n"
        tree = upstreams.git(parent, "mktree", stdin=entries.encode())
        upstreams.git(parent, "branch", branch, upstreams.git(parent, "commit-tree", "-mA", tree))
    for name in ("large", "parent"):
        measure.run(servers.forge_command(data, "add", f"{bench.daemon}/{name}.git"))
    pairs = list(zip(chosen[::2], chosen[1::2], strict=True))
    with servers.forge(data) as forge:
        mirror = _Mirror("parent", data, forge.url, "?submodules=1")
        ours = (mirror.after(earlier, ref, "tar.gz") for earlier, ref in pairs)
        theirs = (mirror.by_hand(_PLAIN["tar.gz"], ref) for _, ref in pairs)
        samples = measure.medians(partial(next, ours), partial(next, theirs))
        _report("Branch tar.gz with that tree as a submodule, after another", *samples)


def run_from_nothing(bench: Bench) -> None:
    data = bench.mirrored()
    with servers.forge(data) as forge:
        mirror = _Mirror("large", data, forge.url)
        for suffix, recipe in _PLAIN.items():
            contenders = [
                partial(mirror.uncached, "main", suffix),
                partial(mirror.by_hand, recipe, "main"),
            ]
            path = f"snapshot/main.{suffix}"
            if cgit := servers.cgit_command(bench.work, data / "repos/1.git", path):
                contenders.append(partial(measure.shell_output, cgit))
            _report(f"Branch {suffix}, empty cache", *measure.medians(*contenders))


def run_real(bench: Bench) -> None:
    """The default branch from an empty cache, and each other branch after it."""
    data = bench.mirrored("real")
    default = upstreams.git(bench.real, "symbolic-ref", "--short", "HEAD").strip()
    with servers.forge(data) as forge:
        mirror = _Mirror("real", data, forge.url)
        for suffix in _REUSING:
            ours = partial(mirror.uncached, default, suffix)
            theirs = partial(mirror.by_hand, _PLAIN[suffix], default)
            _report(
                f"`{default}` as {suffix}, empty cache", *measure.medians(ours, theirs, rounds=3)
            )
        for branch in _branches_of(bench.real):
            if changed := upstreams.git(
                bench.real, "diff-tree", "-r", default, branch
            ).splitlines():
                ours = partial(mirror.after, default, branch, "zip")
                theirs = partial(mirror.by_hand, _PLAIN["zip"], branch)
                work = f"`{branch}` as zip after it, {len(changed):,} files differ"
                _report(work, *measure.medians(ours, theirs, rounds=3))


def run_exact(bench: Bench) -> None:
    data = bench.mirrored()
    with servers.forge(data) as forge:
        mirror = _Mirror("large", data, forge.url)
        for suffix, recipe in _RECIPES.items():
            ours, theirs = measure.medians(
                partial(mirror.uncached, _TAG, suffix), partial(mirror.by_hand, recipe, _TAG)
            )
            assert ours.size == theirs.size
            measure.share_of_time(f"Tag {suffix}, uncached", ours, "its recipe by hand", theirs)
        with bench.gitea() as gitea:
            urls = [f"{server.url}/large/archive/main.tar.gz" for server in (forge, gitea)]
            downloads = [partial(measure.download, url) for url in urls]
            measure.medians(*downloads, rounds=1)
            ours, theirs = measure.medians(*downloads)
            measure.faster("Branch tar.gz, asked for again", ours, "Gitea", theirs)
