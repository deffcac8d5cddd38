"""Tells text from binary, and decodes text that is not UTF-8."""

import codecs
import re
from typing import NamedTuple

import charset_normalizer

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# The detector is limited to these, because it picks exotic encodings for short texts.
_LIKELY = ["gb18030", "cp932", "euc_jp", "cp949", "big5", "cp1251", "koi8_r", "cp1252"]
_SAMPLE_BYTES = 2**14


class Text(NamedTuple):
    content: str
    encoding: str  # "" for UTF-8


def is_binary(content: bytes) -> bool:
    """Looks for a NUL as git does, but takes content with a UTF-16 or UTF-32 mark for text."""
    return b"\0" in content[:8000] and not any(content.startswith(mark) for mark, _ in _MARKS)


def decode(content: bytes) -> Text:
    try:
        return Text(content.decode("utf-8-sig"), "")
    except UnicodeDecodeError:
        marked = (encoding for mark, encoding in _MARKS if content.startswith(mark))
        encoding = next(marked, None) or _guess(content)
        return Text(content.decode(encoding, "replace"), encoding)


def _guess(content: bytes) -> str:
    lines = (line for line in content.split(b"\n") if not line.isascii())
    sample = b"\n".join(lines)[:_SAMPLE_BYTES]
    as_utf8 = sample.decode("utf-8", "replace")
    damaged = as_utf8.count("\ufffd")
    if len(re.findall("[^\0-\x7f]", as_utf8)) > 5 * damaged:
        return "utf-8"  # with a few bad bytes
    if not re.search(rb"[\x80-\xff]{3}|([\x81-\x9f][@-\xfc]){2}", sample):
        return "cp1252"  # accents among ASCII letters
    whole_lines = sample.rpartition(b"\n")[0] if len(sample) == _SAMPLE_BYTES else sample
    best = charset_normalizer.from_bytes(whole_lines or sample, cp_isolation=_LIKELY).best()
    return best.encoding if best else "cp1252"
