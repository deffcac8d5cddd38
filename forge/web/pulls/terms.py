"""Splits a search in GitHub's syntax into terms, and writes terms back as text."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

# GitHub's, and three for GitLab's filters. Any other `word:` is text, as in a title's `docs: `.
QUALIFIERS = frozenset(
    """approved-by archived assignee author base closed commenter comments created draft has head
    in interactions involves is label language linked mentions merged merged-by milestone no org
    project reactions reason repo review review-requested reviewed-by sort source-branch state
    status team team-review-requested type updated user user-review-requested""".split()  # noqa: SIM905
)
BOOLEAN = "()"  # the key of a term with OR or parentheses, which cannot be applied

_KEY = f"(?ai:{'|'.join(sorted(QUALIFIERS))})[:\uff1a]"
_QUOTED = r"""["“](?:\\["\\“”]|[^"”])*+["”]?|'[^']+'(?![^\s,])"""
_VALUE = rf"{_QUOTED}|[^\s,]+"
_TERM = re.compile(
    rf"(?P<group>\(+-?{_KEY}[^)]*\)+)"
    rf"|(?P<minus>-|NOT\s+)?(?P<key>{_KEY})(?P<values>(?:{_VALUE})(?:,(?:{_VALUE}))*),?"
    rf"""|(?P<without>-(?=["“])|NOT\s+)?(?P<phrase>{_QUOTED}|\S+)"""
)
_MOST_WORDS_IN_A_NAME = 6


class Term(NamedTuple):
    key: str  # empty for a word or a phrase
    values: tuple[str, ...]  # any one of them may match
    is_negated: bool = False

    def __str__(self) -> str:
        """Text that `split` reads as this term again."""
        if self.key == BOOLEAN:
            return self.values[0]
        if self.key:
            values = (v if re.fullmatch(r"""[^\s,"“']+""", v) else _quoted(v) for v in self.values)
            written = f"{self.key}:{','.join(values)}"
            return f"-{written}" if self.is_negated else written
        [text] = self.values
        has_opening = text.startswith("(") and ":" in text  # a later `)` would make it a group
        is_plain = text not in ("AND", "OR", "NOT") and split(text) == [Term("", (text,))]
        written = text if is_plain and not has_opening else _quoted(text)
        return f"NOT {written}" if self.is_negated else written


def _quoted(value: str) -> str:
    return '"' + re.sub(r'["\\“”]', r"\\\g<0>", value) + '"'


def _unquoted(typed: str) -> str:
    if not re.fullmatch(_QUOTED, typed):
        return typed
    if typed[0] == "'":
        return typed[1:-1].strip()
    return re.sub(r'\\(["\\“”])|["”]$', lambda found: found[1] or "", typed[1:]).strip()


def split(typed: str) -> list[Term]:
    terms: list[Term] = []
    follows_or = False
    for match in _TERM.finditer(typed):
        if terms and (follows_or or match[0] == "OR"):
            terms[-1] = Term(BOOLEAN, (f"{terms[-1]} {match[0]}",))
            follows_or = match[0] == "OR"
        elif not (terms and match[0] == "AND"):
            terms.append(_term(match))
    return [term for term in terms if term.key or term.values[0]]


def _term(match: re.Match[str]) -> Term:
    if match["group"]:
        return Term(BOOLEAN, (match[0],))
    if match["key"]:
        values = tuple(map(_unquoted, re.findall(_VALUE, match["values"])))
        return Term(match["key"][:-1].lower(), values, bool(match["minus"]))
    return Term("", (_unquoted(match["phrase"]),), bool(match["without"]))


def with_whole_names(terms: list[Term], is_author: Callable[[str], bool]) -> Iterator[Term]:
    """Reads `author:Ana de Souza` as one name, if a pull request has an author of that name."""
    rest = list(terms)
    while rest:
        term = rest.pop(0)
        if term.key == "author" and len(term.values) == 1:
            following = takewhile(lambda each: not (each.key or each.is_negated), rest)
            words = [each.values[0] for each in (term, *following)][:_MOST_WORDS_IN_A_NAME]
            for count in range(len(words), 1, -1):
                if is_author(name := " ".join(words[:count])):
                    term = term._replace(values=(name,))
                    del rest[: count - 1]
                    break
        yield term
