"""Generates the repositories that the benchmarks mirror. The same arguments give the same shape."""

import random
import subprocess
import sysconfig
import time
from pathlib import Path
from typing import IO

WORDS = (
    "amp",
    "arange",
    "autograd",
    "cuda",
    "docs",
    "dynamo",
    "export",
    "inductor",
    "lint",
    "mps",
    "onnx",
    "prop",
    "quant",
    "verifier",
)
SPAN_SECONDS = 7 * 365 * 86400


def git(repository: Path, *arguments: str, stdin: bytes | None = None) -> str:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org")
    command = ["git", "--git-dir", str(repository), *identity, *arguments]
    done = subprocess.run(command, input=stdin, check=True, stdout=subprocess.PIPE)
    return done.stdout.decode().strip()


class _History:
    """Writes commits for `git fast-import`, with files cut from Python's standard library."""

    def __init__(self, stream: IO[bytes], commits: int, files: int) -> None:
        self.write = stream.write
        self.rng = rng = random.Random(1)
        self.commits = commits
        stdlib = sorted(Path(sysconfig.get_paths()["stdlib"]).rglob("*.py"))
        self.text = b"".join(p.read_bytes() for p in stdlib if "site-packages" not in p.parts)
        self.start = int(time.time()) // 86400 * 86400 - 86400 - SPAN_SECONDS
        self.paths = [
            f"{rng.choice(WORDS)}/{rng.choice(WORDS)}/{rng.choice(WORDS[:6])}/m{i}.py"
            for i in range(files)
        ]
        self.busy_paths = self.paths[: max(1, files // 10)]

    def date_of(self, number: int) -> int:
        return self.start + SPAN_SECONDS * number // self.commits

    def small_change(self) -> list[tuple[str, int]]:
        return [(self.rng.choice(self.busy_paths), self.rng.randrange(200, 1500))]

    def commit(
        self, ref: str, when: int, changes: list[tuple[str, int]], mark: str = "", parents: str = ""
    ) -> None:
        rng = self.rng
        number = rng.randrange(900)
        who = f"Dev {number} <dev{number}@example.org>"
        message = f"[{rng.choice(WORDS)}] Update {rng.choice(WORDS)} (#{rng.randrange(10**5)})\n"
        self.write(
            f"commit {ref}\n{mark}author {who} {when - rng.randrange(86400)} -0700\n"
            f"committer {who} {when} +0000\ndata {len(message)}\n{message}{parents}".encode()
        )
        for path, size in changes:
            start = rng.randrange(len(self.text) - size)
            content = self.text[start : start + size]
            self.write(f"M 100644 inline {path}\ndata {size}\n".encode() + content + b"\n")

    def main_line(self) -> None:
        sizes = [(p, min(int(self.rng.lognormvariate(8.3, 1.3)), 900_000)) for p in self.paths]
        self.commit("refs/heads/main", self.date_of(0), sizes, "mark :1\n")
        for n in range(2, self.commits + 1):
            self.commit("refs/heads/main", self.date_of(n), self.small_change(), f"mark :{n}\n")
            if n % (self.commits // 50 or 1) == 0:
                self.write(f"reset refs/tags/v1.{n * 50 // self.commits}.0\nfrom :{n}\n\n".encode())

    def branch(self, i: int) -> None:
        rng, stack = self.rng, f"gh/dev-{i % 300}/{i}"
        name = rng.choice([f"{stack}/orig", f"{stack}/base", f"{rng.choice(WORDS)}_{i}"])
        fork = max(1, int(self.commits * (1 - rng.random() ** 2)))
        for step in range(rng.randint(1, 4)):
            when, changes = (
                self.date_of(fork) + 600 * step + rng.randrange(600),
                self.small_change(),
            )
            parents = "" if step else f"from :{fork}\n"
            if step == 2 and fork < self.commits:
                parents = f"merge :{min(self.commits, fork + rng.randint(1, 40))}\n"
            self.commit(f"refs/heads/{name}", when, changes, parents=parents)


def make_large(path: Path, branches: int, commits: int = 60_000, files: int = 12_000) -> None:
    """By default a tree of 110 MB and a history of seven years."""
    git(path, "init", "-q", "--bare", "-b", "main")
    command = ["git", "--git-dir", str(path), "fast-import", "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        history = _History(importer.stdin, commits, files)
        history.main_line()
        for number in range(branches - 1):
            history.branch(number)
    if importer.returncode:
        raise SystemExit("git fast-import failed")
    git(path, "pack-refs", "--all")
    git(path, "repack", "-qadfb", "--window=4")


def add_commit(path: Path) -> None:
    tip = git(path, "commit-tree", "-p", "main", "-m", f"At {time.time()}", "main^{tree}")
    git(path, "update-ref", "refs/heads/main", tip)


def make_with_huge_file(path: Path, large: Path, names: list[str]) -> None:
    """The large tree plus a 1 GiB file, of which 1/32 is random, under each ref in `names`."""
    git(path, "init", "-q", "--bare", "-b", names[0])
    (path / "objects/info/alternates").write_text(str(large / "objects"))
    huge, rng = path / "huge", random.Random(1)
    with huge.open("wb") as file:
        for _ in range(1024):
            file.write(rng.randbytes(2**15) + bytes(2**20 - 2**15))
    entry = f"100644 blob {git(path, 'hash-object', '-w', str(huge))}\thuge.bin"
    huge.unlink()
    tree = git(path, "mktree", stdin=f"{git(large, 'ls-tree', 'main')}\n{entry}\n".encode())
    for name in names:
        commit = git(path, "commit-tree", "-m", name, tree)
        git(path, "update-ref", f"refs/{'tags' if name[0] == 'v' else 'heads'}/{name}", commit)
