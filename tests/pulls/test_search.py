"""The search of pull requests, against a loop that applies each filter."""

import random
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forge.base.text import fold
from forge.config.settings import Settings
from forge.db import mirrors
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.db.pulls.filters import Has, Numbered, Within, Words
from forge.records.addresses import split_address
from forge.records.conversations import Conversation, Snapshot
from forge.records.mirrors import MirrorOptions
from forge.records.pulls import MAX_NUMBER, Details, Label, State, User
from forge.store.folder import open_store

WORDS = ["Fix", "prefix", "a", "Straße", "修复文档", "文档", "100%", "a.c", "abc", "[x]", "\\"]
WORDS += ["a_c", "a/c", "a%c"]  # LIKE's wildcards, and the character that escapes them
PEOPLE, LABELS = ["one", "One-Two", "two", "rare"], ["bug", "Bug fix", "文档", "rare"]
STATES = [State.OPEN, State.MERGED, State.CLOSED]


def generate(rng, number):
    rare = f"{rng.choice(WORDS)}{rng.randrange(300)}"
    state = rng.choice(STATES)
    return Details(
        number,
        title=" ".join([*rng.sample(WORDS, 3), rare]),
        state=state,
        is_draft=rng.random() < 0.2,
        ended_at=None if state is State.OPEN else rng.randrange(100),
        milestone=rng.choice(["", "1.0", "Next"]),
        assignees=tuple(map(User, rng.sample(PEOPLE, rng.randrange(3)))),
        author=User(*rng.choices(PEOPLE, [90, 90, 90, 1])),
        created_at=rng.randrange(100),
        updated_at=rng.randrange(100),
        source_branch=f"topic{rng.randrange(3)}",
        target_branch=rng.choice(["main", "Main"]),
        labels=tuple(map(Label, sorted({*rng.choices(LABELS, [90, 90, 90, 1], k=2)}))),
    )


@pytest.fixture(scope="module")
def stored(module_forge):
    """A thousand pull requests, of which some were changed or withdrawn after their listing."""
    rng = random.Random(1)
    every = {n: generate(rng, n) for n in (*range(1000, 2060), MAX_NUMBER)}
    with open_store(Settings(module_forge.data, module_forge.database_url)) as store:
        with store.db.writing() as connection:
            other, mirror = (
                mirrors.create(connection, n, MirrorOptions(split_address(n)), 0) for n in "ab"
            )
            pull_imports.store_listed(connection, other.id, [generate(rng, 1001)])
            pull_imports.store_listed(connection, mirror.id, every.values())
            changes = [{"title": "Retitled"}, {"updated_at": 99}, {"state": State.OPEN}]
            changes += [{"labels": (Label("rare"),)}, {"labels": ()}, {"assignees": ()}]
            for number, change in enumerate(changes * 10, start=1500):
                every[number] = replace(every[number], **change)
                read = Snapshot(every[number], Conversation(), "")
                pull_imports.store_read(connection, mirror.id, read, None, 0)
            pull_imports.withdraw(connection, mirror.id, every.pop(1002).number, None)
            pull_states.recount(connection, mirror.id)
        yield store, mirror.id, every.values  # a function, so that no failure prints them all


def values_of(pull, field):
    return {
        "author": [pull.author.login],
        "label": [label.name for label in pull.labels],
        "assignee": [user.login for user in pull.assignees],
        "milestone": [pull.milestone] if pull.milestone else [],
        "draft": ["yes"] if pull.is_draft else [],
    }[field]


def is_match(pull, filter_):
    match filter_:
        case Words(phrases):
            title = fold(f"#{pull.number} {pull.title}")
            return all(" ".join(fold(phrase).split()) in title for phrase in phrases)
        case Numbered(numbers):
            return pull.number in numbers
        case Within(quantity, least, most):
            merged_at = pull.ended_at if pull.state is State.MERGED else None
            at = merged_at if quantity == "merged_at" else getattr(pull, quantity)
            return at is not None and (least or 0) <= at <= (100 if most is None else most)
        case Has("source" | "target" as end, names):
            return getattr(pull, f"{end}_branch") in names
        case Has("source prefix", starts):
            return pull.source_branch.startswith(starts)
        case Has(field, values):
            own = {*map(fold, values_of(pull, field))}
            return bool(own & {*map(fold, values)} if values else own)


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=2).map(tuple)


def has(field, *values):
    return some(*values).map(lambda chosen: Has(field, chosen))


limits = st.none() | st.integers(0, 99)
times = st.sampled_from(["created_at", "updated_at", "ended_at", "merged_at"])
plain_filters = st.one_of(
    some(*WORDS, "SS", "c1", "#15", "1", "retitled", "\x04", "abc fix", "999999999", "|").map(
        Words
    ),
    has("label", *LABELS, "BUG", "fix", "one"),
    has("author", *PEOPLE, "ONE", "on", "bug"),
    has("assignee", *PEOPLE, "ONE", "Next"),
    has("milestone", "1.0", "next", "one"),
    has("source", "topic1", "topic"),
    has("source prefix", "topic1", "topic", "opic", "topic12"),
    has("target", "main", "Main", "mai"),
    st.sampled_from(["label", "assignee", "milestone", "draft"]).map(Has),
    some(1, 1002, 1023, 1024, MAX_NUMBER).map(Numbered),
    st.builds(Within, times, limits, limits, st.just(False)),
)
filters = st.builds(lambda f, no: f._replace(is_negated=no), plain_filters, st.booleans())


@settings(max_examples=200)
@given(
    st.lists(filters, max_size=3),
    st.sets(st.sampled_from(STATES), min_size=1),
    st.tuples(st.sampled_from(["number", "updated_at", "ended_at"]), st.booleans()),
    st.integers(1, 12),
)
@example([Has("label", ("bug",))], {*STATES}, ("updated_at", True), 1)
@example([Has("label", ("bug",))], {*STATES}, ("ended_at", True), 1)
@example([Has("label", ("bug", "文档"))], {*STATES}, ("number", True), 1)
@example([Words(("a_c", "a%c"))], {*STATES}, ("number", True), 1)
@example([Words(("a/c", "\\"))], {*STATES}, ("number", True), 1)
@example([Words((" ",))], {*STATES}, ("number", True), 1)
@example([Has("label", ("x" * 60_000,))], {*STATES}, ("number", True), 1)
def test_counts_and_pages_are_those_of_a_plain_filter(stored, query, states, order, at):
    store, mirror_id, every = stored
    with store.db.reading() as connection:
        known = pulls.state_of(connection, mirror_id)
        found = pulls.matching(connection, mirror_id, query, order[0], known)
        page = pulls.page(connection, found, states, descending=order[1], number=at, size=100)
    matches = [pull for pull in every() if all(is_match(pull, f) != f.is_negated for f in query)]
    counts = {state: sum(pull.state is state for pull in matches) for state in STATES}
    assert found.counts == {state: count for state, count in counts.items() if count}
    matches.sort(key=lambda pull: (getattr(pull, order[0]) or 0, pull.number), reverse=order[1])
    numbers = [pull.number for pull in matches if pull.state in states]
    assert [pull.number for pull in page.items] == numbers[(page.number - 1) * 100 :][:100]
