"""The pages that show code, beside Gitea's."""

import random
import re
from collections.abc import Callable, Iterable
from urllib.parse import urljoin

import httpx

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample

_PAGES = 41


def _each_once(urls: Iterable[str]) -> Callable[[], Sample]:
    remaining = iter(urls)
    return lambda: measure.download(next(remaining))


def run(bench: Bench) -> None:
    """Except on the home page, each request is for a different object, so no cache helps."""

    def some(*listing: str) -> list[str]:
        return random.Random(1).sample(upstreams.git(bench.large, *listing).split(), _PAGES)

    folders = some("ls-tree", "-r", "-d", "--name-only", "main")
    files = some("ls-tree", "-r", "--name-only", "main")
    branches = some("for-each-ref", "--format=%(refname:short)", "refs/heads")
    commits = some("rev-list", "main")
    pages = {
        "Home": ("{}", "{}", [""] * _PAGES),
        "Folder": ("/-/tree/main/{}", "/src/branch/main/{}", folders),
        "File": ("/-/blob/main/{}", "/src/branch/main/{}", files),
        "Log": ("/-/commits/{}", "/commits/branch/{}", branches),
        "Commit": ("/-/commit/{}", "/commit/{}", commits),
    }
    with servers.forge(bench.mirrored()) as forge, bench.gitea() as gitea:
        for name, (our_path, their_path, subjects) in pages.items():
            ours, theirs = measure.medians(
                _each_once(f"{forge.url}/large{our_path.format(each)}" for each in subjects),
                _each_once(f"{gitea.url}/large{their_path.format(each)}" for each in subjects),
                rounds=_PAGES,
            )
            measure.faster(f"{name} page", ours, "Gitea", theirs)


def run_real_folders(bench: Bench) -> None:
    """A long history makes the last commits of a folder's entries costly to find."""
    branch = upstreams.git(bench.real, "symbolic-ref", "--short", "HEAD").strip()
    entries = map(str.split, upstreams.git(bench.real, "ls-tree", "HEAD").splitlines())
    folders = [name for _, kind, _, name, *_ in entries if kind == "tree"]
    with servers.forge(bench.mirrored("real")) as forge, bench.gitea("real") as gitea:
        ours, theirs = f"{forge.url}/real/-/tree", f"{gitea.url}/real/src/branch"

        def compare(work: str, paths: list[str]) -> None:
            samples = measure.medians(
                _each_once(f"{ours}/{branch}/{path}" for path in paths),
                _each_once(f"{theirs}/{branch}/{path}" for path in paths),
                rounds=len(paths),
            )
            measure.faster(f"Real repository, {work}", samples[0], "Gitea", samples[1])

        measure.download(f"{forge.url}/real/-/commits")  # so that neither is timed as it starts
        measure.download(f"{gitea.url}/real/branches")
        compare("each folder's first visit", folders)
        compare("the home's first visit", [""])
        for path in ("", *folders):  # what each side's script would ask for
            for _ in range(3):
                measure.download(f"{ours}/{branch}/{path}?last_commits=1")
            _complete_in_gitea(f"{theirs}/{branch}/{path}")
        compare("each folder again", folders)
        compare("the home again", [""] * _PAGES)


def _complete_in_gitea(url: str) -> None:
    with httpx.Client(timeout=600, trust_env=False) as browser:
        page = browser.get(url).text
        if rest := re.search(r'"(/[^"]*/lastcommit/[^"]*)"', page):
            token = re.findall(r"csrfToken: '([^']*)'", page)[0]
            browser.post(urljoin(url, rest[1]), headers={"X-Csrf-Token": token}).raise_for_status()
