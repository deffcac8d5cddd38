"""Finds web addresses, and references such as `#12`, in running text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_IDEOGRAPH = "\u2e80-\u2fff\u3040-\u9fff\uac00-\ud7af\uf900-\ufaff"
_WIDE_PUNCTUATION = "\u2018-\u201f\u2026\u3000-\u303f\ufe30-\ufe6f\uff00-\uffef"
# Chinese puts no space around an address, so one ends at a character of it, unless that starts a
# part of the path or a value, as in /wiki/中文.
_LATIN = f'[^\\s<>`"{_IDEOGRAPH}{_WIDE_PUNCTUATION}]'
_REST = f"(?:{_LATIN}|(?<=[/=#_{_IDEOGRAPH}-])[{_IDEOGRAPH}]){{0,2000}}"
URL = re.compile(f"(?:[hH]ttps?://|ftp://|www\\.)[0-9A-Za-z\\[]{_REST}")

_PROJECT = r"[\w.-]{1,100}(?:/[\w.-]{1,100}){1,20}"
_REFERENCE = re.compile(
    r"(?<![\w/.&@#-])(?:"
    rf"(?P<project>{_PROJECT})?(?P<sign>[#!])(?P<number>[1-9][0-9]{{0,8}})"
    rf"|(?:(?P<home>{_PROJECT})@)?(?P<commit>[0-9a-f]{{7,40}})"
    r"|@(?P<user>\w(?:[\w.-]{0,98}\w)?)"
    r")(?![\w/-])",
    re.ASCII,
)


class Reference(NamedTuple):
    text: str
    start: int
    project: str  # empty for the one that the text belongs to
    sign: str  # "#" or "!" before a number, "@" before a user, or empty for a commit
    name: str


def trimmed(url: str) -> str:
    """Less the punctuation of the sentence around it."""
    while True:
        url = url.rstrip(".,;:!?*_~'")
        pair = next((pair for pair in ("()", "[]") if url.endswith(pair[1])), None)
        if not pair or url.count(pair[0]) >= url.count(pair[1]):
            return url
        url = url[:-1]


def find_urls(text: str) -> Iterator[str]:
    return (trimmed(match[0]) for match in URL.finditer(text))


def find_references(text: str) -> Iterator[Reference]:
    for match in _REFERENCE.finditer(text):
        project, sign = match["project"] or match["home"] or "", "@" if match["user"] else ""
        name = match["number"] or match["commit"] or match["user"]
        yield Reference(match[0], match.start(), project, match["sign"] or sign, name)
