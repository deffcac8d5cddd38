"""Reads an export's folder, of which nothing is trusted."""

import gzip
import hashlib
import json
import os
import re
import stat
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path

from forge.backup.exports import manifest as manifests
from forge.backup.exports.manifest import MANIFEST, MAX_ITEMS, MAX_LINE_BYTES, SUMS, Entry
from forge.base.errors import InvalidInputError
from forge.db.exports.checking import checked_item
from forge.records.exports import Item, short_hash

_LINE = re.compile(rb"([0-9a-f]{64}) [ *]([\w./]{1,200})\r?\n")
_LONGEST_SUM_LINE = 300


class Source:
    """No path is ever taken from the export. Files are asked for by names that the format fixes."""

    def __init__(self, given: Path) -> None:
        self.folder = given.parent if given.name in (MANIFEST, SUMS) else given
        if self.folder.is_file():
            raise InvalidInputError(f"{given} is a file; unpack it, and name the export's folder")
        if not (self.folder / MANIFEST).exists():
            raise InvalidInputError(f"{given} is not an export, or not a whole one: no {MANIFEST}")
        with self._opened(MANIFEST) as file:
            content = file.read(manifests.MAX_MANIFEST_BYTES + 1)
        self.manifest = manifests.decode(content, self.folder / MANIFEST)
        self._sums = self._read_sums()
        if self._sums.get(MANIFEST) != hashlib.sha256(content).hexdigest():
            raise self.damaged(f"{MANIFEST} does not match its checksum")

    def damaged(self, problem: str) -> InvalidInputError:
        return InvalidInputError(f"the export {self.folder} is damaged or incomplete: {problem}")

    def _read_sums(self) -> dict[str, str]:
        sums = {}
        with self._opened(SUMS) as file:
            for number, line in enumerate(iter(partial(file.readline, _LONGEST_SUM_LINE), b""), 1):
                if not (match := _LINE.fullmatch(line)):
                    raise self.damaged(f"line {number} of {SUMS} is not one of an export's")
                sums[match[2].decode()] = match[1].decode()
        return sums

    def has(self, name: str) -> bool:
        if name not in self._sums and os.path.lexists(self.folder / name):
            raise self.damaged(f"{SUMS} does not list {name}")
        return name in self._sums

    @contextmanager
    def _opened(self, name: str) -> Iterator[BufferedReader]:
        """Never through a link, which could lead to any file of this machine, nor a pipe."""
        path = self.folder
        for part in name.split("/"):
            path /= part
            if path.is_symlink():
                raise self.damaged(f"{name} is a link, or lies behind one")
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            raise self.damaged(f"{name} is missing") from None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise self.damaged(f"{name} is no plain file")
        with os.fdopen(descriptor, "rb") as file:
            yield file

    def size_of(self, name: str) -> int:
        with self._opened(name) as file:
            return os.fstat(file.fileno()).st_size

    @contextmanager
    def checked(self, name: str) -> Iterator[BufferedReader]:
        with self._opened(name) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self._sums[name]:
                raise self.damaged(f"{name} does not match its checksum")
            file.seek(0)
            yield file

    def pieces_of_file(self, sha256: str) -> Iterator[bytes]:
        """The caller checks what it has copied."""
        with self._opened(manifests.file_path(sha256)) as file:
            yield from iter(partial(file.read, 2**20), b"")

    def items(self, entry: Entry) -> Generator[tuple[Item, bytes]]:
        """Each with the hash of its line."""
        name, number = entry.items_path, 0
        room = manifests.most_unpacked(self.size_of(name))
        with self.checked(name) as file, gzip.GzipFile(fileobj=file) as lines:
            try:
                while line := lines.readline(min(room, MAX_LINE_BYTES) + 1):
                    number, room = number + 1, room - len(line)
                    if len(line) > MAX_LINE_BYTES or number > MAX_ITEMS or room < 0:
                        raise ValueError("it is past the limits on a mirror's rows")
                    yield checked_item(json.loads(line)), short_hash(line)
            except (ValueError, RecursionError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise self.damaged(f"{name}, line {number}: {error}") from None
