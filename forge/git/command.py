"""The one way to start git: with none of the user's or the system's settings."""

import functools
import os
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from forge.base.errors import ForgeError
from forge.git.process import Input, Limits, pipeline

OLDEST_GIT = (2, 34)
QUICK = Limits(seconds=60)

_CHUNK_BYTES = 2**18
# Passed on because git may not start without them, as on HPC sites that load it as a module.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "GIT_EXEC_PATH", "TMPDIR")
_FIXED = {
    # Without a home there is no ~/.gitconfig, no attributes file, and no ~/.netrc that would
    # let a private repository be mirrored as a public one.
    "HOME": "/nonexistent",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    "TZ": "UTC0",
}


def clean_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | _FIXED


def as_lines(object_ids: Iterable[str]) -> bytes:
    return "".join(f"{object_id}\n" for object_id in object_ids).encode()


@dataclass(frozen=True)
class Git:
    """Runs the git program in the repository at `path`, or outside any repository."""

    path: Path | None = None
    config: Sequence[tuple[str, str]] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def stream(
        self,
        *arguments: str,
        limits: Limits = QUICK,
        stdin: Input = b"",
        through: Sequence[str] = (),
        success: Sequence[int] = (0,),
    ) -> AbstractContextManager[IO[bytes]]:
        """Git's output, optionally piped `through` another program."""
        env = clean_environment() | dict(self.env)
        if self.path:
            env["GIT_DIR"] = str(self.path)
        env["GIT_CONFIG_COUNT"] = str(len(self.config))
        for index, (key, value) in enumerate(self.config):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        commands = [("git", *arguments), *([through] if through else [])]
        return pipeline(commands, env, limits, stdin, success)

    def chunks(self, *arguments: str, limits: Limits, stdin: bytes = b"") -> Generator[bytes]:
        """Git's output as it comes. Closing the generator ends git."""
        with self.stream(*arguments, limits=limits, stdin=stdin) as output:
            while chunk := os.read(output.fileno(), _CHUNK_BYTES):
                yield chunk

    def run(
        self,
        *arguments: str,
        limits: Limits = QUICK,
        stdin: Input = b"",
        success: Sequence[int] = (0,),
    ) -> bytes:
        with self.stream(*arguments, limits=limits, stdin=stdin, success=success) as output:
            return output.read()

    def run_bounded(
        self, *arguments: str, limits: Limits, most_bytes: int, stdin: bytes = b""
    ) -> bytes | None:
        """None if git has more to say than that."""
        with self.stream(*arguments, limits=limits, stdin=stdin) as output:
            if len(said := output.read(most_bytes + 1)) > most_bytes:
                output.close()
                return None
        return said


@functools.cache
def require_git() -> str:
    """Git's version, or an error if it is missing or too old."""
    version = Git().run("version").decode().split()[2]
    if tuple(int(part) for part in re.findall(r"\d+", version)[:2]) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        raise ForgeError(f"git {version} is too old; forge needs git {oldest} or newer")
    return version
