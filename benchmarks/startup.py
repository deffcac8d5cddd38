"""Commands that do next to nothing, beside an earlier release's."""

import os
from functools import partial

from benchmarks import measure, upstreams
from benchmarks.bench import Bench
from benchmarks.servers import forge_command

_ROUNDS = 15


def run(bench: Bench) -> None:
    # Both run from compiled modules, as they do once they are installed.
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(bench.work / "compiled")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    upstream = bench.fresh("idle.git")
    upstreams.make_large(upstream, branches=5, commits=50, files=20)
    ours = partial(forge_command, bench.fresh("idle"))
    theirs = partial(forge_command, bench.fresh("idle-release"), program=bench.release)
    for command in (ours, theirs):
        measure.run(command("add", str(upstream)), env)
    for arguments, note in ((["--help"], ""), (["sync", "--due"], " with nothing due")):
        runs = (partial(measure.run, command(*arguments), env) for command in (ours, theirs))
        new, old = measure.medians(*runs, rounds=_ROUNDS)
        measure.faster(f"`forge {' '.join(arguments)}`{note}", new, "the release", old)
