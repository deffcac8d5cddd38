"""The folder of a backup or an export, which gets its name only once it is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from forge.backup import files
from forge.base import disk
from forge.base.errors import InvalidInputError
from forge.base.locks import locked_if_free

Copy = Literal["backup", "export"]


def refuse_bad_target(data_dir: Path, target: Path, copy: Copy) -> None:
    if os.path.lexists(target):
        raise InvalidInputError(f"{target} exists; name a new folder, such as {target}/DATE")
    if not target.parent.is_dir():  # as when the disk for it is not mounted
        raise InvalidInputError(f"there is no folder {target.parent} to hold the {copy}")
    if target.resolve().is_relative_to(data_dir.resolve()):
        raise InvalidInputError(f"{target} is inside the data folder; choose a place outside it")


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.lock")


@contextmanager
def draft_of(target: Path, copy: Copy) -> Iterator[Path]:
    suffix = f".unfinished-forge-{copy}"
    # Remove the drafts of killed runs, whatever their target: they hold secrets and fill the disk.
    for other in target.parent.glob(f".*{suffix}"):
        with suppress(OSError), locked_if_free(_lock_of(other)) as is_abandoned:
            if is_abandoned:
                files.remove(other)
    draft = target.with_name(f".{target.name}{suffix}")
    with locked_if_free(_lock_of(draft)) as is_ours:
        if not is_ours:
            raise InvalidInputError(f"another {copy} is being written to {target}")
        draft.mkdir(mode=0o700)
        try:
            yield draft
            draft.rename(target)
        finally:
            files.remove(draft)
    disk.flush(target.parent)
