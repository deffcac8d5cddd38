"""Writes patches and diffs, with bytes that depend on nothing but their `Patch` record."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from forge.base.errors import DiffLimitError
from forge.git.changes import refuse_vast_diff
from forge.git.command import Git
from forge.git.diffs import EMPTY_TREE
from forge.git.drivers import GITHUB_DRIVERS
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.records.patches import FULL_ID_DIGITS, Patch

MAX_PATCH_BYTES = 2**29

# Git lengthens a short id that is ambiguous, so its length would change as the mirror grows. We
# ask for 39 digits and cut them ourselves. That length also tells these lines from an `index`
# line quoted in a commit's message, and from a binary file's, which must keep its whole ids.
UNCUT_DIGITS = 39
_UNCUT_LINE = re.compile(rb"\nindex ([0-9a-f]{39})\.\.([0-9a-f]{39})(?=[ \n])")
_UNCUT_LINE_BYTES = len("\nindex .. ") + 2 * UNCUT_DIGITS

# Git 2.43 to 2.45 would follow the default branch's .gitattributes, which can change.
_NO_ATTRIBUTES = {"GIT_ATTR_SOURCE": EMPTY_TREE}


def stream_patch(path: Path, patch: Patch, limits: Limits) -> Generator[bytes]:
    with open_repository(path, limits) as repository:
        start = patch.old
        if start is None and patch.is_legacy and patch.form == "patch":
            start = repository.first_parent(repository.full_commit(patch.new))
        refuse_vast_diff(repository, start, patch.new)
        limits = repository.limits
    if patch.is_legacy:
        git, arguments = Git(path), _legacy_arguments(patch)
    else:
        git = Git(path, GITHUB_DRIVERS if patch.has_drivers else (), _NO_ATTRIBUTES)
        arguments = _arguments(patch)
    written = 0
    with closing(git.chunks(*arguments, limits=limits)) as chunks:
        pieces = chunks if patch.id_digits >= UNCUT_DIGITS else cut(chunks, patch.id_digits)
        for chunk in pieces:
            written += len(chunk)
            if written > MAX_PATCH_BYTES:
                raise DiffLimitError("patch bytes", MAX_PATCH_BYTES)
            yield chunk


def cut(chunks: Iterable[bytes], digits: int) -> Iterator[bytes]:
    """Shortens the ids of a patch that was written with `UNCUT_DIGITS`."""

    def shorten(line: re.Match[bytes]) -> bytes:
        return b"\nindex %s..%s" % (line[1][:digits], line[2][:digits])

    held = b""
    for chunk in chunks:
        data = _UNCUT_LINE.sub(shorten, held + chunk)
        # The last line may be an `index` line whose end is in the next chunk.
        last_line = data.rfind(b"\n", -_UNCUT_LINE_BYTES)
        end = len(data) if last_line < 0 else last_line
        yield data[:end]
        held = data[end:]
    yield held


def _arguments(patch: Patch) -> list[str]:
    ids = "--full-index" if patch.id_digits == FULL_ID_DIGITS else f"--abbrev={UNCUT_DIGITS}"
    if patch.form == "diff":
        return ["diff-tree", "-r", "-M", "-p", ids, patch.old or EMPTY_TREE, patch.new]
    signature = f"--signature={patch.signature}" if patch.signature else "--no-signature"
    commits = [f"{patch.old}..{patch.new}"] if patch.old else ["--root", patch.new]
    # Without --always, only git 2.41 and later write a commit that changes nothing.
    return ["format-patch", "--stdout", "--always", "-M", ids, signature, *commits]


def _legacy_arguments(patch: Patch) -> list[str]:
    if patch.form == "diff":
        command = ["diff-tree", "-r", "-p", "--binary", patch.old or EMPTY_TREE, patch.new]
    elif patch.old:
        command = ["format-patch", "--stdout", "--no-signature", f"{patch.old}..{patch.new}"]
    else:
        command = ["show", "--format=email", "--stat=72", "--summary", "--binary", "--root"]
        command += ["--diff-merges=first-parent", patch.new]
    return [*command, "--full-index", "-M"]
