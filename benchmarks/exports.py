"""An export of what is new, beside a full one."""

import shutil

from benchmarks import measure, upstreams
from benchmarks.bench import Bench
from benchmarks.servers import forge_command

_MIRRORS = 200


def run(bench: Bench) -> None:
    folder, data = bench.fresh("upstreams/exported"), bench.fresh("exporting")
    folder.mkdir()
    upstreams.make_large(folder / "0.git", branches=5, commits=500, files=150)
    for number in range(1, _MIRRORS):
        shutil.copytree(folder / "0.git", folder / f"{number}.git")
    urls = (f"{bench.daemon}/exported/{number}.git" for number in range(_MIRRORS))
    (bench.work / "exported.txt").write_text("\n".join(urls))
    measure.run(forge_command(data, "add", "--from", str(bench.work / "exported.txt")))

    def export(name: str, *options: str) -> measure.Sample:
        took = measure.run(
            forge_command(data, "export", str(target := bench.fresh(name)), *options)
        )
        size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
        return took._replace(size=size)

    export("week1")
    upstreams.add_commit(folder / "7.git")
    measure.run(forge_command(data, "sync"))
    since = "--since", str(bench.work / "week1/manifest.json")
    new, full = measure.medians(lambda: export("week2", *since), lambda: export("full"), rounds=3)
    work = f"`export --since`, after one commit among {_MIRRORS} mirrors"
    measure.share_of_time(work, new, "a full export", full)
    sizes = f"{new.size / 1e3:,.0f} kB", f"a full export: {full.size / 1e3:,.0f} kB"
    measure.row("Its size", *sizes, f"{new.size / full.size:.2%} as much")

    inside = bench.fresh("importing")
    weeks = (str(bench.work / name) for name in ("week1", "week2"))
    full, new = (measure.run(forge_command(inside, "import", week)) for week in weeks)
    measure.share_of_time("Its import", new, "that of the full one", full)
