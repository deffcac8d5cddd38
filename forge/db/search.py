"""Turns what people type into a search box into SQL conditions."""

import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement

from forge.base.text import fold

MAX_SEARCH_CHARS = 500

_TERM = re.compile(r"""author:\s*(?:["“]([^"”]*)["”]?|(\S*))|(\S+)""")


@dataclass(frozen=True)
class Search:
    """GitLab's branch search, plus several words at once and `author:NAME`."""

    words: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()

    @classmethod
    def parse(cls, typed: str) -> "Search":
        terms = _TERM.findall(fold(typed))
        # Each once: folding can turn one character into four words, and SQL limits their number.
        words = tuple(dict.fromkeys(word for _, _, word in terms if word))
        return cls(words, tuple(quoted or bare for quoted, bare, _ in terms if quoted or bare))

    def __bool__(self) -> bool:
        return bool(self.words or self.authors)

    @property
    def exact(self) -> str | None:
        """The name that moves to the top, if the search is one word without operators."""
        is_plain = len(self.words) == 1 and not set(self.words[0]) & set("^$*")
        return self.words[0] if is_plain else None

    def conditions(
        self, name: ColumnElement[str], author: ColumnElement[str]
    ) -> list[ColumnElement[bool]]:
        terms = [(name, word) for word in self.words] + [(author, who) for who in self.authors]
        return [column.like(_like_pattern(term), escape="\\") for column, term in terms]


def _like_pattern(term: str) -> str:
    pattern = re.sub(r"[\\%_]", r"\\\g<0>", term)
    start, end = ("" if term.startswith("^") else "%"), ("" if term.endswith("$") else "%")
    pattern = pattern.removeprefix("^").removesuffix("$")
    return start + re.sub(r"\*+", "%", pattern) + end
