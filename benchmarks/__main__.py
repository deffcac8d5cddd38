"""Runs forge beside its peers, and prints a Markdown table. See docs/performance.md."""

import argparse
import compileall
import contextlib
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    api,
    archives,
    clones,
    cluster,
    code,
    exports,
    first_byte,
    lfs,
    many_mirrors,
    measure,
    memory,
    pages,
    pins,
    pulls,
    scale,
    servers,
    soak,
    stalls,
    startup,
    submodules,
    syncs,
    upstreams,
)
from benchmarks.bench import Bench

SECTIONS = {
    "reuse": archives.run_after_another,
    "with-submodule": archives.run_with_submodule,
    "branches": archives.run_from_nothing,
    "real-branches": archives.run_real,
    "tags": archives.run_exact,
    "first-byte": first_byte.run,
    "pages": pages.run,
    "random-pages": pages.run_beside_release,
    "startup": startup.run,
    "api": api.run,
    "pulls": pulls.run,
    "code": code.run,
    "folders": code.run_real_folders,
    "fleet": clones.run_fleet,
    "fetch": clones.run_unique,
    "clone": clones.run_full,
    "syncs": syncs.run,
    "submodules": submodules.run,
    "many": syncs.run_many,
    "scale": scale.run,
    "many-mirrors": many_mirrors.run,
    "exports": exports.run,
    "pins": pins.run,
    "lfs": lfs.run,
    "memory": memory.run,
    "stalls": stalls.run,
    "soak": soak.run,
    "cluster": cluster.run,
}
NEED_NO_LARGE_UPSTREAM = {"many-mirrors", "exports", "soak"}
NEED_A_RELEASE = {"random-pages", "startup"}
NEED_A_REAL_REPOSITORY = {"folders", "real-branches"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of: {', '.join(SECTIONS)}")
    parser.add_argument("--branches", type=int, default=10_000)
    parser.add_argument("--mirrors", type=int, default=Bench.mirrors, help="for many-mirrors")
    parser.add_argument("--soak-seconds", type=int, default=Bench.soak_seconds)
    parser.add_argument("--work", type=Path, help="a folder in which to keep the set-up for reuse")
    parser.add_argument("--real", type=Path, help="a clone of git's own repository")
    parser.add_argument("--release", type=Path, help="the `forge` program of an earlier release")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    if arguments.mirrors < 10:
        parser.error("--mirrors must be 10 or more, since the smaller site has a tenth of them")
    sections = arguments.sections or list(SECTIONS)

    # As an installation does. Under PYTHONDONTWRITEBYTECODE, each command would compile forge anew.
    for folder in ("forge", "migrations"):
        compileall.compile_dir(Path(__file__).parent.with_name(folder), quiet=1)
    with contextlib.ExitStack() as stack:
        top = arguments.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work = top.absolute() / f"{arguments.branches}-branches"
        (work / "upstreams").mkdir(parents=True, exist_ok=True)
        top.chmod(0o755)  # Gitea may run as another user
        daemon = stack.enter_context(servers.git_daemon(work / "upstreams"))
        bench = Bench(
            work, daemon.url, arguments.soak_seconds, arguments.release, arguments.mirrors
        )
        if set(sections) - NEED_NO_LARGE_UPSTREAM and not bench.large.exists():
            upstreams.make_large(bench.large, arguments.branches)
        if arguments.real and not bench.real.exists():
            measure.run(["git", "clone", "-q", "--bare", str(arguments.real), str(bench.real)])
        measure.row("Work", "forge", "Beside", "Ratio")
        measure.row(*["---"] * 4)
        for name in sections:
            if name in NEED_A_RELEASE and not bench.release:
                print(f"Skipped {name}: it needs --release", file=sys.stderr)
            elif name in NEED_A_REAL_REPOSITORY and not bench.real.exists():
                print(f"Skipped {name}: it needs --real", file=sys.stderr)
            else:
                SECTIONS[name](bench)


main()
