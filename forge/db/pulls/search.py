"""Filters pull requests, through a packed copy of what can be searched for.

SQL takes several times a page's budget to pass over 100,000 rows. Here about a thousand pull
requests make one row, a block, and any set of them is a mask: an integer with a bit for each.
Whatever writes a pull request's row calls `repack` in the same transaction.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from forge.base.text import fold, to_bytes
from forge.db.pulls.tables import pull_blocks, pull_labels, pulls
from forge.records.pulls import MAX_NUMBER, State

BLOCK_SIZE = 1024

_MASK_BYTES = BLOCK_SIZE // 8
_COMMON = 8  # a word or facet of this many pull requests in a block is stored once, with a mask
_NUMBER_BITS = MAX_NUMBER.bit_length()
_LATEST = 2 ** (63 - _NUMBER_BITS) - 1
_STATES = (State.OPEN, State.MERGED, State.CLOSED, State.UNKNOWN)  # their masks come first
_PACKED = ("state", "created_at", "updated_at", "search_text", "search_author", "target_branch")
_BITS = bytes.maketrans(b"01", b"\0\1")

# An entry is some words and a code. A code is a place in the block or, from BLOCK_SIZE on, one of
# the block's masks. UTF-8 has neither of the marks, so no search can run across one.
_ENTRY = b"%s\xff%s\xfe"
_REST_OF_ENTRY = rb"[^\xfe\xff]*+\xff(..)\xfe"

Period = tuple[int | None, int | None]
_Block = Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class PullQuery:
    words: tuple[str, ...] = ()  # in the title, or the number
    labels: tuple[str, ...] = ()
    author: str = ""
    source_branch: str = ""
    target_branch: str = ""
    created: Period = (None, None)
    updated: Period = (None, None)
    numbers: tuple[int, ...] = ()


class Matches(NamedTuple):
    """Those of one block."""

    masks: dict[State, int]
    sort_keys: Sequence[int]  # for the whole block: the time of update, then the number

    @property
    def block(self) -> int:
        return number_in(self.sort_keys[0]) // BLOCK_SIZE

    def mask_of(self, states: Iterable[State]) -> int:
        return sum(self.masks[state] for state in states)

    def keys_of(self, states: Iterable[State]) -> Iterator[int]:
        chosen = f"{self.mask_of(states):b}".encode().translate(_BITS)[::-1]
        return compress(self.sort_keys, chosen)


def sort_key(updated_at: int, number: int) -> int:
    return max(0, min(updated_at, _LATEST)) << _NUMBER_BITS | number


def number_in(key: int) -> int:
    return key & ((1 << _NUMBER_BITS) - 1)


def _mask(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)


def _facet(kind: str, value: str) -> bytes:
    return to_bytes("\n{}{}\t".format(kind, value.replace("\n", " ").replace("\t", " ")))


def repack(connection: Connection, mirror_id: int, numbers: Iterable[int]) -> None:
    for block in {number // BLOCK_SIZE for number in numbers}:
        this = pull_blocks.c.mirror_id == mirror_id, pull_blocks.c.block == block
        connection.execute(delete(pull_blocks).where(*this))
        rows, labels = (
            connection.execute(
                select(*table.c["number", *columns])
                .where(table.c.mirror_id == mirror_id)
                .where(table.c.number.between(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE - 1))
                .order_by(table.c.number)
            ).all()
            for table, columns in ((pulls, _PACKED), (pull_labels, ("key",)))
        )
        if rows:
            packed = {"mirror_id": mirror_id, "block": block, **_pack(rows, labels)}
            connection.execute(insert(pull_blocks), packed)


def packed_values(connection: Connection, mirror_id: int, number: int) -> object:
    """To compare before and after a write, since packing a block costs far more than that."""
    this = pulls.c.mirror_id == mirror_id, pulls.c.number == number
    return connection.execute(select(*pulls.c["labels", *_PACKED]).where(*this)).first()


def _pack(rows: Sequence[Sequence[Any]], labels: Sequence[Sequence[Any]]) -> dict[str, bytes]:
    numbers, states, created, updated, texts, authors, targets = zip(*rows, strict=True)
    place_of = {number: place for place, number in enumerate(numbers)}
    masks = [_mask(n for n, each in enumerate(states) if each == state) for state in _STATES]
    facets = b"".join(
        _facet(kind, value) + array("H", codes).tobytes().hex().encode()
        for kind, pairs in (
            ("a", enumerate(authors)),
            ("t", enumerate(targets)),
            ("l", ((place_of[number], key) for number, key in labels)),
        )
        for value, codes in _coded(pairs, masks).items()
    )
    words = ((n, word) for n, text in enumerate(texts) for word in set(text.split()))
    words_by_code = defaultdict(list)
    for word, codes in _coded(words, masks).items():
        for code in codes:
            words_by_code[code].append(word)
    return {
        "sort_keys": array("q", map(sort_key, updated, numbers)).tobytes(),
        "masks": b"".join(mask.to_bytes(_MASK_BYTES) for mask in masks),
        "created": array("q", created).tobytes(),
        "facets": facets + b"\n",
        "words": b"".join(
            _ENTRY % (" ".join(text).encode(), array("H", [code]).tobytes())
            for code, text in words_by_code.items()
        ),
    }


def _coded(pairs: Iterable[tuple[int, str | None]], masks: list[int]) -> dict[str, list[int]]:
    """The codes of each term that stands at some places. Adds a mask for each common term."""
    codes = defaultdict(list)
    for place, term in pairs:
        if term:
            codes[term].append(place)
    for places in codes.values():
        if len(places) >= _COMMON and BLOCK_SIZE + len(masks) < 0xFE00:  # a code ends in no mark
            masks.append(_mask(places))
            places[:] = [BLOCK_SIZE + len(masks) - 1]
    return codes


def search(connection: Connection, mirror_id: int, query: PullQuery) -> list[Matches]:
    """In the order of their numbers."""
    facets = [_facet("a", fold(query.author))] if query.author else []
    facets += [_facet("l", fold(label)) for label in query.labels]
    facets += [_facet("t", query.target_branch)] if query.target_branch else []
    words = {word.encode() for word in fold(" ".join(query.words)).split()}
    patterns = {word: re.compile(re.escape(word) + _REST_OF_ENTRY, re.DOTALL) for word in words}
    numbers = _named_numbers(connection, mirror_id, query)

    needed = {"created": query.created != (None, None), "facets": facets, "words": words}
    columns = pull_blocks.c["sort_keys", "masks", *filter(needed.get, needed)]
    blocks = select(*columns).where(pull_blocks.c.mirror_id == mirror_id)
    found = []
    if numbers is not None:
        # Written into the SQL, as SQLite before 3.32 takes at most 999 parameters.
        wanted = [n // BLOCK_SIZE for n in numbers]
        blocks = blocks.where(pull_blocks.c.block.in_(bindparam("b", wanted, literal_execute=True)))
    for block in connection.execute(blocks.order_by(pull_blocks.c.block)):
        keys = memoryview(block.sort_keys).cast("q")
        mask = _in_periods(block, query)
        for facet in facets:
            mask &= mask and _with_facet(block, facet)
        for word, pattern in patterns.items():
            mask &= mask and _with_word(block, word, pattern)
        if mask and numbers is not None:
            mask &= _mask(n for n, key in enumerate(keys) if number_in(key) in numbers)
        if mask:
            masks = {state: mask & _stored(block, n) for n, state in enumerate(_STATES)}
            found.append(Matches(masks, keys))
    return found


def _named_numbers(connection: Connection, mirror_id: int, query: PullQuery) -> set[int] | None:
    if not query.source_branch:
        return set(query.numbers) or None
    named = pulls.c.mirror_id == mirror_id, pulls.c.source_branch == query.source_branch
    numbers = set(connection.scalars(select(pulls.c.number).where(*named)))
    return numbers.intersection(query.numbers or numbers)


def _stored(block: _Block, index: int) -> int:
    return int.from_bytes(block.masks[index * _MASK_BYTES : (index + 1) * _MASK_BYTES])


def _decoded(block: _Block, codes: bytes) -> int:
    mask = 0
    for code in array("H", codes):
        mask |= 1 << code if code < BLOCK_SIZE else _stored(block, code - BLOCK_SIZE)
    return mask


def _with_facet(block: _Block, facet: bytes) -> int:
    facets: bytes = block.facets
    if (start := facets.find(facet)) < 0:
        return 0
    codes = facets[start + len(facet) : facets.index(b"\n", start + 1)]
    return _decoded(block, bytes.fromhex(codes.decode()))


def _with_word(block: _Block, word: bytes, pattern: re.Pattern[bytes]) -> int:
    words: bytes = block.words
    if (first := words.find(word)) < 0:  # quicker than the pattern
        return 0
    return _decoded(block, b"".join(pattern.findall(words, first)))


def _in_periods(block: _Block, query: PullQuery) -> int:
    mask = -1  # every bit
    for column, shift, (after, before) in (
        ("created", 0, query.created),
        ("sort_keys", _NUMBER_BITS, query.updated),
    ):
        if after is not None or before is not None:
            times = enumerate(memoryview(getattr(block, column)).cast("q"))
            low, high = -(2**63) if after is None else after, 2**63 if before is None else before
            mask &= _mask(place for place, at in times if low <= at >> shift <= high)
    return mask
