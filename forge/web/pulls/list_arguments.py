"""Turns the query arguments of GitLab's list of merge requests into terms of a search."""

import re
from collections.abc import Iterator

from flask import request

from forge.base.text import printable
from forge.db.search import MAX_SEARCH_CHARS
from forge.web.pulls.terms import Term

_QUALIFIERS = {
    "label": "label",
    "labels": "label",
    "label_name": "label",
    "label_names": "label",
    "author": "author",
    "author_username": "author",
    "assignee_username": "assignee",
    "assignee_usernames": "assignee",
    "reviewer_username": "review-requested",
    "approved_by_usernames": "approved-by",
    "merge_user_username": "merged-by",
    "milestone_title": "milestone",
    "source_branch": "source-branch",
    "source_branches": "source-branch",
    "target_branch": "base",
    "target_branches": "base",
}
# Each takes `None` and `Any`. A number in an `_id` is GitLab's own, and is not indexed.
_OPTIONAL = {
    "label_name": "label",
    "milestone_title": "milestone",
    "assignee_id": "assignee",
    "assignee_username": "assignee",
    "reviewer_id": "review-requested",
    "reviewer_username": "review-requested",
    "approved_by_usernames": "approved-by",
}
_TIMES = [
    f"{time}_{side}" for time in ("created", "updated", "merged") for side in ("after", "before")
]
_FILTERS = {*_QUALIFIERS, *_OPTIONAL, *_TIMES, "draft", "wip", "in"}
_SWITCHES = {
    "yes": "true",
    "true": "true",
    "1": "true",
    "no": "false",
    "false": "false",
    "0": "false",
}
_DATED_MILESTONES = ("Upcoming", "Started", "#upcoming", "#started")
_NAME = re.compile(r"(?:(not|or)\[(\w+)\]|(\w+))(?:\[\])?")
_MOST_VALUES = 20


def argument_terms() -> Iterator[tuple[str, str, Term | None]]:
    """Each filter's name, its value, and its term. That is None if the value cannot be used."""
    for full_name, given in request.args.lists():
        values = [printable(each).strip() for each in given if each.strip()]
        found = _NAME.fullmatch(full_name)
        operator, name = (found[1], found[2] or found[3]) if found else ("", "")
        if not (values and name in _FILTERS):
            continue
        if name == "labels":
            values = [part.strip() for each in values for part in each.split(",")]
        # With `or`, one term has all the values. Otherwise each value is a term of its own.
        groups = [values] if operator == "or" else [[value] for value in values]
        for group in groups:
            term = _term(name, group)
            if term and operator == "not":
                term = term._replace(is_negated=True)
            yield full_name, ",".join(group), term


def _term(name: str, values: list[str]) -> Term | None:
    value = ",".join(values)
    if len(value) > MAX_SEARCH_CHARS or len(values) > _MOST_VALUES:
        return None
    if name in _OPTIONAL and value.lower() in ("none", "any"):
        return Term("no" if value.lower() == "none" else "has", (_OPTIONAL[name],))
    if name in _QUALIFIERS and not (name == "milestone_title" and value in _DATED_MILESTONES):
        return Term(_QUALIFIERS[name], tuple(values))
    if name in ("draft", "wip"):
        return Term("draft", (_SWITCHES.get(value.lower(), value),))
    if name == "in":
        return Term("in", (value,))
    if name in _TIMES:
        time, side = name.split("_")
        # An unescaped `+` before the offset arrives as a space.
        moment = value.replace(" ", "+") if "T" in value else value
        return Term(time, ((">=" if side == "after" else "<") + moment,))
    return None
