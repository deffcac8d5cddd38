"""Reads a list of URLs with their hashes, as people save one or copy it out of a recipe."""

import base64
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import InvalidInputError
from forge.config.files import read_text
from forge.records.files import Digest

MAX_LINE_CHARS = 10_000

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\x1a]")
_WRAPPING = " \"'`<>,;|\u201c\u201d\u2018\u2019\uff0c\uff1b"
_GAP = f"[{_WRAPPING}]+"
_LABEL = r"(?:sha-?(?:256|512)\s*[-:=]?\s*[\"']?)"
_HASH = rf"{_LABEL}?[0-9a-f]{{32,128}}|{_LABEL}[a-z0-9+/]{{43,86}}={{1,2}}"
_LAYOUTS = [
    re.compile(layout, re.IGNORECASE)
    for layout in (
        rf"\\?(?P<hash>{_HASH}){_GAP}\*?(?P<url>.+)",  # also sha256sum's
        r"sha(?:256|512) ?\((?P<url>.+)\) ?= ?(?P<hash>[0-9a-f]+)",  # BSD's, and `--tag`
        rf"(?P<url>.+?){_GAP}(?P<hash>{_HASH})",
        r"(?P<url>[^#]+)#(?P<hash>sha(?:256|512)=[0-9a-f]+)",  # pip's
    )
]
_URL_HEADING = re.compile(r"\b(urls?|address|source|link)\b", re.IGNORECASE)
_HASH_HEADING = re.compile(r"\b(hash|checksum|digest|sha[- ]?(256|512)(sum)?)\b", re.IGNORECASE)
_DECORATION = re.compile(r"\s*```\w*\s*|[-:| ]*|sep=.?")  # of Markdown, and of Excel
_BARE_HOST = re.compile(r"[a-z0-9][a-z0-9.-]*\.[a-z]{2,}(:\d+)?/", re.IGNORECASE)
_WEAK = {32: "an MD5", 40: "a SHA-1"}


class Entry(NamedTuple):
    where: str
    url: str
    digest: Digest


class BadLine(NamedTuple):
    where: str
    problem: str


def read_pins(path: Path) -> list[Entry | BadLine]:
    """A line that cannot be read does not stop the others from being pinned."""
    found = list(_entries(path))
    if not found:
        raise InvalidInputError(f"{path} lists no URL")
    return found


def _entries(path: Path) -> Iterator[Entry | BadLine]:
    has_other_columns = False
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        where = f"{path}, line {number}"
        text = re.sub(r"(^|\s)#.*", "", _tidy(line)).strip(_WRAPPING).removeprefix("- ")
        if len(line) > MAX_LINE_CHARS:
            yield BadLine(where, f"the line is over {MAX_LINE_CHARS:,} characters")
        elif _DECORATION.fullmatch(line) or _DECORATION.fullmatch(text):
            continue
        elif "/" not in text and _URL_HEADING.search(text) and _HASH_HEADING.search(text):
            has_other_columns = len(_cells(line)) > 2
        else:
            # A comma may be part of a URL, so it ends a cell only if a heading has said so.
            is_row = has_other_columns or len(_cells(line, "\t")) > 2
            if is_row:
                text = _url_and_hash(_cells(line)) or text
            try:
                yield _entry(where, text)
            except InvalidInputError as error:
                yield BadLine(where, str(error))


def _cells(line: str, separators: str = "\t;,|") -> list[str]:
    """Splits the line at the first of the separators that it has outside quotes."""
    for separator in separators:
        if separator in line:
            cells = next(csv.reader([line], delimiter=separator))
            if len(cells) > 1:
                return cells
    return [line]


def _url_and_hash(cells: list[str]) -> str | None:
    """`URL HASH`, from a spreadsheet's row that has further columns, such as a name."""
    texts = [_tidy(cell) for cell in cells]
    urls = [text for text in texts if re.match("https?://", text) or _BARE_HOST.match(text)]
    hashes = [text for text in texts if re.fullmatch(_HASH, text, re.IGNORECASE)]
    return " ".join(urls + hashes) if len(urls) == len(hashes) == 1 else None


def _tidy(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", text).split()).strip(_WRAPPING)


def _entry(where: str, text: str) -> Entry:
    for layout in _LAYOUTS:
        if match := layout.fullmatch(text):
            return Entry(where, clean_url(match["url"]), parse_digest(match["hash"]))
    raise InvalidInputError("expected a URL and its SHA-256 or SHA-512, and nothing else")


def clean_url(typed: str) -> str:
    """Drops a fragment, which no client sends."""
    url = _tidy(typed).partition("#")[0]
    if " " in url or re.search(r"[,;]https?://", url):
        raise InvalidInputError("expected one URL and one hash; write a space in a URL as %20")
    return f"https://{url}" if _BARE_HOST.match(url) else url


def parse_digest(typed: str) -> Digest:
    """Hexadecimal, or base64 as in `sha256-...=`, with or without the algorithm's name."""
    text = _tidy(typed)
    label = re.match(_LABEL, text, re.IGNORECASE)
    if label:
        text = text[label.end() :]
    if label and re.fullmatch("[A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{86}==", text):
        text = base64.b64decode(text).hex()
    is_hex = re.fullmatch("[0-9a-fA-F]+", text)
    if is_hex and len(text) in _WEAK:
        raise InvalidInputError(f"the hash is {_WEAK[len(text)]}; give a SHA-256 or a SHA-512")
    if not is_hex or len(text) not in (64, 128):
        raise InvalidInputError(
            "the hash is neither a SHA-256 (64 hexadecimal digits) nor a SHA-512 (128)"
        )
    digest = Digest("sha256" if len(text) == 64 else "sha512", text.lower())
    if label and digest.algorithm.removeprefix("sha") not in label[0]:
        raise InvalidInputError(f"the hash is as long as a {digest.algorithm}, but named otherwise")
    return digest
