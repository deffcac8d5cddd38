"""Turns what people type into a search box into SQL conditions."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, Connection, select

from forge.base.text import fold

MAX_SEARCH_CHARS = 500

_MOST_SPELLINGS = 3  # of one name with different spacing; SQL limits the number of parameters
_TERM = re.compile(
    r"""author:\s*(?:
        "(?P<quoted>(?:[^"]|"")*)"?                       # a quote inside is doubled
        | [“„](?P<curly>[^"”“]*)["”“]?
        | ['\u2018](?P<single>.*?)['\u2019](?!\S)         # may hold an apostrophe
        | (?P<bare>\S*)
    ) | (?P<word>\S+)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Author:
    """One `author:` term."""

    text: str
    following: tuple[str, ...] = ()  # the words after a term without quotes
    names: tuple[str, ...] = ()  # as they are stored, if the text is an author's whole name


@dataclass(frozen=True)
class Search:
    """GitLab's branch search, plus several words at once and `author:NAME`."""

    other_words: tuple[str, ...] = ()  # those that cannot be part of an author's name
    authors: tuple[Author, ...] = ()
    is_resolved: bool = False

    @classmethod
    def parse(cls, typed: str) -> "Search":
        words: list[str] = []
        terms: list[tuple[str, list[str]]] = []
        current = words  # the words after an author without quotes may be the rest of the name
        for match in _TERM.finditer(fold(typed)):
            kind = match.lastgroup or ""
            if kind == "word":
                current.append(match[kind])
            elif text := match[kind].strip():
                terms.append((text.replace('""', '"') if kind == "quoted" else text, []))
                current = terms[-1][1] if kind == "bare" else words
        return cls(tuple(words), tuple(Author(text, tuple(rest)) for text, rest in terms))

    def __bool__(self) -> bool:
        return bool(self.other_words or self.authors)

    @property
    def words(self) -> tuple[str, ...]:
        following = (word for author in self.authors for word in author.following)
        # Each once: folding can turn one character into four words, and SQL limits their number.
        return tuple(dict.fromkeys((*self.other_words, *following)))

    @property
    def exact(self) -> str | None:
        """The name that moves to the top, if the search is one word without operators."""
        words = self.words
        return words[0] if len(words) == 1 and not set(words[0]) & set("^$*") else None

    def resolved(
        self, connection: Connection, author: ColumnElement[str], *scope: ColumnElement[bool]
    ) -> "Search":
        """Decides, from the authors that a list has, where each `author:` term ends.

        `author:Ana de Souza fix` needs no quotes, because somebody's name has the first three
        words and nobody's has all four.
        """
        if self.is_resolved or not self.authors:
            return self
        words, authors = list(self.other_words), []
        for term in self.authors:
            loosely = re.sub(r"[$^\s]", "*", term.text)
            may_be_meant = like(author, f"^{loosely}$")
            if term.following:
                may_be_meant |= like(author, f"{loosely}*{term.following[0]}")
            query = select(author).where(*scope, may_be_meant).distinct()
            found = _longest_name(term, connection.scalars(query).all())
            authors.append(replace(found, following=()))
            words += found.following
        return Search(tuple(words), tuple(authors), is_resolved=True)

    def conditions(
        self, name: ColumnElement[str], author: ColumnElement[str]
    ) -> list[ColumnElement[bool]]:
        by_author = [
            author.in_(who.names) if who.names else like(author, who.text) for who in self.authors
        ]
        return by_author + [like(name, word) for word in self.words]


def author_term(name: str) -> str:
    """The term that finds exactly this author."""
    # Folding turns some other characters into quotes, and those need doubling too.
    spelled = name if name.count('"') == fold(name).count('"') else fold(name)
    return 'author:"{}"'.format(spelled.replace('"', '""'))


def _longest_name(term: Author, known: Collection[str]) -> Author:
    """The term with as many of its following words as one known name has."""
    spaced = {name: " ".join(name.split()) for name in known}
    text, rest = term.text, term.following
    while rest:
        longer = f"{text} {rest[0]}".removeprefix("^").removesuffix("$")
        if not any(longer in name for name in spaced.values()):
            break
        text, rest = f"{text} {rest[0]}", rest[1:]
    whole = " ".join(text.split())
    names = sorted(name for name in known if spaced[name] == whole)
    return Author(text, rest, tuple(names[:_MOST_SPELLINGS]))


def like(column: ColumnElement[str], term: str) -> ColumnElement[bool]:
    """Whether the column holds the term, in which `^` and `$` are anchors and `*` is any text."""
    return column.like(_like_pattern(term), escape="\\")


def _like_pattern(term: str) -> str:
    pattern = re.sub(r"[\\%_]", r"\\\g<0>", term)
    start, end = ("" if term.startswith("^") else "%"), ("" if term.endswith("$") else "%")
    pattern = pattern.removeprefix("^").removesuffix("$")
    return start + re.sub(r"\*+", "%", pattern) + end
