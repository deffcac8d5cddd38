"""Syncs of 10,000 branches that have submodules, with `--submodules` and without."""

from functools import partial
from pathlib import Path

from benchmarks import measure, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from benchmarks.servers import forge_command

_BRANCHES, _FILES, _SUBMODULES, _UPDATES = 10_000, 100, 10, 500


def run(bench: Bench) -> None:
    folder = bench.fresh("upstreams/whole")
    _make_project(folder)
    url, plain, whole = f"{bench.daemon}/whole/app.git", bench.work / "plain", bench.work / "whole"

    def add(data: Path, *options: str) -> Sample:
        return measure.run(forge_command(bench.fresh(data.name), "add", url, *options))

    def after_one_commit(data: Path) -> Sample:
        upstreams.add_commit(folder / "app.git")
        return measure.run(forge_command(data, "sync", "whole/app"))

    for work, ours, theirs in (
        ("First sync", partial(add, whole, "--submodules"), partial(add, plain)),
        ("Sync after one commit", *(partial(after_one_commit, data) for data in (whole, plain))),
    ):
        followed, alone = measure.medians(ours, theirs, rounds=3)
        measure.share_of_time(f"{work}, with `--submodules`", followed, "without", alone)


def _make_project(folder: Path) -> None:
    """Each commit on main updates one submodule, and the branches start from all of them."""
    versions = []
    for number in range(_SUBMODULES):
        count = _UPDATES // _SUBMODULES
        script = [_commit("main", _file("f", f"{number} {n}")) for n in range(count)]
        _import(library := folder / f"lib{number}.git", script)
        versions.append(upstreams.git(library, "rev-list", "--reverse", "main").split())

    def link(update: int) -> str:
        version, number = divmod(update, _SUBMODULES)
        return f"M 160000 {versions[number][version]} third_party/lib{number}\n"

    declared = "".join(
        f'[submodule "{n}"]\npath = third_party/lib{n}\nurl = ../lib{n}.git\n'
        for n in range(_SUBMODULES)
    )
    first = [_file(".gitmodules", declared), *(_file(f"f{n}", str(n)) for n in range(_FILES))]
    script = [_commit("main", "".join([*first, *map(link, range(_SUBMODULES))]))]
    script += [_commit("main", link(n), f"mark :{n + 1}\n") for n in range(_UPDATES)]
    for n in range(_BRANCHES - 1):
        script.append(_commit(f"topic/{n}", f"from :{n % _UPDATES + 1}\n{_file('f0', str(n))}"))
    _import(folder / "app.git", script)


def _commit(branch: str, changes: str, mark: str = "") -> str:
    committer = "committer Dev <dev@example.org> 1700000000 +0000"
    return f"commit refs/heads/{branch}\n{mark}{committer}\ndata 0\n{changes}\n"


def _file(path: str, text: str) -> str:
    return f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"


def _import(path: Path, script: list[str]) -> None:
    path.mkdir(parents=True)
    upstreams.git(path, "init", "-q", "--bare", "-b", "main")
    upstreams.git(path, "fast-import", "--quiet", stdin="".join(script).encode())
    upstreams.git(path, "pack-refs", "--all")
