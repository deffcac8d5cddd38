"""Splits a search of the code into its text and its filters, as GitLab and GitHub write them."""

import re
from collections import defaultdict

from forge.git.grep import GrepQuery
from forge.web import unapplied

_APPLIED = ("path", "filename", "extension")
_OF_OTHER_HOSTS = ("language", "symbol", "content", "repo", "org", "user", "is", "in", "blob")
_KINDS = "|".join(_APPLIED + _OF_OTHER_HOSTS)
# Anything else with a colon is text, such as `std::map`. So is whatever stands in quotes.
_TERM = re.compile(rf'"[^"]*"|(?<!\S)(-|NOT\s+|)({_KINDS}):("[^"]+"|[^\s":]\S*)(?:\s+|$)')


def parse(typed: str, *, match_case: bool) -> GrepQuery:
    wanted: dict[str, list[str]] = defaultdict(list)
    unwanted: list[str] = []

    def take_filter(term: re.Match[str]) -> str:
        minus, kind, value = term.groups()
        if kind is None:
            return term[0]
        pattern = _pattern(kind, value.strip('"')) if kind in _APPLIED else None
        if pattern is None:
            unapplied.note(term[0].strip())
        else:
            (unwanted if minus else wanted[kind]).append(pattern)
        return ""

    text = _TERM.sub(take_filter, typed.replace("\n", " ")).strip()
    if quoted := re.fullmatch(r'"([^"]+)"', text):
        text = quoted[1]
    return GrepQuery(text, match_case, list(wanted.values()), unwanted)


def _pattern(kind: str, value: str) -> str | None:
    """None if git would take it for a path outside the repository, or rewrite it."""
    if value.startswith("./"):
        value = value[1:]
    value = value.replace("**/", "*")  # any folders, or none
    if {".", ".."} & set(value.split("/")) or "//" in value:
        return None
    if kind == "extension":
        return f"*.{value.lstrip('*.')}"
    if kind == "filename":
        return f"*{value}"
    start = value[1:] if value.startswith("/") else f"*{value}"
    return start if "*" in value else f"{start}*"
