"""The same upstreams, mirrored into SQLite and into PostgreSQL, give the same answers."""

import contextlib
import itertools
import os
import random
import re
from urllib.parse import quote

import pytest

from tests.support.github_api import GitHubApi, label, user
from tests.support.repos import APRIL_2023, Repo, raw
from tests.support.site import Forge

# Random, so that PostgreSQL cannot compress them into an index entry.
LONG = "/".join(random.Random(n).randbytes(100).hex() for n in range(16))
WIDE = "".join(random.Random(0).choices([chr(code) for code in range(0x3300, 0x3358)], k=490))
NAMES = [
    *("a", "B", "b", "a-b", "a_b", "a.b", "ab", "aB", "a%b", "Z", "é", "e\u0301", "Éa", "f"),
    *("straße", "STRASSE", "İ", "分支", "😀", "\uffff", "caf\udce9", "\udcff", "v1.10", "v1.9-rc1"),
    *(f"{LONG}/{end}" for end in ("b", "A", "a")),
]
MIRRORS = ["a-b", "A_c", "a.b", "ab", "B", "é", "Z/z", "镜像"]
SEARCHES = ["", "a", "B", "^a", "b$", "a*b", "a_b", "%", "\\", "ss", "É", "分", "\0", "\udce9"]
SEARCHES += ["author:zoë", LONG[300:340], "\uffff"]
MOMENTS = (APRIL_2023, APRIL_2023 + 1, 2**31, 2**33, 2**62)


def write_refs(repo, refs):
    """Packed, since such names are too long for files."""
    lines = (raw(f"{target} {ref}\n") for ref, target in refs.items())
    (repo.path / "packed-refs").write_bytes(b"".join(lines))


@pytest.fixture(scope="module")
def servers(tmp_path_factory, postgresql):
    folder = tmp_path_factory.mktemp("engines")
    repo, small = Repo(folder / "up.git"), Repo(folder / "small.git")
    small.commit()
    authors = itertools.cycle(("Zoë", "zoe", WIDE))
    tips = [repo.commit(at=at, author=next(authors)) for at in MOMENTS]
    refs = {
        f"refs/{kind}/{name}": tips[number % len(tips)]
        for kind in ("heads", "tags")
        for number, name in enumerate(NAMES)
    }
    with contextlib.ExitStack() as stack:
        github = stack.enter_context(GitHubApi(repo))
        for number, name in enumerate(NAMES, start=1):
            pull = github.open(number, title=f"{name}\0", user=user(NAMES[number % 3]))
            pull.change(labels=[label(NAMES[number % 4]), label(WIDE)])
            if number % 3 == 0:
                pull.close()
        url = stack.enter_context(postgresql.database())
        forges = Forge(folder / "sqlite"), Forge(folder / "postgresql", url)
        write_refs(repo, refs)
        for forge in forges:
            forge.run("add", repo, *github.options)
            for name in MIRRORS:
                forge.run("add", small, "--name", name, "--description", f"{name}\0\uffff0")
        for remaining in ({}, refs) * 2:
            write_refs(repo, remaining)
            for forge in forges:
                forge.run("sync", "up", "--allow-deletions")
        for forge in forges:
            forge.sql("UPDATE mirrors SET created_at = 1, last_success_at = nullif(id % 3, 0)")
            forge.sql("UPDATE ref_changes SET at = 1")
        yield [stack.enter_context(forge.serve()) for forge in forges]


def answer_of(server, url):
    if url.startswith("/api"):
        response = server.fetch(url)
        totals = [response.headers.get(f"X-{name}") for name in ("Total", "Next-Page")]
        return response.text.replace(server.url, ""), totals
    # With patterns, since a parser would take ten times as long as the server.
    main = re.search(r"(?s)<main>(.*)</main>", server.fetch(url).text)[1]
    main = re.sub(r"(?s)<time.*?</time>", "", main)  # such as the next sync's, which has jitter
    return re.sub(r"<[^>]*>", "", main).split()


def assert_agree(servers, url):
    on_sqlite, on_postgresql = (answer_of(server, url) for server in servers)
    assert on_sqlite == on_postgresql, url[:200]
    return str(on_sqlite)


def encoded(text):
    return quote(os.fsencode(text), safe="")


BY_DATE = ["updated_desc", "updated_asc"]


def api_orders(*keys):
    return [f"{way}&order_by={key}" for key in keys for way in ("asc", "desc")]


@pytest.mark.parametrize(
    ("path", "sorts"),
    [
        ("/up/-/branches/all", ["name_asc", *BY_DATE]),
        ("/up/-/branches/deleted", ["name_asc", *BY_DATE]),
        ("/up/-/tags", ["name_asc", "version_asc", "version_desc", *BY_DATE]),
        ("/up/-/merge_requests", ["created_asc&state=all", "updated_desc&label=b", *BY_DATE]),
        ("/api/v4/projects/up/repository/branches", ["name_asc", *BY_DATE]),
        ("/api/v4/projects/up/repository/tags", api_orders("name", "updated", "version")),
        ("/api/v4/projects/up/merge_requests", api_orders("created_at", "updated_at")),
        ("/api/v4/projects", api_orders("id", "name", "updated_at")),
        ("/", ["name"]),
    ],
)
def test_lists_sort_search_and_page_alike(servers, path, sorts):
    searches = [each for each in SEARCHES if each != "\0" or not path.startswith("/api")]
    queries = [f"sort={sort}&page={page}" for sort in sorts for page in (1, 2, 10**11)]
    queries += [f"sort={sorts[-1]}&search={encoded(search)}" for search in searches]
    answers = {assert_agree(servers, f"{path}?{query}") for query in queries}
    assert len(answers) > 5


def test_names_sort_by_their_bytes(servers):
    for server in servers:
        listed = server.fetch("/api/v4/projects/up/repository/branches?per_page=100").json()
        names = [branch["name"] for branch in listed if branch["name"].isascii()]
        assert names == sorted(name for name in [*NAMES, "main"] if name.isascii())
        projects = server.fetch("/api/v4/projects?order_by=name&sort=asc").json()
        assert [each["path_with_namespace"] for each in projects][:4] == ["a-b", "a.b", "A_c", "ab"]


def test_each_name_is_found_alike(servers):
    for name, kind in itertools.product(NAMES, ("branches", "tags")):
        assert_agree(servers, f"/api/v4/projects/up/repository/{kind}/{encoded(name)}")
    assert_agree(servers, f"/up/-/tags/{encoded(NAMES[-1])}")


def test_what_cannot_exist_is_missing_on_both(servers):
    for server in servers:
        for url in (
            *(f"/up/-/history/{number}" for number in (2**31 - 1, 10**17)),
            *(f"/up/pull/{number}" for number in (2**31, 2**64)),
            *("/u%00p", "/%FF", "/api/v4/projects/u%00p", "/api/v4/projects/999999999"),
            f"/up/-/tags/{encoded(LONG)}%2Fc",
        ):
            server.fetch(url, 404)
