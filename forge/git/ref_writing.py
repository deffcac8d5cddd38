"""Replaces all of a repository's refs in one step. Only `mirror/refset.py` may import this.

Refs are written straight to `packed-refs`. One rename changes all of them or none, there are no
per-ref lock files to go stale, and names that clash as files (`a` and `a/b`, `Fix` and `fix`)
need no care.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from forge.base.text import to_bytes
from forge.git.ref_files import head_content, replace_as_git_does
from forge.records.refs import KEPT, TAGS


def write_refs(path: Path, refs: Mapping[str, str], peel: Callable[[str], str]) -> None:
    lines = ["# pack-refs with: peeled fully-peeled sorted \n"]
    for ref in sorted(refs, key=to_bytes):
        object_id = refs[ref]
        lines.append(f"{object_id} {ref}\n")
        if ref.startswith((TAGS, KEPT)) and (peeled := peel(object_id)) != object_id:
            lines.append(f"^{peeled}\n")
    replace_as_git_does(path / "packed-refs", to_bytes("".join(lines)))


def write_head(path: Path, branch: str | None) -> None:
    replace_as_git_does(path / "HEAD", head_content(branch))
