"""The filters that a search of pull requests is made of, and the SQL condition of each."""

import re
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Table, and_, bindparam, func, or_, select

from forge.base.text import fold, from_bytes
from forge.db.pulls.facts import stored_form
from forge.db.pulls.tables import pull_facts, pull_labels, pulls
from forge.db.types import Integer
from forge.records.pulls import State

Fact = Literal[
    "assignee",
    "milestone",
    "review-requested",
    "merged-by",
    "commenter",
    "reviewed-by",
    "approved-by",
    "review",
    "status",
]
Field = Fact | Literal["author", "label", "source", "source prefix", "target", "draft"]
Quantity = Literal["created_at", "updated_at", "ended_at", "merged_at", "comment_count"]


class Words(NamedTuple):
    """Each word or phrase is part of `#NUMBER TITLE`. Negated, at least one is not."""

    phrases: tuple[str, ...]
    is_negated: bool = False


class Has(NamedTuple):
    """The field has one of these values. With no values, it has any."""

    field: Field
    values: tuple[str, ...] = ()
    is_negated: bool = False


class Within(NamedTuple):
    quantity: Quantity
    least: int | None  # None is no limit
    most: int | None
    is_negated: bool = False


class Numbered(NamedTuple):
    numbers: tuple[int, ...]
    is_negated: bool = False


Filter = Words | Has | Within | Numbered
Condition = tuple[Table, ColumnElement[bool]]

# True of every row, but without it SQLite cannot seek in an index that starts with the state.
ANY_STATE = pulls.c.state.in_(State)

_COMMIT_ID = re.compile("[0-9a-f]{7,40}")
_AFTER_EVERY_NAME = from_bytes(b"\xff")


def conditions_of(filter_: Filter, mirror_id: int) -> list[Condition]:
    """A match meets any one of these. Negation is left to the caller.

    Each value has its own condition: given several in one, SQLite passes over their index.
    """
    match filter_:
        case Words(phrases):
            return [(pulls, and_(*(_has_phrase(fold(each), mirror_id) for each in phrases)))]
        case Numbered(numbers):
            # Written into the SQL, since SQLite before 3.32 takes at most 999 parameters.
            listed = bindparam("numbers", numbers, Integer, literal_execute=True)
            return [(pulls, ANY_STATE & pulls.c.number.in_(listed))]
        case Within(quantity, least, most):
            is_merge = quantity == "merged_at"
            column = pulls.c.ended_at if is_merge else pulls.c[quantity]
            lowest = -(2**63) if least is None else least
            highest = 2**63 - 1 if most is None else most
            states = pulls.c.state == State.MERGED if is_merge else ANY_STATE
            return [(pulls, states & column.between(lowest, highest))]
        case Has("label", labels) if labels:
            return [(pull_labels, pull_labels.c.key == key) for key in set(map(fold, labels))]
        case Has("author", names):
            return [(pulls, pulls.c.search_author == name) for name in set(map(fold, names))]
        case Has("source" | "target" as end, names):
            return [(pulls, pulls.c[f"{end}_branch"] == name) for name in set(names)]
        case Has(field, values):
            return [(pulls, _has(field, values, mirror_id))]


def _has(field: Field, values: tuple[str, ...], mirror_id: int) -> ColumnElement[bool]:
    if field == "source prefix":
        branch = pulls.c.source_branch
        starts = or_(*(branch.between(each, each + _AFTER_EVERY_NAME) for each in values))
        named = select(pulls.c.number).filter_by(mirror_id=mirror_id).where(starts)
        return ANY_STATE & pulls.c.number.in_(named.correlate(None))
    if field == "draft":
        return ANY_STATE & pulls.c.is_draft
    if field == "label":
        return pulls.c.labels != "[]"
    if not values:
        return _has_fact(mirror_id, field)
    stored = [stored_form(value) for value in values]
    return _has_fact(mirror_id, field, pull_facts.c.value.in_(stored))


def _has_fact(mirror_id: int, kind: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    facts = select(pull_facts.c.number).filter_by(mirror_id=mirror_id, kind=kind)
    return ANY_STATE & pulls.c.number.in_(facts.where(*conditions))


def _has_phrase(phrase: str, mirror_id: int) -> ColumnElement[bool]:
    text, words = pulls.c.search_text, phrase.split()
    if _COMMIT_ID.fullmatch(phrase):
        return or_(
            text.contains(phrase),
            pulls.c.head_id.startswith(phrase),
            pulls.c.landed_by.startswith(phrase),
            _has_fact(mirror_id, "commit", pull_facts.c.value.startswith(phrase)),
        )
    if len(words) < 2:
        return text.contains("".join(words), autoescape=True)
    # Pages show a title without its backticks, so a phrase that was copied from one has none.
    shown = func.replace(text, "`", "")
    return shown.contains(" ".join(words).replace("`", ""), autoescape=True)
