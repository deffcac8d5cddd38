"""A folder shows, for each entry, the commit that git names for its path."""

import math
import random

import pytest

from forge.git.last_commits import ITSELF, Walk
from forge.git.repository import Repository, open_repository
from tests.support.effort import scaled, seed
from tests.support.lowered import serve_lowered
from tests.support.repos import APRIL_2023, LINK, Repo
from tests.support.site import text_of
from tests.support.trees import FILE, blob, commit_tree, tree, write_object

PATHS = ["a", "b c", "caf\udce9", "d/a", "d/b", "d/e/a", "e/a", *(f"wide/{n}" for n in range(40))]


def tangled_history(repo, chance):
    """Merges of up to three parents, changes that are undone or made twice, and dates that lie."""
    commits = [repo.commit(files=dict.fromkeys(PATHS, "0"))]
    for _ in range(40):
        recent = commits[-6:]
        parents = chance.sample(recent, min(len(recent), chance.choice([1, 1, 2, 2, 3])))
        contents = ["0", "1", (LINK, "0"), None]
        files = {path: chance.choice(contents) for path in chance.sample(PATHS[:10], 2)}
        at = APRIL_2023 + chance.randrange(1000)
        commits.append(repo.commit(files=files, parents=parents, at=at))
    return commits


def names_in(repo, commit_id, folder):
    listing = repo.output("ls-tree", "-z", "--name-only", f"{commit_id}:{folder}")
    return listing.decode(errors="surrogateescape").split("\0")[:-1]


@pytest.mark.parametrize("round_number", range(scaled(2, 40)))
def test_the_walk_agrees_with_git_with_or_without_earlier_walks(tmp_path, round_number):
    repo = Repo(tmp_path / "up.git")
    commits = tangled_history(repo, random.Random(seed(1) + round_number))
    with open_repository(repo.path) as repository:
        for folder in ("", "d", "wide"):
            earlier = {}
            for commit_id in commits[20::10]:
                if folder and folder not in names_in(repo, commit_id, ""):
                    continue
                names = names_in(repo, commit_id, folder)
                walk = Walk(repository, commit_id, folder, names)
                walk.go_on(repository, math.inf, lambda each, known=earlier: known.get(each, {}))
                earlier[commit_id] = walk.found
                assert walk.found.keys() == {*names, ITSELF}
                for name in [*names[:7], *([ITSELF] if folder else [])]:
                    path = f"{folder}/{name}".strip("/")
                    assert walk.found[name].id == repo.git("rev-list", "-1", commit_id, "--", path)


def test_a_new_commit_reads_no_further_than_a_known_one(upstream, monkeypatch):
    first = upstream.commit(files={"old": "1", "new": "1"})
    known_id = [upstream.commit(files={"new": str(n)}) for n in range(2, 8)][-1]
    tip = upstream.commit(files={"new": "last"})
    with open_repository(upstream.path) as repository:
        earlier = Walk(repository, known_id, "", ["old", "new"])
        earlier.go_on(repository, math.inf, lambda _: {})
        read, place_in_history = [], Repository.place_in_history
        monkeypatch.setattr(
            Repository,
            "place_in_history",
            lambda self, each: read.append(each) or place_in_history(self, each),
        )
        walk = Walk(repository, tip, "", ["old", "new"])
        walk.go_on(repository, math.inf, lambda each: earlier.found if each == known_id else {})
    assert (walk.found["old"].id, walk.found["new"].id) == (first, tip)
    assert read == [tip, known_id]


def rows_of(page):
    return {
        text_of(row.select_one(".entry")): last and (last.text, row.time["datetime"][:10])
        for row in page.select(".entries li")
        for last in [row.select_one(".last")]
    }


@pytest.fixture(scope="module")
def mirrored(module_forge, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("last") / "up.git")
    repo.commit(files={"old": "1", "src/a": "1", "src/b": "1"}, message="<b>Begin</b>", at=10**9)
    repo.commit(files={"src/b": "2"}, message="Mend b", at=15 * 10**8)
    repo.commit(files={"new": "1"}, message="Add new", at=16 * 10**8)
    module_forge.run("add", repo)
    return module_forge


@pytest.fixture(scope="module")
def hurried(mirrored):
    """A server whose pages have no time at all for the search."""
    with serve_lowered(mirrored, {"forge.web.last_commits.PAGE_SECONDS": 0}) as server:
        yield server


def test_a_page_comes_without_what_it_had_no_time_for_and_then_remembers_it(hurried):
    first = hurried.page("/up")
    assert rows_of(first) == {"src/": None, "new": None, "old": None}
    asked = hurried.page(first.select_one(".folder a.more")["href"])
    for page in (asked, hurried.page("/up")):
        assert rows_of(page) == {
            "src/": ("Mend b", "2017-07-14"),
            "new": ("Add new", "2020-09-13"),
            "old": ("<b>Begin</b>", "2001-09-09"),
        }
        assert not page.select(".more, .unapplied")
    commit = hurried.page(asked.select_one(".last")["href"])
    assert "Mend b" in commit.select_one(".about").text


def test_a_folder_is_headed_by_its_own_last_commit(hurried):
    page = hurried.page("/up/-/tree/main/src?last_commits=1")
    assert "Mend b" in page.select_one(".tip").text
    assert [last and last[0] for last in rows_of(page).values()] == [None, "<b>Begin</b>", "Mend b"]


def test_damage_in_the_history_does_not_take_the_folder_away(mirrored, hurried):
    repo = mirrored.repository("up")
    who = "A <a@example.org> 1 +0000"
    text = f"tree {'1' * 40}\nauthor {who}\ncommitter {who}\n\nIts tree is missing\n"
    broken = write_object(repo, "commit", text.encode())
    tip = commit_tree(repo, "odd", tree(repo, [(FILE, "f", blob(repo, "x"))]), parents=[broken])
    page = hurried.page(f"/up/-/tree/{tip}?last_commits=1")
    assert rows_of(page) == {"f": None}
    assert "could not be found" in page.select_one("p.more").text
