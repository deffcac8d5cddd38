"""The byte streams of `git archive`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from forge.git.command import Git
from forge.git.process import Limits

# Git's defaults would map the whole pack and keep 96 MiB of delta bases.
_LOW_MEMORY = (
    ("core.packedGitWindowSize", "16m"),
    ("core.packedGitLimit", "128m"),
    ("core.deltaBaseCacheLimit", "32m"),
)
_STREAM_LARGE_FILES = ("core.bigFileThreshold", "8m")


@dataclass(frozen=True)
class Attributes:
    """What a commit's .gitattributes files may do to its archive. True can be a false alarm."""

    substitutes: bool  # export-subst, whose text can depend on refs and on the repository's size
    converts: bool  # line endings, `ident` or an encoding


def read_attributes(repository: Path, commit_id: str, limits: Limits) -> Attributes:
    words = "export-subst|crlf|ident|encoding"
    arguments = ("grep", "-h", "-o", "-a", "-E", words, commit_id, "--", ":(glob)**/.gitattributes")
    with Git(repository).stream(*arguments, limits=limits, success=(0, 1)) as lines:
        found = {line.strip() for line in lines}
    return Attributes(b"export-subst" in found, bool(found - {b"export-subst"}))


@dataclass(frozen=True)
class Source:
    """The files that go into an archive."""

    repository: Path
    commit_id: str
    stem: str
    path: str
    attributes: Attributes
    limits: Limits

    def tar(self, through: Sequence[str] = ()) -> AbstractContextManager[IO[bytes]]:
        # Git streams files above the threshold instead of loading them, but then converts nothing.
        config = _LOW_MEMORY if self.attributes.converts else (*_LOW_MEMORY, _STREAM_LARGE_FILES)
        return self._stream(Git(self.repository, config), "tar", through)

    def zip(self, zone: str) -> AbstractContextManager[IO[bytes]]:
        # The threshold stays git's own here: a streamed zip entry has other bytes.
        return self._stream(Git(self.repository, _LOW_MEMORY, {"TZ": zone}), "zip")

    def _stream(
        self, git: Git, kind: str, through: Sequence[str] = ()
    ) -> AbstractContextManager[IO[bytes]]:
        arguments = ["archive", f"--format={kind}", f"--prefix={self.stem}/", self.commit_id]
        if self.path:
            arguments += ["--", f":(literal){self.path}"]
        return git.stream(*arguments, limits=self.limits, through=through)
