"""Git LFS: memory for a large object beside a small one, and time for many beside git-lfs."""

import os
import random

import httpx

from benchmarks import measure, servers
from benchmarks.bench import Bench
from benchmarks.measure import Sample
from benchmarks.servers import forge_command
from forge.records.lfs import parse_pointer
from tests.support.lfs_host import MEDIA_TYPE, TRACK_BIN, LfsHost, lfs_host

_OBJECT_BYTES = (2**31, 2**20)
_SMALL_OBJECTS = 1000
_SMALL_BYTES = 20_000


def run(bench: Bench) -> None:
    with lfs_host(bench.fresh("lfs-host")) as host:
        large, small = (_peaks(bench, host, size) for size in _OBJECT_BYTES)
        for work, peak in large.items():
            measure.as_much_memory(f"Peak memory {work}, 2 GiB", peak, "1 MiB", small[work])
        _time_small_objects(bench, host)
    for name in ("lfs-host", "lfs-data", "lfs-clone"):
        bench.fresh(name)


def _peaks(bench: Bench, host: LfsHost, size: int) -> dict[str, Sample]:
    name, source, data = f"of-{size}", bench.work / "lfs-object", bench.fresh("lfs-data")
    block = random.Random(1).randbytes(2**20)  # too long for gzip to see it repeat
    with source.open("wb") as file:
        file.writelines(block for _ in range(size // len(block)))
    pointer = host.add_file(name, source)
    host.repo(name).commit(files={".gitattributes": TRACK_BIN, "a.bin": pointer})
    adding = forge_command(data, "add", f"{host.url}/{name}.git", "--lfs")
    peaks = {"of `forge add --lfs`": measure.peak_memory(adding)}
    ways = {
        "of the server, the batch API's download": lambda url: _href(url, pointer),
        "of the server, a raw file": lambda url: f"{url}/-/raw/main/a.bin",
        "of the server, in a tar.gz": lambda url: f"{url}/-/archive/main.tar.gz",
    }
    for work, address in ways.items():
        with servers.forge(data) as forge:
            assert measure.download(address(f"{forge.url}/{name}")).size >= size
            peaks[work] = measure.peak_memory_so_far(forge.pid)
    return peaks


def _href(url: str, pointer_text: str) -> str:
    pointer = parse_pointer(pointer_text.encode())
    assert pointer
    answer = httpx.post(
        f"{url}.git/info/lfs/objects/batch",
        json={"operation": "download", "objects": [pointer._asdict()]},
        headers={"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE},
        trust_env=False,
    )
    return str(answer.json()["objects"][0]["actions"]["download"]["href"])


def _time_small_objects(bench: Bench, host: LfsHost) -> None:
    rng, url = random.Random(1), f"{host.url}/many.git"
    files = {
        f"{n}.bin": host.add("many", rng.randbytes(_SMALL_BYTES)) for n in range(_SMALL_OBJECTS)
    }
    host.repo("many").commit(files={".gitattributes": TRACK_BIN, **files})
    env = {"PATH": os.environ["PATH"], "HOME": str(bench.work), "GIT_CONFIG_NOSYSTEM": "1"}

    def fetching(command: list[str]) -> Sample:
        host.downloads.clear()
        sample = measure.run(command, env)
        assert len(host.downloads) == _SMALL_OBJECTS
        return sample

    script = 'git clone -q --bare "$0" "$1" && git -C "$1" lfs fetch origin main 2>/dev/null'
    ours, theirs = measure.medians(
        lambda: fetching(forge_command(bench.fresh("lfs-data"), "add", url, "--lfs")),
        lambda: fetching(["sh", "-c", script, url, str(bench.fresh("lfs-clone"))]),
    )
    work = f"`forge add --lfs`, {_SMALL_OBJECTS:,} objects of 20 kB"
    measure.share_of_time(work, ours, "a clone and `git lfs fetch`", theirs)
