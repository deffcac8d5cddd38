"""Finds web addresses, and references such as `#12`, in running text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

IDEOGRAPH = "\u2e80-\u2fff\u3040-\u9fff\uac00-\ud7af\uf900-\ufaff"
WIDE_PUNCTUATION = "\u2014\u2015\u2018-\u201f\u2026\u3000-\u303f\ufe30-\ufe6f\uff00-\uffef"
_PICTURE = "\u2190-\u2bff\U0001f000-\U0001faff"
_NOT_MARKUP = r"(?!\]\(|&(?:nbsp|lt|gt|quot);)"
# Chinese text has no space after an address, so a Chinese character ends the address. The exception
# is a run of them that starts a path segment or a value, as in /wiki/中文.
_LATIN = f'{_NOT_MARKUP}[^\\s<>`"{IDEOGRAPH}{WIDE_PUNCTUATION}{_PICTURE}]'
_REST = f"(?:{_LATIN}|(?<=[/=#_{IDEOGRAPH}-])[{IDEOGRAPH}]){{0,2000}}"
URL = re.compile(f"(?:(?ai:https?|ftp)://|www\\.)[0-9A-Za-z\\[](?u:{_REST})")

GITHUB_SIGN = "GH-"  # means the same as "#", on GitHub only
URL_SIGN = "://"  # marks a whole web address

_PROJECT = r"[\w.-]{1,100}(?:/[\w.-]{1,100}){1,20}"
# A reference cannot be part of a word or a path. But `#1/#2`, `#1-#3` and `abc1234..def5678` each
# count as two references.
_START = r"(?:(?<![\w/.&@#-])|(?<=[0-9][/-])(?=[#!])|(?<=\.\.))"
_END = r"(?!\w|[/-](?![#!][1-9]))"
_REFERENCE = re.compile(
    rf"(?P<url>{URL.pattern})|{_START}(?:"
    rf"(?P<project>{_PROJECT})?(?P<sign>[#!])(?P<number>[1-9][0-9]{{0,8}})"
    r"|(?i:gh)-(?P<long_form>[1-9][0-9]{0,8})"
    rf"|(?:(?P<home>{_PROJECT})@)?(?P<commit>[0-9a-f]{{7,40}})"
    r"|@(?P<user>\w(?:[\w.-]{0,98}\w)?)"
    rf"){_END}",
    re.ASCII,
)


class Reference(NamedTuple):
    text: str
    start: int
    project: str  # empty if it is the project that the text belongs to
    sign: str  # "#", "!" or "GH-" before a number, "@" before a user, or empty for a commit
    name: str


def trimmed(url: str) -> str:
    """The URL without trailing punctuation that belongs to the surrounding sentence."""
    unopened = {")": url.count(")") - url.count("("), "]": url.count("]") - url.count("[")}
    while True:
        url = url.rstrip(".,;:!?*_~'")
        if unopened.get(url[-1:], 0) <= 0:
            return url
        unopened[url[-1]] -= 1
        url = url[:-1]


def find_urls(text: str) -> Iterator[Reference]:
    """The addresses that start with http:// or https://."""
    if "://" not in text:  # far quicker than the search
        return
    for match in URL.finditer(text):
        url = trimmed(match[0])
        if url.lower().startswith("http"):
            yield Reference(url, match.start(), "", URL_SIGN, url)


def find_references(text: str) -> Iterator[Reference]:
    for match in _REFERENCE.finditer(text):
        if match["url"]:  # matched only so that nothing is found inside it
            continue
        project = match["project"] or match["home"] or ""
        if match["user"]:
            sign = "@"
        elif match["long_form"]:
            sign = GITHUB_SIGN
        else:
            sign = match["sign"] or ""
        name = match["number"] or match["long_form"] or match["commit"] or match["user"]
        yield Reference(match[0], match.start(), project, sign, name)
