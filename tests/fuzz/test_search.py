"""Searches, against plain loops over the same names and titles."""

import html
import random
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forge.base.text import fold
from forge.db import branches
from forge.db.branches import BranchQuery
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import states as pull_states
from forge.db.search import Search
from forge.mirror.registry import find_mirror
from forge.records.pulls import Details, Label, State, User
from tests.fuzz.strategies import examples, joined
from tests.support.repos import Repo

LETTERS = [*"aAb%_$éÉß文", "ss"]
AUTHORS = ["Ada B", "ada", "a%_b", "É\\b", "文 $"]
TERMS = joined([*LETTERS, *"^$**\\", "ａ"], 4, 1)


@pytest.fixture(scope="module")
def authors(site, tmp_path_factory):
    """Of the branches of the mirror `names`."""
    repo, rng = Repo(tmp_path_factory.mktemp("names") / "up.git"), random.Random(1)
    tips = {author: repo.commit(author=author) for author in AUTHORS}
    names = ["a$b", *("".join(rng.choices(LETTERS, k=rng.randint(1, 5))) for _ in range(300))]
    chosen = {name: rng.choice(AUTHORS) for name in names}
    repo.set_many({f"refs/heads/{name}": tips[author] for name, author in chosen.items()})
    site.run("add", repo, "--name", "names")
    return chosen | {"main": AUTHORS[-1]}


def fits(text, term):
    term = fold(term)
    pattern = term[1:] if term.startswith("^") else f"*{term}"
    return fnmatchcase(fold(text), pattern[:-1] if pattern.endswith("$") else f"{pattern}*")


def is_by(author, term):
    """Somebody's whole name finds nobody else."""
    if fold(term) in map(fold, AUTHORS):
        return fold(author) == fold(term)
    return fits(author, term)


@examples(60)
@given(st.lists(TERMS, max_size=2), st.none() | TERMS | st.sampled_from(AUTHORS), st.booleans())
@example(["a$b"], None, False)
@example(["\ufdfa" * 490], None, False)  # each unfolds into four words
def test_a_search_of_branches_finds_what_a_loop_does(store, authors, words, who, has_curly_quotes):
    by = [] if not who else [f"Author：“{who}”" if has_curly_quotes else f'author:"{who}"']
    expected = [
        name
        for name, author in sorted(authors.items())
        if all(fits(name, word) for word in words) and is_by(author, who or "")
    ]
    query = BranchQuery("name_asc", Search.parse("  ".join([*words[:1], *by, *words[1:]])))
    mirror = find_mirror(store, "names")
    with store.db.reading() as connection:
        assert branches.names(connection, mirror.id, query) == expected


WORDS = [*"ab.*%\\文ß#1", "SS", "label:x", "(a", "a b", "is:open", 'x"y']
LABELS = ["bug", "BUG fix", "文档", "a:b", 'say"', "is"]
USERS, TARGETS = ["ada", "Ada-B", "bot[bot]", "adab"], ["main", "Main", "a/é"]
STATES = [State.OPEN, State.MERGED, State.CLOSED]


@pytest.fixture(scope="module")
def listed(site, store, tmp_path_factory):
    """The pull requests of the mirror `proposals`."""
    repo, rng = Repo(tmp_path_factory.mktemp("proposals") / "up.git"), random.Random(2)
    repo.commit()
    site.run("add", repo, "--name", "proposals", "--pulls")
    every = [
        Details(
            number,
            title="".join(rng.choices(WORDS, k=rng.randint(1, 8))),
            state=rng.choice(STATES),
            author=User(rng.choice(USERS)),
            source_branch=rng.choice(TARGETS),
            target_branch=rng.choice(TARGETS),
            labels=tuple(map(Label, rng.sample(LABELS, rng.randrange(4)))),
        )
        for number in range(1, 120)
    ]
    mirror = find_mirror(store, "proposals")
    with store.db.writing() as connection:
        pull_imports.store_listed(connection, mirror.id, every)
        pull_states.recount(connection, mirror.id)
    return lambda: every  # or a failure would print them all


class PullQuery(NamedTuple):
    words: tuple = ()
    labels: tuple = ()
    author: str = ""
    source_branch: str = ""
    target_branch: str = ""


def matches(pull, query):
    return (
        all(fold(phrase) in fold(f"#{pull.number} {pull.title}") for phrase in query.words)
        and {*map(fold, query.labels)} <= {fold(label.name) for label in pull.labels}
        and fold(query.author) in ("", fold(pull.author.login))
        and query.source_branch in ("", pull.source_branch)
        and query.target_branch in ("", pull.target_branch)
    )


def queries():
    def some(values):
        return st.lists(st.sampled_from(values), max_size=2).map(tuple)

    optional = {
        "words": some(WORDS),
        "labels": some([*LABELS, "BUG", "bu"]),
        "author": st.sampled_from([*USERS, "ADA", "ad"]),
        "source_branch": st.sampled_from(TARGETS),
        "target_branch": st.sampled_from(TARGETS),
    }
    # Few filters at once, or nothing would be left to compare.
    keys = st.lists(st.sampled_from(sorted(optional)), max_size=3, unique=True)
    return keys.flatmap(lambda chosen: st.builds(PullQuery, **{k: optional[k] for k in chosen}))


@examples(30)
@given(queries(), st.sampled_from([":", "："]), st.randoms())
@example(PullQuery(words=("label:x",)), ":", random.Random(0))
@example(PullQuery(words=("a b", "1")), ":", random.Random(0))
def test_typed_terms_filter_the_list_and_survive_its_links(client, listed, query, colon, rng):
    terms = [("", word) for word in query.words] + [("Label", name) for name in query.labels]
    terms += [("author", query.author), ("head", query.source_branch)]
    terms += [("base", query.target_branch), ("is", "merged")]
    typed = [
        (key and key + colon) + (f"“{value}”" if re.search("[ :]", value) else value)
        for key, value in rng.sample(terms, len(terms))
        if value
    ]
    merged = [p.number for p in listed()[::-1] if p.state is State.MERGED and matches(p, query)]
    merged.sort(key=lambda number: str(number) not in query.words)  # the exact number is first
    search = {"q": " ".join(typed)}
    for _ in range(2):  # as typed, then as the page writes it back
        page = client.fetch("/proposals/pulls", params=search).text
        numbers = dict.fromkeys(re.findall(r'href="/proposals/-/merge_requests/(\d+)"', page))
        assert list(map(int, numbers)) == merged[:20]
        box = re.search(r'<input[^>]* name="search"[^>]* value="([^"]*)"', page)
        search = {"search": html.unescape(box[1]), "state": "merged"}
