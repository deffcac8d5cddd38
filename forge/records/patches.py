"""A patch or a diff, described by everything that shapes its bytes."""

from dataclasses import dataclass
from typing import Literal

Form = Literal["diff", "patch"]  # for `git apply`, or one mail a commit for `git am`

FULL_ID_DIGITS = 40


@dataclass(frozen=True)
class Patch:
    """These are stored, so a field keeps its name and meaning, and a new one needs a default."""

    form: Form
    old: str | None  # None starts from nothing
    new: str
    id_digits: int = FULL_ID_DIGITS  # of the ids on each file's `index` line
    has_drivers: bool = False  # hunks are headed by GitHub's rule for each language
    signature: str = ""  # ends each mail
    # The recipe that forge had before it matched the hosts' bytes. Its diffs hold binary files,
    # and with no `old` its patch is the commit `new` alone, even if that is a merge.
    is_legacy: bool = False

    @property
    def commit_ids(self) -> list[str]:
        return [self.old, self.new] if self.old else [self.new]
