"""Creates a mirror's repository, and replaces all of its refs in one atomic step.

Refs are written straight to `packed-refs`. One rename changes all of them or none, there are no
per-ref lock files to go stale, and names that clash as files (`a` and `a/b`, `Fix` and `fix`)
need no care.
"""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from forge.base.text import from_bytes, to_bytes
from forge.records.refs import HEADS, KEPT, TAGS

# The rules of git-check-ref-format(1).
_ILLEGAL = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[/.]\Z")
_UNBORN_BRANCH = "main"
# SHA-1 and files are spelled out by version 0, whatever git's defaults become: libgit2 opens
# nothing else. Automatic gc is off because it would run outside the mirror's lock.
_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tbare = true
[gc]
\tauto = 0
[maintenance]
\tauto = false
[commitGraph]
\tgenerationVersion = 1
[transfer]
\thideRefs = refs/kept
"""


def is_valid_ref(ref: str) -> bool:
    return not _ILLEGAL.search(ref)


def create_repository(path: Path) -> None:
    """Makes an empty bare repository, or completes one that was left half made."""
    for folder in ("objects/info", "objects/pack", "refs"):
        (path / folder).mkdir(parents=True, exist_ok=True)
    if (path / "HEAD").exists():
        return
    _replace(path / "config", _CONFIG.encode())
    write_head(path, None)


def read_refs(path: Path) -> dict[str, str]:
    """The object id of each ref."""
    refs = {}
    for line in from_bytes(_read(path / "packed-refs")).split("\n"):
        if line and line[0] not in "#^":
            refs[line[41:]] = line[:40]
    return refs


def write_refs(path: Path, refs: Mapping[str, str], peel: Callable[[str], str]) -> None:
    lines = ["# pack-refs with: peeled fully-peeled sorted \n"]
    for ref in sorted(refs, key=to_bytes):
        object_id = refs[ref]
        lines.append(f"{object_id} {ref}\n")
        if ref.startswith((TAGS, KEPT)) and (peeled := peel(object_id)) != object_id:
            lines.append(f"^{peeled}\n")
    _replace(path / "packed-refs", to_bytes("".join(lines)))


def read_head(path: Path) -> str:
    return from_bytes(_read(path / "HEAD")).removeprefix(f"ref: {HEADS}").rstrip("\n")


def write_head(path: Path, branch: str | None) -> None:
    _replace(path / "HEAD", to_bytes(f"ref: {HEADS}{branch or _UNBORN_BRANCH}\n"))


def fingerprint(path: Path) -> str:
    """Changes whenever a ref, HEAD or the set of packs does."""
    packs = " ".join(sorted(pack.name for pack in path.glob("objects/pack/pack-*")))
    content = _read(path / "HEAD") + _read(path / "packed-refs") + packs.encode()
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _replace(path: Path, content: bytes) -> None:
    lock = path.with_name(f"{path.name}.lock")  # git's own protocol for these files
    with lock.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    lock.replace(path)
