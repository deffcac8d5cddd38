"""What each term of a search means, after GitHub's documentation of its qualifiers."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from forge.db.pulls.filters import Field, Has, Quantity, Within
from forge.records.pulls import State
from forge.web.pulls.terms import Term

_Bounds = tuple[int, int]  # the least and the most that a date or a number stands for

_STATES = {
    "open": {State.OPEN},
    "opened": {State.OPEN},
    "merged": {State.MERGED},
    "unmerged": set(State) - {State.MERGED},
    "closed": {State.CLOSED, State.MERGED},
    "unknown": {State.UNKNOWN},
    "all": set(State),
}
_PEOPLE: dict[str, Field] = {
    "author": "author",
    "assignee": "assignee",
    "commenter": "commenter",
    "reviewed-by": "reviewed-by",
    "approved-by": "approved-by",
    "merged-by": "merged-by",
    "review-requested": "review-requested",
    "user-review-requested": "review-requested",
}
_NAMES: dict[str, Field] = {
    "label": "label",
    "milestone": "milestone",
    "base": "target",
    "head": "source prefix",
    "source-branch": "source",
}
# What `no:` and `has:` can ask about.
_OPTIONAL: dict[str, Field] = {
    "label": "label",
    "milestone": "milestone",
    "assignee": "assignee",
    "review-requested": "review-requested",
    "approved-by": "approved-by",
}
_FIXED = {
    "is:draft": Has("draft"),
    "draft:true": Has("draft"),
    "draft:false": Has("draft", is_negated=True),
    "review:none": Has("reviewed-by", is_negated=True),
    "review:approved": Has("review", ("approved",)),
    "review:changes_requested": Has("review", ("changes_requested",)),
    "review:changes-requested": Has("review", ("changes_requested",)),
    "status:success": Has("status", ("passed",)),
    "status:failure": Has("status", ("failed",)),
    "status:pending": Has("status", ("running",)),
    **{f"has:{name}": Has(field) for name, field in _OPTIONAL.items()},
    **{f"{name}:*": Has(field) for name, field in _OPTIONAL.items()},
    **{f"no:{name}": Has(field, is_negated=True) for name, field in _OPTIONAL.items()},
}
_TIMES: dict[str, Quantity] = {
    "created": "created_at",
    "updated": "updated_at",
    "closed": "ended_at",
    "merged": "merged_at",
}


def changes_nothing(term: Term) -> bool:
    return str(term).lower() in ("is:pr", "type:pr", "is:pull-request", "in:title")


def states_of(term: Term) -> set[State] | None:
    """The states that the term allows, or None if it is not about states."""
    named = [_STATES.get(value.lower(), set()) for value in term.values]
    if term.key not in ("is", "state") or not all(named):
        return None
    states = set[State]().union(*named)
    return set(State) - states if term.is_negated else states


def filter_of(term: Term) -> Has | Within | None:
    """None if the qualifier, or its value, is not one that can be applied."""
    found = _without_negation(term.key, term.values)
    if found and term.is_negated:
        return found._replace(is_negated=not found.is_negated)
    return found


def _without_negation(key: str, values: tuple[str, ...]) -> Has | Within | None:
    text = ",".join(values)
    if fixed := _FIXED.get(f"{key}:{text.lower()}"):
        return fixed
    if key in _PEOPLE and all(values) and "@me" not in values:  # a visitor has no login here
        return Has(_PEOPLE[key], tuple(login for each in values for login in _logins(each)))
    # No branch has a colon in its name, and the owner in `head:OWNER:BRANCH` is not indexed.
    if key in _NAMES and all(values) and not (key == "head" and ":" in text):
        return Has(_NAMES[key], values)
    try:
        if key in _TIMES:
            return _within(_TIMES[key], text, _period)
        return _within("comment_count", text, _count) if key == "comments" else None
    except (ValueError, OverflowError):
        return None


def _logins(typed: str) -> tuple[str, ...]:
    """GitHub stores the app `x` as `x[bot]`, shows it as `x`, and searches for it as `app/x`."""
    name = typed.removeprefix("@") or typed
    bot = f"{name.removeprefix('app/')}[bot]"
    return (bot,) if name.startswith("app/") else (name, bot)


def _within(quantity: Quantity, text: str, bounds: Callable[[str], _Bounds]) -> Within:
    """Reads `X`, `>X`, `>=X`, `<X`, `<=X` and `X..Y`, where `*` is an open end."""
    value = re.sub("^[<>]=?", "", text)
    match text.removesuffix(value):
        case ">":
            return Within(quantity, bounds(value)[1] + 1, None)
        case ">=":
            return Within(quantity, bounds(value)[0], None)
        case "<":
            return Within(quantity, None, bounds(value)[0] - 1)
        case "<=":
            return Within(quantity, None, bounds(value)[1])
    first, last = text.split("..") if ".." in text else (text, text)
    least = None if first == "*" else bounds(first)[0]
    most = None if last == "*" else bounds(last)[1]
    return Within(quantity, least, most)


def _count(text: str) -> _Bounds:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(text)
    return int(text), int(text)


def _period(text: str) -> _Bounds:
    """The first and last second of a year, a month, a day or a moment. The default zone is UTC."""
    if found := re.fullmatch("([0-9]{4})(?:-([0-9]{2}))?", text):
        year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
        start = datetime(year, first, 1, tzinfo=UTC)
        end = datetime(year + last // 12, last % 12 + 1, 1, tzinfo=UTC)
    else:
        start = datetime.fromisoformat(text)
        start = start.replace(tzinfo=start.tzinfo or UTC)
        end = start + (timedelta(seconds=1) if ":" in text else timedelta(days=1))
    return int(start.timestamp()), int(end.timestamp()) - 1
