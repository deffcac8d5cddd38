"""The byte streams of `git archive`."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from forge.base.errors import CommandError, UnarchivableError
from forge.base.text import to_bytes
from forge.git.command import Git
from forge.git.process import Limits
from forge.git.survey import Survey

# Git's defaults would map the whole pack and keep 96 MiB of delta bases.
_LOW_MEMORY = (
    ("core.packedGitWindowSize", "16m"),
    ("core.packedGitLimit", "128m"),
    ("core.deltaBaseCacheLimit", "32m"),
)
_STREAM_LARGE_FILES = ("core.bigFileThreshold", "8m")
# Git puts the path in place of %f, quoted for the shell.
_SMUDGE = (
    ("filter.lfs.smudge", 'file="$CONTENTS"/%f; [ -L "$file" ] || file=-; exec cat "$file"'),
    ("filter.lfs.required", "true"),
)
# Git compares each path with every entry of the tree. With more, it is quicker to take all.
_MOST_PATHS = 2000
_MOST_PATH_BYTES = 100_000  # well within any system's limit on a command's length


def refused_path(error: Exception) -> UnarchivableError | None:
    """Git refuses some names of its own accord, such as those that mean `.git` on Windows."""
    stderr = error.stderr if isinstance(error, CommandError) else ""
    refusal = re.search("^error: invalid path '(.*)'$", stderr, re.MULTILINE)
    return UnarchivableError("name", refusal[1]) if refusal else None


@dataclass(frozen=True)
class Source:
    """The files that go into an archive."""

    repository: Path
    commit_id: str
    stem: str  # the top folder; with none, the files lie at the top
    path: str
    survey: Survey
    limits: Limits
    id_digits: int | None = None  # of an abbreviated id under export-subst; else git chooses

    def tar(
        self, through: Sequence[str] = (), only: Sequence[str] = ()
    ) -> AbstractContextManager[IO[bytes]]:
        """`only` names the paths that are wanted, in place of `path`. Others may come too."""
        if len(only) > _MOST_PATHS or sum(len(to_bytes(each)) for each in only) > _MOST_PATH_BYTES:
            only = ()
        # Git streams files above the threshold instead of loading them, but then converts nothing.
        config = _LOW_MEMORY if self.survey.converts else (*_LOW_MEMORY, _STREAM_LARGE_FILES)
        return self._stream(Git(self.repository, config), "tar", through, only)

    def zip(self, zone: str) -> AbstractContextManager[IO[bytes]]:
        # The threshold stays git's own here: a streamed zip entry has other bytes.
        return self._stream(Git(self.repository, _LOW_MEMORY, {"TZ": zone}), "zip")

    @contextmanager
    def zip_with_lfs(self, zone: str, contents: Mapping[str, Path]) -> Iterator[IO[bytes]]:
        """Git takes these files in place of the pointers at those paths, and loads each whole."""
        with tempfile.TemporaryDirectory() as folder:
            for path, content in contents.items():
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).symlink_to(content)
            git = Git(self.repository, (*_LOW_MEMORY, *_SMUDGE), {"TZ": zone, "CONTENTS": folder})
            with self._stream(git, "zip") as output:
                yield output

    def uses_describe_options(self) -> bool:
        """Whether any file asks for the `tags` or `abbrev` option of `%(describe)`."""
        pattern = r"\$Format:[^$]*%\(describe:[^)]*(tags|abbrev)"
        arguments = ("grep", "-l", "-a", "-E", pattern, self.commit_id)
        return bool(Git(self.repository).run(*arguments, limits=self.limits, success=(0, 1)))

    def _stream(
        self, git: Git, kind: str, through: Sequence[str] = (), only: Sequence[str] = ()
    ) -> AbstractContextManager[IO[bytes]]:
        prefix = f"{self.stem}/" if self.stem else ""
        arguments = ["archive", f"--format={kind}", f"--prefix={prefix}", self.commit_id, "--"]
        arguments += [f":(literal){path}" for path in only or [self.path] if path]
        if self.id_digits:
            git = replace(git, config=[*git.config, ("core.abbrev", str(self.id_digits))])
        return git.stream(*arguments, limits=self.limits, through=through)
