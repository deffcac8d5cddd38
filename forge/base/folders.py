"""Lists folders that other processes change meanwhile."""

import contextlib
import os
from pathlib import Path


def list_files(folder: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in folder.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            found.append((path, path.stat()))
    return found


def bytes_in(folder: Path) -> int:
    return sum(info.st_size for _, info in list_files(folder))
