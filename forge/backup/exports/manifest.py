"""The form of an export. docs/data-folder.md describes it, and every later release must read it."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from forge.base.errors import InvalidInputError
from forge.base.text import printable
from forge.records.exports import HASH_BYTES, Item, pieces
from forge.records.times import LATEST_TIME

FORMAT = 1
MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
TIP_BYTES = 6

MAX_MANIFEST_BYTES = 2**30
MAX_LINE_BYTES = 2**28
MAX_ITEMS = 10_000_000  # of one mirror
MAX_INFLATION = 200  # text packs about tenfold, and a bomb a thousandfold
_ALWAYS_UNPACKED_BYTES = 2**26

_Time = Annotated[int, Meta(ge=0, le=LATEST_TIME)]


class Entry(msgspec.Struct, omit_defaults=True):
    """A mirror's whole state after this export, as far as a later `--since` needs to know it."""

    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    name: Annotated[str, Meta(max_length=200)]
    synced_at: _Time
    digest: str  # of its inventory
    pulls_at: _Time | None = None
    releases_at: _Time | None = None
    tips: bytes = b""  # the start of each tip's id
    files: bytes = b""  # the start of each kept file's SHA-256
    inventory: bytes = b""  # left out if it is short, and this export has all of its items

    @property
    def items_path(self) -> str:
        return f"rows/{self.id}.jsonl.gz"

    @property
    def bundle_path(self) -> str:
        return f"bundles/{self.id}.bundle"

    def sent_files(self) -> set[bytes]:
        return set(pieces(self.files, HASH_BYTES))


class Label(msgspec.Struct):
    """Tells an operator which export is meant."""

    name: Annotated[str, Meta(max_length=255)]  # of the folder that it was written to
    started_at_ms: Annotated[int, Meta(ge=0, le=1000 * LATEST_TIME)]

    def __str__(self) -> str:
        return f"'{printable(self.name)}' of {describe_moment(self.started_at_ms)}"


class _Versioned(msgspec.Struct):
    forge_export: int


class Manifest(_Versioned):
    written_by: str
    export: Label
    since: Label | None
    # For each recipe of archives that the site makes otherwise than GitHub, a sample's checksum.
    other_recipes: dict[str, str]
    mirrors: list[Entry]


def describe_moment(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def most_unpacked(packed_size: int) -> int:
    """The bytes that a file of items may unpack to."""
    return max(packed_size * MAX_INFLATION, _ALWAYS_UNPACKED_BYTES)


def file_path(sha256: str) -> str:
    return f"files/{sha256[:2]}/{sha256}"


def line_of(item: Item) -> bytes:
    """In ASCII. A byte of a name that is not UTF-8 becomes an escaped lone surrogate."""
    fields = {"kind": item.kind, "row": item.row}
    if item.parts:
        fields["parts"] = item.parts
    return json.dumps(fields, separators=(",", ":"), sort_keys=True).encode() + b"\n"


def encode(manifest: Manifest) -> bytes:
    """One mirror a line, for people."""
    start = msgspec.json.encode(msgspec.structs.replace(manifest, mirrors=[])).removesuffix(b"]}")
    return start + b"\n" + b",\n".join(map(msgspec.json.encode, manifest.mirrors)) + b"\n]}\n"


def decode(content: bytes, path: Path) -> Manifest:
    try:
        if len(content) > MAX_MANIFEST_BYTES:
            raise ValueError("it is over 1 GiB")
        content = content.removeprefix(b"\xef\xbb\xbf")
        if (found := msgspec.json.decode(content, type=_Versioned).forge_export) > FORMAT:
            raise InvalidInputError(
                f"{path} was written by a newer forge, in format {found}; upgrade forge"
            )
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        hint = "; for a backup, use `forge restore`" if b'"forge_backup"' in content[:99] else ""
        raise InvalidInputError(f"{path} is no export's manifest ({error}){hint}") from None
    return manifest


def read_earlier(path: Path) -> Manifest:
    """From an export's folder, or from its manifest alone."""
    path = path / MANIFEST if path.is_dir() else path
    if not path.is_file():
        raise InvalidInputError(f"there is no {path}; --since needs an earlier export's manifest")
    with path.open("rb") as file:
        return decode(file.read(MAX_MANIFEST_BYTES + 1), path)
