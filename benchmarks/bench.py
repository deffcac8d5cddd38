"""What every section of the benchmark works on."""

import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import measure, servers


@dataclass(frozen=True)
class Bench:
    work: Path
    daemon: str  # the URL under which `git daemon` serves the upstreams
    soak_seconds: int = 600
    release: Path | None = None  # the `forge` program of an earlier release
    mirrors: int = 10_000  # of the larger site in `many_mirrors`

    @property
    def upstreams(self) -> Path:
        return self.work / "upstreams"

    @property
    def large(self) -> Path:
        return self.upstreams / "large.git"

    @property
    def real(self) -> Path:
        return self.upstreams / "real.git"

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def mirrored(self, name: str = "large") -> Path:
        """A data folder that holds the named upstream, and no archives yet."""
        data = self.work / f"data-{name}"
        if not data.exists():
            measure.run(servers.forge_command(data, "add", f"{self.daemon}/{name}.git"))
        shutil.rmtree(data / "cache", ignore_errors=True)
        return data

    def gitea(self, name: str = "large") -> AbstractContextManager[servers.Server]:
        """A new process, which holds the named upstream and remembers no page."""
        return servers.gitea(self.work / f"gitea-{name}", {name: f"{self.daemon}/{name}.git"})
