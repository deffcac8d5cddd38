"""The form of a backup. docs/data-folder.md describes it, and every later release must read it."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from forge import __version__
from forge.backup import files
from forge.base import disk
from forge.base.errors import InvalidInputError
from forge.base.sums import sha256sum_line, unescape_name
from forge.base.text import from_bytes

FORMAT = 1
DATA = "data"
MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"

_MAX_MANIFEST_BYTES = 2**16
_LINE = re.compile(rf"\\?([0-9a-f]{{64}})  {DATA}/([^\0\n]+)\n")


class _Versioned(msgspec.Struct):
    forge_backup: int


class Manifest(_Versioned):
    written_by: str
    started_at: str
    mirrors: int
    size: int
    sha256sums: str


class Listed(NamedTuple):
    path: Path  # below `DATA`
    sha256: str


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(folder: Path, started_at: datetime, mirrors: int) -> Manifest:
    """Lists what is in `DATA`. The manifest comes last, once all else is on the disk."""
    size = 0
    with files.create(folder / SUMS) as sums:
        for path in disk.files_under(folder / DATA):
            sums.write(sha256sum_line(_sha256(path), str(path.relative_to(folder))))
            size += path.stat().st_size
    files.finish(folder)
    started = f"{started_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    manifest = Manifest(FORMAT, __version__, started, mirrors, size, _sha256(folder / SUMS))
    with files.create(folder / MANIFEST) as file:
        file.write(json.dumps(msgspec.to_builtins(manifest), indent=2).encode() + b"\n")
    disk.flush(folder / MANIFEST)
    disk.flush(folder)
    return manifest


def damaged(folder: Path, problem: str) -> InvalidInputError:
    return InvalidInputError(f"the backup {folder} is damaged or incomplete: {problem}")


def read_manifest(folder: Path) -> Manifest:
    """Also checks the list of files against it."""
    if not (folder / MANIFEST).is_file():
        raise InvalidInputError(f"{folder} is not a backup, or not a whole one: no {MANIFEST}")
    with (folder / MANIFEST).open("rb") as file:
        content = file.read(_MAX_MANIFEST_BYTES)
    try:
        if (found := msgspec.json.decode(content, type=_Versioned).forge_backup) > FORMAT:
            raise InvalidInputError(
                f"the backup {folder} was written by a newer forge, in format {found}; "
                "upgrade forge"
            )
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
    if not (folder / SUMS).is_file():
        raise damaged(folder, f"{SUMS} is missing")
    if _sha256(folder / SUMS) != manifest.sha256sums:
        raise damaged(folder, f"{SUMS} does not match its checksum in {MANIFEST}")
    return manifest


def listed_files(folder: Path) -> Iterator[Listed]:
    with (folder / SUMS).open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            match = _LINE.fullmatch(from_bytes(line))
            if not match or {"", ".", ".."} & set(match[2].split("/")):
                raise damaged(folder, f"line {number} of {SUMS} names no file inside {DATA}/")
            yield Listed(Path(unescape_name(match[2])), match[1])
