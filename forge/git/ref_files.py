"""Creates a mirror's repository, and reads its refs. `ref_writing` changes them."""

import hashlib
import os
import re
from pathlib import Path

from forge.base.text import from_bytes, to_bytes
from forge.records.refs import HEADS

# The rules of git-check-ref-format(1).
_ILLEGAL = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[/.]\Z")
_REF_LINE = re.compile(r"^([0-9a-f]{40}) (refs/.+)$", re.MULTILINE)
_DAMAGED_LINE = re.compile(
    r"^(?![0-9a-f]{40} refs/[^\x00-\x20]+$|\^[0-9a-f]{40}$|\A# pack-refs with:)", re.MULTILINE
)
_UNBORN_BRANCH = "main"
# Format version 0 means SHA-1 ids and refs in files, whatever git's defaults become; libgit2
# opens nothing else. Automatic gc is off because it would run outside the mirror's lock.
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
    """Makes an empty bare repository, or completes one that is half made or damaged."""
    for folder in ("objects/info", "objects/pack", "refs"):
        (path / folder).mkdir(parents=True, exist_ok=True)
    if not is_config_sound(path):
        replace_as_git_does(path / "config", _CONFIG.encode())
    if not (path / "HEAD").exists():
        replace_as_git_does(path / "HEAD", head_content(None))


def is_config_sound(path: Path) -> bool:
    """An operator may have added to it, but our own lines must be there."""
    return set(_CONFIG.encode().splitlines()) <= set(_read(path / "config").splitlines())


def read_refs(path: Path) -> dict[str, str]:
    """The object id of each ref. A damaged line is passed over."""
    return {ref: tip for tip, ref in _REF_LINE.findall(from_bytes(_read(path / "packed-refs")))}


def are_refs_readable(path: Path) -> bool:
    """Git refuses to work in a repository if one line of this file is damaged."""
    text = from_bytes(_read(path / "packed-refs"))
    if text in ("", "\n"):
        return True
    return text.endswith("\n") and not _DAMAGED_LINE.search(text.removesuffix("\n"))


def read_head(path: Path) -> str:
    return from_bytes(_read(path / "HEAD")).removeprefix(f"ref: {HEADS}").rstrip("\n")


def head_content(branch: str | None) -> bytes:
    return to_bytes(f"ref: {HEADS}{branch or _UNBORN_BRANCH}\n")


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


def replace_as_git_does(path: Path, content: bytes) -> None:
    """Writes `NAME.lock` and renames it, so that a git run by hand sees that the file is taken.

    The caller holds the mirror's lock, so a `NAME.lock` that exists was left by a killed process.
    """
    lock = path.with_name(f"{path.name}.lock")
    lock.unlink(missing_ok=True)
    with lock.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    lock.replace(path)
