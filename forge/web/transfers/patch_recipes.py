"""Which patch an address stands for, on GitHub and on GitLab, and which it may have stood for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from forge.records.patches import FULL_ID_DIGITS, Form, Patch

Host = Literal["github", "gitlab"]

# Both hosts show more digits as a repository and its forks grow, which no mirror can know.
SHORT_ID_DIGITS = 7
POSSIBLE_ID_DIGITS = range(SHORT_ID_DIGITS, 17)

_GITLAB_SIGNATURE = "GitLab"


class Changes(NamedTuple):
    """The commits that a patch goes from and to."""

    old: str | None
    new: str
    is_one_commit: bool = False  # the address names `new` alone, and `old` is its first parent
    is_start_guessed: bool = False

    @property
    def is_provisional(self) -> bool:
        """Whether a later sync may find a better start, as when a shallow mirror is completed."""
        return self.old is None or self.is_start_guessed


class Style(NamedTuple):
    """What the shape of an address says about the bytes."""

    host: Host
    form: Form
    full_index: bool = False  # GitHub's argument of that name

    def patch(self, changes: Changes) -> Patch:
        is_whole = self.full_index if self.host == "github" else self.form == "diff"
        return Patch(
            self.form,
            changes.old,
            changes.new,
            id_digits=FULL_ID_DIGITS if is_whole else SHORT_ID_DIGITS,
            has_drivers=self.host == "github",
            signature=_GITLAB_SIGNATURE if (self.host, self.form) == ("gitlab", "patch") else "",
        )

    def legacy_patch(self, changes: Changes) -> Patch:
        """What the address gave before forge matched the hosts."""
        is_shown_alone = changes.is_one_commit and self.form == "patch"
        return Patch(
            self.form, None if is_shown_alone else changes.old, changes.new, is_legacy=True
        )

    def variants(self, changes: Changes) -> Iterator[Patch]:
        """With whole ids: the bytes of either host, and GitHub's for a suffix with no driver."""
        plain = Patch(self.form, changes.old, changes.new)
        yield replace(plain, has_drivers=True)
        yield plain
        if self.form == "patch":
            yield replace(plain, signature=_GITLAB_SIGNATURE)
