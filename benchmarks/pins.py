"""`forge pin` on a long list beside a short one, and on a large file beside a small one."""

import contextlib
import hashlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import measure, servers, upstreams
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from benchmarks.servers import forge_command
from tests.support.hosts import free_port

_LINES = (5000, 500)
_FILE_BYTES = (2**31, 2**20)
_ASSETS = "tiny/releases/download/v1"


def run(bench: Bench) -> None:
    tiny, files = bench.fresh("tiny.git"), bench.fresh("files")
    upstreams.make_large(tiny, branches=1, commits=_LINES[0] // 2, files=2)
    (files / _ASSETS).mkdir(parents=True)
    with _serving(files) as url:
        lines = list(_lines(url, tiny, files))
        sites = [_site(bench, tiny, lines[:count], f"pins-{count}") for count in _LINES]
        for work, options in (("", []), (", again", []), (", `--check`", ["--check"])):
            commands = (forge_command(data, "pin", *options, str(data / "list")) for data in sites)
            many, few = map(measure.run, commands)
            measure.share_of_time(f"`forge pin`, 5,000 lines{work}", many, "500", few)
        large, small = (_peak_memory(bench, tiny, url, files, size) for size in _FILE_BYTES)
    measure.as_much_memory("Peak memory of `forge pin`, a file of 2 GiB", large, "of 1 MiB", small)


@contextlib.contextmanager
def _serving(folder: Path) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", str(folder), str(port)]
    with servers.running(command, port, stderr=subprocess.DEVNULL):
        yield f"http://127.0.0.1:{port}"


def _lines(url: str, tiny: Path, files: Path) -> Iterator[str]:
    """In turns, an archive that forge makes and an asset that it downloads."""
    for commit_id in upstreams.git(tiny, "rev-list", "main").split():
        command = ["git", "--git-dir", tiny, "archive", f"--prefix=tiny-{commit_id}/", commit_id]
        archive = subprocess.check_output(command)
        yield f"{url}/tiny/archive/{commit_id}.tar {hashlib.sha256(archive).hexdigest()}"
        (files / _ASSETS / commit_id).write_bytes(asset := archive[::-1])
        yield f"{url}/{_ASSETS}/{commit_id} {hashlib.sha256(asset).hexdigest()}"


def _site(bench: Bench, tiny: Path, lines: list[str], name: str) -> Path:
    data = bench.fresh(name)
    measure.run(forge_command(data, "add", str(tiny)))
    (data / "list").write_text("\n".join(lines))
    return data


def _peak_memory(bench: Bench, tiny: Path, url: str, files: Path, size: int) -> Sample:
    with (files / _ASSETS / "large").open("w+b") as file:
        file.truncate(size)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    data = _site(bench, tiny, [f"{url}/{_ASSETS}/large {sha256}"], "pins-large")
    return measure.peak_memory(forge_command(data, "pin", str(data / "list")))
