"""What a request asks of the list of pull requests. What cannot be applied is noted."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from flask import request

from forge.base.text import fold
from forge.db.pulls.filters import Field, Filter, Has, Within, Words
from forge.db.pulls.queries import Order
from forge.records.pulls import State
from forge.web import arguments, unapplied
from forge.web.pulls import qualifiers
from forge.web.pulls.list_arguments import argument_terms
from forge.web.pulls.terms import Term, split, with_whole_names

MOST_TERMS = 20
DEFAULT_SORT = "created_desc"

_ORDERS: dict[str, Order] = {
    "created": "number",
    "updated": "updated_at",
    "comments": "comment_count",
    "closed": "ended_at",
}
_SORT_ALIASES = {
    "created_date": "created_desc",
    "merged_at": "closed_asc",
    "closed_at": "closed_asc",
    "id_desc": "created_desc",
    "id_asc": "created_asc",
}
_TABS = {"opened": "open", "all": "all", **{state.value: state.value for state in State}}
# Arguments that the hosts' own links carry, with the values that ask nothing of this page.
_IDLE = {"scope": ["all"], "utf8": ["✓"], "first_page_size": ["20"], "per_page": ["20"]}
_NUMBER = re.compile("(?:[#!]|gh-)?([0-9]{1,9})")
# A pull request has one of each, so on GitHub two terms for one mean either value.
_SINGLE = ("author", "target", "source", "source prefix", "milestone")
_IN_GIT = ("author", "created_at", "updated_at")  # what can be searched without an API


@dataclass
class Wish:
    is_from_git: bool  # no API has described these, so they have no labels, reviews or branches
    terms: list[Term] = field(default_factory=list)  # what the search box shows
    states: set[State] = field(default_factory=lambda: set(State))  # that the search allows
    tab: str | None = None  # None if the reader has chosen none
    sort: str = DEFAULT_SORT
    first: list[int] = field(default_factory=list)  # numbers that were searched for
    _filters: list[Filter] = field(default_factory=list)
    _choices: dict[Field, tuple[str, ...]] = field(default_factory=dict)
    _phrases: list[str] = field(default_factory=list)

    @property
    def filters(self) -> list[Filter]:
        words = [Words(tuple(self._phrases))] if self._phrases else []
        choices = [Has(name, values) for name, values in self._choices.items()]
        return [*self._filters, *choices, *words]

    @property
    def order(self) -> Order:
        return _ORDERS[self.sort.partition("_")[0]]

    @property
    def has_words(self) -> bool:
        return any(not term.key for term in self.terms)

    @property
    def typed(self) -> str:
        return " ".join(map(str, self.terms))

    def chosen(self, key: str) -> set[str]:
        """The values, folded, that the search asks for with this qualifier."""
        own = (term for term in self.terms if term.key == key and not term.is_negated)
        return {fold(value) for term in own for value in term.values}

    def typed_with(self, key: str, value: str) -> str:
        """The search, narrowed to one author or to one more label."""
        new = Term(key, (value,))
        kept = [
            term
            for term in self.terms
            if term.key != key
            or term.is_negated
            or (key == "label" and _without(term, value).values)
        ]
        return " ".join(map(str, (*kept, new)))

    def typed_without(self, key: str, value: str) -> str:
        rest = (_without(term, value) if term.key == key else term for term in self.terms)
        return " ".join(str(term) for term in rest if term.values)

    def apply(self, term: Term) -> bool:
        """Narrows or sorts the list by the term. False if the term cannot be applied."""
        if not term.key:
            self._apply_phrase(term)
        elif term.key == "sort":
            return not term.is_negated and self.apply_sort(",".join(term.values))
        elif (states := qualifiers.states_of(term)) is not None:
            # Git cannot tell open from closed, so a term must allow both or neither.
            if self.is_from_git and (State.OPEN in states) != (State.CLOSED in states):
                return False
            self.states &= states
        elif found := qualifiers.filter_of(term):
            subject = found.field if isinstance(found, Has) else found.quantity
            if self.is_from_git and subject not in _IN_GIT:
                return False
            self._add(found)
        else:
            return False
        return True

    def apply_sort(self, typed: str) -> bool:
        name = re.sub("^(merged|closed)_at_", "closed_", typed.lower().replace("-", "_"))
        order, _, direction = _SORT_ALIASES.get(name, name).partition("_")
        direction = direction or "desc"
        if order not in _ORDERS or direction not in ("asc", "desc"):
            return False
        if self.is_from_git and order in ("comments", "closed"):
            return False
        self.sort = f"{order}_{direction}"
        return True

    def _apply_phrase(self, term: Term) -> None:
        phrase = fold(term.values[0])
        if number := _NUMBER.fullmatch(phrase):
            phrase = phrase if phrase.isdigit() else f"#{number[1]}"
            self.first.append(int(number[1]))
        if term.is_negated:
            self._filters.append(Words((phrase,), is_negated=True))
        else:
            self._phrases.append(phrase)

    def _add(self, new: Has | Within) -> None:
        if isinstance(new, Has) and new.field in _SINGLE and new.values and not new.is_negated:
            self._choices[new.field] = self._choices.get(new.field, ()) + new.values
        else:
            self._filters.append(new)


def _without(term: Term, value: str) -> Term:
    return term._replace(values=tuple(each for each in term.values if fold(each) != fold(value)))


def requested(*, is_from_git: bool, is_author: Callable[[str], bool]) -> Wish:
    wish = Wish(is_from_git)
    # The form sends the earlier sort along, so one that is typed in the box must come later.
    _read_sort(wish)
    typed = list(dict.fromkeys(split(arguments.search_text("search", "q"))))
    for term in with_whole_names(typed[:MOST_TERMS], is_author):
        if qualifiers.changes_nothing(term):
            continue
        is_applied = wish.apply(term)
        if not is_applied:
            unapplied.note(str(term))
        if not (is_applied and term.key == "sort"):
            wish.terms.append(term)
    for term in typed[MOST_TERMS:]:
        unapplied.note(str(term))
    _read_filter_arguments(wish)
    _read_tab(wish)
    if typed and "q" in request.args:  # without a state, GitHub's search covers them all
        wish.tab = wish.tab or "all"
    return wish


def _read_sort(wish: Wish) -> None:
    """`direction` is from GitHub's older links."""
    sort, direction = (request.args.get(name, "") for name in ("sort", "direction"))
    if sort and not wish.apply_sort(sort):
        unapplied.note(f"sort={sort}")
    if direction and not wish.apply_sort(f"{wish.sort.partition('_')[0]}_{direction}"):
        unapplied.note(f"direction={direction}")


def _read_filter_arguments(wish: Wish) -> None:
    known = ["search", "q", "sort", "direction", "state"]
    for name, value, term in argument_terms():
        known.append(name)
        if term and (term in wish.terms or qualifiers.changes_nothing(term)):
            continue
        if term and len(wish.terms) < MOST_TERMS and wish.apply(term):
            wish.terms.append(term)
        else:
            unapplied.note(f"{name}={value}")
    unapplied.accept(*known, only=_IDLE)


def _read_tab(wish: Wish) -> None:
    """A search for one state becomes that state's tab. One for several stays in the box."""
    if typed := request.args.get("state"):
        wish.tab = _TABS.get(typed.lower())
        if wish.tab is None or (wish.is_from_git and wish.tab in ("open", "closed")):
            wish.tab = None
            unapplied.note(f"state={typed}")
    if len(wish.states) == 1:
        wish.tab, wish.states = next(iter(wish.states)).value, set(State)
        wish.terms = [term for term in wish.terms if qualifiers.states_of(term) is None]
    elif wish.tab not in ("all", None, *wish.states):
        wish.tab = "all"
