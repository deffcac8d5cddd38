"""The filters that a search of pull requests is made of, and the SQL condition of each."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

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


def condition_of(filter_: Filter, mirror_id: int) -> Condition:
    """The table to read, and which of its rows match. Negation is left to the caller."""
    match filter_:
        case Words(phrases):
            return pulls, and_(*(_has_phrase(each, mirror_id) for each in map(fold, phrases)))
        case Numbered(numbers):
            # Written into the SQL, since SQLite before 3.32 takes at most 999 parameters.
            listed = bindparam("numbers", numbers, Integer, literal_execute=True)
            return pulls, ANY_STATE & pulls.c.number.in_(listed)
        case Within(quantity, least, most):
            is_merge = quantity == "merged_at"
            column = pulls.c.ended_at if is_merge else pulls.c[quantity]
            bounds = -(2**63) if least is None else least, 2**63 - 1 if most is None else most
            states = pulls.c.state == State.MERGED if is_merge else ANY_STATE
            return pulls, states & column.between(*bounds)
        case Has("label", (label,)):
            return pull_labels, pull_labels.c.key == fold(label)
        case Has("label", labels) if labels:  # through `pulls`, or one with two would count twice
            labelled = select(pull_labels.c.number).filter_by(mirror_id=mirror_id)
            labelled = labelled.where(pull_labels.c.key.in_([*map(fold, labels)]))
            return pulls, ANY_STATE & pulls.c.number.in_(labelled)
        case Has(field, values):
            return pulls, _has(field, values, mirror_id)


def _has(field: Field, values: tuple[str, ...], mirror_id: int) -> ColumnElement[bool]:
    if field in get_args(Fact):
        chosen = [pull_facts.c.value.in_([*map(stored_form, values)])] if values else []
        return _has_fact(mirror_id, field, chosen)
    if field == "source prefix":
        branch = pulls.c.source_branch
        return or_(*(branch.between(each, each + _AFTER_EVERY_NAME) for each in values))
    if field == "author":
        return pulls.c.search_author.in_([*map(fold, values)])
    if field in ("source", "target"):
        return pulls.c[f"{field}_branch"].in_(values)
    return pulls.c.is_draft if field == "draft" else pulls.c.labels != "[]"


def _has_fact(
    mirror_id: int, kind: str, conditions: Iterable[ColumnElement[bool]]
) -> ColumnElement[bool]:
    facts = select(pull_facts.c.number).filter_by(mirror_id=mirror_id, kind=kind)
    return ANY_STATE & pulls.c.number.in_(facts.where(*conditions))


def _has_phrase(phrase: str, mirror_id: int) -> ColumnElement[bool]:
    text, words = pulls.c.search_text, phrase.split()
    if _COMMIT_ID.fullmatch(phrase):
        return or_(
            text.contains(phrase),
            pulls.c.head_id.startswith(phrase),
            pulls.c.landed_by.startswith(phrase),
            _has_fact(mirror_id, "commit", [pull_facts.c.value.startswith(phrase)]),
        )
    if len(words) < 2:
        return text.contains("".join(words), autoescape=True)
    # Pages show a title without its backticks, so a phrase that was copied from one has none.
    shown = func.replace(text, "`", "")
    return shown.contains(" ".join(words).replace("`", ""), autoescape=True)
