"""The folder that an export is being written to."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from forge.backup.exports.manifest import SUMS, file_path
from forge.base import disk
from forge.base.errors import ForgeError
from forge.base.sums import sha256sum_line


class Target:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sums: dict[str, str] = {}  # by path, in the order of writing

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("x+b") as file:
                yield file
                file.seek(0)
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
                os.fsync(file.fileno())
        except ForgeError:  # the export goes on without this file
            path.unlink()
            raise
        self.sums[name] = sha256

    def add_file(self, sha256: str, content: Iterable[bytes], name: str) -> None:
        """Equal content is written once, however many mirrors hold it."""
        if (path := file_path(sha256)) not in self.sums:
            with self.writing(path) as file:
                file.writelines(content)
            if self.sums[path] != sha256:
                self.discard_after(len(self.sums) - 1)
                raise ForgeError(f"{name} does not match its checksum; run `forge doctor`")

    def discard_after(self, count: int) -> None:
        """Removes all files but the first `count`."""
        for name in list(self.sums)[count:]:
            (self.folder / name).unlink(missing_ok=True)
            del self.sums[name]

    def seal(self, *, is_private: bool) -> int:
        """Returns the export's size. Others may read it, unless it has a private mirror."""
        with (self.folder / SUMS).open("xb") as file:
            file.writelines(sha256sum_line(self.sums[name], name) for name in sorted(self.sums))
            file.flush()
            os.fsync(file.fileno())
        for folder in {parent for name in self.sums for parent in Path(name).parents}:
            disk.flush(self.folder / folder)
        if not is_private:
            mode = (self.folder / SUMS).stat().st_mode & 0o666  # as the umask has it
            searchable = (mode & 0o444) >> 2  # for whoever may read
            with suppress(OSError):  # a FAT disk has no modes
                self.folder.chmod(mode | searchable)
        return sum(status.st_size for _, status in disk.files_in(self.folder))
