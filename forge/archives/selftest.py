"""Proves on a built-in repository whether this host reproduces each exact recipe."""

import hashlib
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from forge.archives.exact import exact_bytes
from forge.archives.spec import Recipe
from forge.git.archive import Source
from forge.git.command import QUICK, Git
from forge.git.ref_files import create_repository
from forge.git.survey import Survey

OLD_DESCRIBE = (
    "this git leaves %(describe:tags) and %(describe:abbrev) unexpanded, so archives that use "
    "them (setuptools-scm does) lack their version and are not kept; install git 2.35 or newer"
)
_ZIP_ADVICE = "install a git that is linked with classic zlib, not zlib-ng (Debian's is)"
# The checksums come from the recipes run by hand: git 2.39.5, zlib 1.2.13, gzip 1.12, bzip2 1.0.8.
_EXPECTED = {
    Recipe.TAR: (
        "2e745bca020fda5e9d29c1efec3b1caec5a780455beb4b91e9d1932fbd712d05",
        "install a git whose tar output is that of 2.39",
    ),
    Recipe.TAR_GZ: (
        "1fe577f0f6786224b88b875b653b79e2d3142d4f3d9646557d55cb1f295ff58e",
        "install GNU gzip, and put it first on PATH as `gzip`",
    ),
    Recipe.TAR_BZ2: (
        "8cbad02d14ca2de69a81acb219cf097ad5b20945d8d56da5fac00c575ab5f702",
        "install a Python that is linked with libbz2 1.0",
    ),
    Recipe.ZIP_GITLAB: (
        "ea74444fa159ed7a066ceca99d71373562618fa692f5e5cf4a7bced60e0d88f1",
        _ZIP_ADVICE,
    ),
    Recipe.ZIP_GITHUB: (
        "d0ffbcfbfba0cea5a07a9f75efd3e06960e1a0b382fbe74453591d6b7ee70f82",
        _ZIP_ADVICE,
    ),
}


@dataclass(frozen=True)
class Mismatch:
    sha256: str
    advice: str


class Findings(NamedTuple):
    mismatches: dict[Recipe, Mismatch]
    has_old_describe: bool


def create_sample(path: Path) -> str:
    """Writes the built-in repository, and returns its commit's id."""
    files = (
        ("100644", "numbers", "".join(f"{n} {n * n % 9973}\n" for n in range(20000))),
        ("100755", "run", "#!/bin/sh\n"),
        ("120000", "link", "numbers"),
        ("100644", f"{'d' * 120}/{'f' * 140}", "a long path\n"),
        ("100644", "文档", ""),
    )
    create_repository(path)
    _commit(path, "refs/heads/main", files)
    return Git(path).run("rev-parse", "main").decode().strip()


def _commit(path: Path, ref: str, files: Iterable[tuple[str, str, str]]) -> None:
    """Each file is its mode, its name and its content, which must be ASCII."""
    script = f"commit {ref}\ncommitter forge <> 1688212800 +0000\ndata 0\n"
    for mode, name, content in files:
        script += f"M {mode} inline {name}\ndata {len(content)}\n{content}\n"
    Git(path).run("fast-import", "--quiet", stdin=script.encode())


def examine_host() -> Findings:
    with tempfile.TemporaryDirectory(prefix="forge-") as folder:
        path = Path(folder)
        return Findings(_find_mismatches(path, create_sample(path)), not _can_describe(path))


def _find_mismatches(path: Path, commit_id: str) -> dict[Recipe, Mismatch]:
    mismatches: dict[Recipe, Mismatch] = {}
    source = Source(path, commit_id, "sample", "", Survey(), QUICK)
    for recipe, (expected, advice) in _EXPECTED.items():
        sha256 = hashlib.sha256(b"".join(exact_bytes(source, recipe))).hexdigest()
        if sha256 != expected:
            is_from_tar = Recipe.TAR in mismatches and recipe.startswith("tar")
            cause = mismatches[Recipe.TAR].advice if is_from_tar else advice
            mismatches[recipe] = Mismatch(sha256, cause)
    return mismatches


def _can_describe(path: Path) -> bool:
    files = (
        ("100644", ".gitattributes", "v export-subst"),
        ("100644", "v", "<$Format:%(describe:tags=true,abbrev=9)$>"),
    )
    _commit(path, "refs/tags/v1.0", files)
    source = Source(path, "v1.0", "sample", "", Survey(substitutes=True), QUICK)
    return b"<v1.0>" in b"".join(exact_bytes(source, Recipe.TAR))
