"""Finding a file by its name, and searching the text of a ref."""

import random

import pytest

from forge.git import grep
from forge.git.process import Limits
from tests.support.effort import scaled, seed
from tests.support.repos import SUBMODULE, Repo
from tests.support.site import text_of
from tests.support.trees import commit_tree, repeating_tree

FILES = {
    "README.md": "# Title\n\nA needle in a document.\n",
    "src/inflate.c": "int a;\n/* Needle <b> & needle */\nstd::map path:x a.c\n",
    "src/infback.c": "NEEDLE\r\nabc\n",
    "src/needle.h": "nothing\n",
    "test/inflate.c.txt": "needle\n",
    "contrib/in/flat/e.c": "-e --or\n",
    "odd/new\nline?[x].txt": "odd needle\n",
    "odd/caf\udce9": "needle café\n".encode("latin-1"),
    "odd/Été.txt": "ÉTÉ (Жук) 源码\n",
    "binary.dat": b"\0needle",
    "long.js": "x" * 5000 + "pin" + "y" * 5000,
    "sub": (SUBMODULE, "2" * 40),
    "often.txt": "straw\nhay\n" * 2100,
    **{f"wide/{n:04}": f"grain\n{'seed' if n < 25 else ''}\n" for n in range(1001)},
}
TOP = "/searched/-"


@pytest.fixture(scope="module", autouse=True)
def repo(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("search") / "searched.git")
    repo.set("refs/tags/topic/x", repo.commit(files=FILES))
    repo.commit("topic/x", {"only-here": "branch text\n"})
    shared.run("add", repo)
    return repo


def find(server, typed, ref="main", **arguments):
    return server.page(f"{TOP}/find_file/{ref}", params={"search": typed, **arguments})


def search(server, typed, **arguments):
    return server.page(f"{TOP}/search", params={"search": typed, **arguments})


def files_in(page):
    return [each.text for each in page.select(".entry, .match h2")]


def test_whole_names_come_before_scattered_letters(server):
    page = find(server, "INFLATE.c")
    assert files_in(page) == ["src/inflate.c", "test/inflate.c.txt", "contrib/in/flat/e.c"]
    assert [mark.text for mark in page.select("mark")] == ["inflate.c"] * 2 + ["in", "flat", "e.c"]
    assert "int a;" in server.page(page.select_one(".entry")["href"]).text


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("infbk", ["src/infback.c"]),
        (" *.h  src ", ["src/needle.h"]),
        ("éTÉ", ["odd/Été.txt"]),
        ("?[x]", ["odd/new\nline?[x].txt"]),
        ("./src/needle.h", ["src/needle.h"]),
        ("/README.md", ["README.md"]),
        ("src/**/needle.h", ["src/needle.h"]),
        ("sub", []),
        ("^\\]", []),
    ],
)
def test_what_a_name_matches(server, typed, found):
    assert files_in(find(server, typed)) == found


def test_found_files_are_paged_and_their_limit_is_stated(server):
    page = find(server, "wide/")
    assert text_of(page.select_one(".panel h2")).startswith("1,001 files The best 1,000")
    second = server.page(page.select_one("a[rel=next]")["href"])
    assert files_in(second) == [f"wide/{n:04}" for n in range(50, 100)]


def test_lines_are_marked_and_lead_to_their_place(server):
    page = search(server, "needle")
    assert text_of(page.select_one(".summary")) == "6 lines in 6 files"
    assert [row.select("td")[1].decode_contents() for row in page.select(".match tr")] == [
        "A <mark>needle</mark> in a document.",
        "<mark>needle</mark> café",
        "odd <mark>needle</mark>",
        "<mark>NEEDLE</mark>",
        "/* <mark>Needle</mark> &lt;b&gt; &amp; <mark>needle</mark> */",
        "<mark>needle</mark>",
    ]
    for link in page.select(".match tr a"):
        address, _, anchor = link["href"].partition("#")
        assert "needle" in server.page(address).find(id=anchor).text.lower()


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("needle path:src/", ["src/infback.c", "src/inflate.c"]),
        ("path:/TEST needle", ["test/inflate.c.txt"]),
        ("needle path:./test/", ["test/inflate.c.txt"]),
        ("needle path:*.md", ["README.md"]),
        ("needle path:**/README.md", ["README.md"]),
        ("needle path:src/**/*.c NOT path:back", ["src/inflate.c"]),
        ("needle filename:inflate.c", ["src/inflate.c"]),
        ("needle path:inflate extension:.c", ["src/inflate.c"]),
        ("needle extension:md extension:c -path:back", ["README.md", "src/inflate.c"]),
        ("needle -path:odd -extension:c -extension:txt", ["README.md"]),
        ("needle path:?[x]", ["odd/new\nline?[x].txt"]),
        ("needle path:*\\*", []),
        ("std::map", ["src/inflate.c"]),
        ('"path:x"', ["src/inflate.c"]),
        ('"needle in a"', ["README.md"]),
        ("a.c", ["src/inflate.c"]),
        ("-e --or", ["contrib/in/flat/e.c"]),
        ("été (жук) 源", ["odd/Été.txt"]),
        ("été .жук", []),
    ],
)
def test_what_a_text_matches(server, typed, found):
    page = search(server, typed)
    assert files_in(page) == found
    assert len(page.select("mark")) >= len(found)
    assert not page.select(".notice")


def test_case_can_matter(server):
    page = search(server, "Needle", case=1)
    assert [mark.text for mark in page.select("mark")] == ["Needle"]
    assert page.select_one("[name=case]").has_attr("checked")


def test_what_is_not_applied_is_named(server):
    page = search(server, "language:c needle path:../x", type="issues", regex="true")
    named = [each.text for each in page.select(".unapplied code")]
    assert sorted(named) == ["language:c", "path:../x", "regex=true", "type=issues"]
    assert len(files_in(page)) == 6


def test_a_long_line_is_cut_around_its_match(server):
    [line] = search(server, "pin").select(".match td:last-child")
    assert line.text == "…" + "x" * 60 + "pin" + "y" * 237 + "…"


def test_one_file_can_be_seen_in_full(server):
    page = search(server, "straw")
    assert [link.text for link in page.select(".match tr a")] == [*map(str, range(1, 21, 2))]
    assert page.select_one(".more").text == "2,090 more lines match"
    whole = server.fetch(page.select_one("a.more")["href"]).text
    assert (whole.count("<mark>"), "100 more lines match" in whole) == (2000, True)


def test_files_are_paged_and_their_limit_is_stated(server):
    second = server.page(search(server, "seed").select_one("a[rel=next]")["href"])
    assert files_in(second) == [f"wide/{n:04}" for n in range(20, 25)]
    assert "stopped at 1,000 files" in search(server, "grain").select_one(".notice").text


def test_the_ref_is_searched_and_kept(server):
    on_branch = search(server, "branch text", ref="topic/x", ref_type="heads")
    assert files_in(on_branch) == ["only-here"]
    assert files_in(search(server, "branch text", ref="topic/x", ref_type="tags")) == []
    by_name = find(server, "only-here", "topic/x", ref_type="heads")
    assert files_in(by_name) == ["only-here"]
    other_tab = server.page(by_name.select_one(".tabs a:not([aria-current])")["href"])
    fields = {each["name"]: each["value"] for each in other_tab.select(".phrase input[value]")}
    assert fields == {"search": "only-here", "case": "1", "ref": "topic/x", "ref_type": "heads"}
    for url in ("search?search=x&ref=gone", "find_file/main/src", "search?search=x&file=../x"):
        server.fetch(f"{TOP}/{url}", 404)


def test_githubs_addresses(server):
    assert files_in(server.page("/searched/search?q=std%3A%3Amap&type=Code")) == ["src/inflate.c"]
    assert files_in(server.page("/searched/find/main?q=infbk")) == ["src/infback.c"]


def test_anything_typed_gets_a_page(server):
    chance = random.Random(seed(13))
    pieces = [*'\\[]()*?:/.-^$|"\0\n\r İßé\U0001f600', "path:", " -path:", "filename:", "..", "a "]
    for _ in range(scaled(40, 2000)):
        typed = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        for page in (find(server, typed), search(server, typed)):
            assert page.select_one(".panel, .empty"), typed


def test_a_search_that_runs_out_of_time_says_so(upstream):
    upstream.commit()
    vast = commit_tree(upstream, "vast", repeating_tree(upstream))
    counts = grep.count_lines(upstream.path, vast, grep.GrepQuery("absent"), "", Limits(0.2))
    assert counts == grep.Counts({}, is_late=True)


def test_searches_count_towards_the_rate_limit(forge, upstream):
    upstream.commit()
    forge.run("add", upstream, "--name", "up")
    with forge.serve(FORGE_RATE_LIMIT="2/1h") as server:
        urls = ["search", "search?search=1", "find_file?search=f"] * 2
        statuses = [server.get(f"/up/-/{url}").status_code for url in urls]
    assert statuses == [200, 200, 200, 200, 429, 429]
