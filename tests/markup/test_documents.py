import contextlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock
from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.markup import pool
from forge.markup.documents import Base
from forge.markup.encodings import Text
from forge.markup.files import draft_document, show_code
from forge.markup.highlight import highlight_file
from forge.markup.plain import escape
from tests.support.tools import wait_until

UPSTREAM = "https://h.example/o/r"
BASE = Base("/m/-/blob/main", "/m/-/raw/main", "heads", "docs/a.md", f"{UPSTREAM}/blob/")


@pytest.fixture(scope="module")
def sandboxes():
    with contextlib.closing(pool.Sandboxes()) as sandboxes:
        yield sandboxes


def render(sandboxes, name, text):
    """As if the site held every image that the document names by a relative path."""
    draft = draft_document(sandboxes, Text(text, ""), BASE._replace(path=f"docs/{name}"))
    images = {url: url.partition("#")[0] for url in draft.images if url.startswith("/")}
    [html] = sandboxes.run("finish", [draft.html], {"image_title": "image", "images": images})
    return BeautifulSoup(html, "html.parser")


def test_githubs_extensions_to_markdown(sandboxes):
    page = render(
        sandboxes,
        "a.md",
        "## Two Words\n\n|a|\n|-:|\n|1|\n\n- [x] done\n\n~~no~~ setup.py https://h.example/x\n\n"
        "```python\nimport os\n```\n",
    )
    assert page.h2["id"] == "two-words"
    assert page.td["align"] == "right"
    assert {"checked", "disabled"} <= set(page.input.attrs)
    assert [link["href"] for link in page.select("a")] == ["https://h.example/x"]
    assert page.select_one("pre .k").text == "import"


def test_nothing_active_or_foreign_survives(sandboxes):
    page = render(
        sandboxes,
        "a.md",
        '<script>x()</script><iframe src="/"></iframe><form><button>b</button></form>'
        '<svg onload="x()"></svg><style>*{}</style><input type="password">'
        '<p style="top:0" class="notice k" onclick="x()" data-copy="x">p</p>'
        '<a href=" JavaScript:x()">a</a><a href="data:text/html,x">b</a>'
        '<img src="https://h.example/i.png"><img src="//h.example/i" srcset="//h.example/j">\n',
    )
    assert {tag.name for tag in page.find_all()} == {"p", "a", "input"}
    assert page.select_one("p[class]").attrs == {"class": ["k"]}
    assert page.input["type"] == "checkbox"
    assert page.select("[href]:not(.picture), [src], [srcset]") == []


@pytest.mark.parametrize(
    ("written", "link"),
    [
        ("b c.md", "/m/-/blob/main/docs/b%20c.md?ref_type=heads"),
        ("./a%23b.md?plain=1#x", "/m/-/blob/main/docs/a%23b.md?plain=1&ref_type=heads#x"),
        ("?plain=1#L3", "/m/-/blob/main/docs/a.md?plain=1&ref_type=heads#L3"),
        ("b.md#user-content-x", "/m/-/blob/main/docs/b.md?ref_type=heads#x"),
        ("i.png?raw=true", "/m/-/raw/main/docs/i.png?ref_type=heads"),
        ("..", "/m/-/blob/main?ref_type=heads"),
        ("/LICENSE", "/m/-/blob/main/LICENSE?ref_type=heads"),
        ("../../../releases?page=2#x", f"{UPSTREAM}/releases?page=2#x"),
        ("/../../issues", f"{UPSTREAM}/issues"),
        ("../../dev/x", f"{UPSTREAM}/blob/dev/x"),
        ("../../../../../../../-/sign-in", "https://h.example/-/sign-in"),
        ("\\\\h.example", "/m/-/blob/main/docs/%5C%5Ch.example?ref_type=heads"),
        ("#top", "#top"),
    ],
)
def test_a_relative_link_means_what_it_does_on_github(sandboxes, written, link):
    assert render(sandboxes, "a.md", f'<a href="{written}">x</a>').a["href"] == link


@pytest.mark.parametrize(
    ("heading", "fragment"),
    [
        ("## Two Words", "user-content-two-words"),
        ("## Two Words", "Two-Words"),
        ('<h2 align="center">In <b>HTML</b>, too!</h2>', "in-html-too"),
        ('<h2 id="own">Other</h2>', "other"),
        ('<h2 id="own">Other</h2>', "user-content-own"),
        ('## <a name="user-content-named"></a>Other', "named"),
        ("# Same\n\n# Same\n\n## Same", "same-2"),
        ("## :rocket: Start", "rocket-start"),
        ("## 🚀 Start", "-start"),
        ("## 🚀 Start", "start"),
        ("## `a_b()` & C++", "a_b--c"),
        ("## 安装（可选）", "安装可选"),
    ],
)
def test_a_link_finds_its_heading(sandboxes, heading, fragment):
    page = render(sandboxes, "a.md", f"[go](#{fragment})\n\n{heading}\n")
    name = unquote(page.a["href"]).removeprefix("#")
    [target] = page.select(f'[id="{name}"], [name="{name}"]')
    assert "h2" in (target.name, target.parent.name)


def test_githubs_anchors_are_there_for_links_from_outside(sandboxes):
    page = render(sandboxes, "a.rst", "In/Out\n======\n")
    assert {each["id"] for each in page.select("[id]")} == {"in-out", "inout", "user-content-inout"}


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("a.md", "[![CI](https://h.example/b.svg)](https://h.example/ci)", "CI"),
        ("a.md", "![](//h.example/b.svg)", "image"),
        ("a.md", '<img src="https://h.example/b.svg" title="Plot" width="900">', "Plot"),
        ("a.md", '<picture><source srcset="//h.example/b 2x"><img alt="Logo"></picture>', "Logo"),
        ("a.rst", "|Docs|\n\n.. |Docs| image:: https://h.example/b.svg", "Docs"),
        ("a.rst", ".. image:: https://h.example/b.svg\n   :target: https://h.example", "image"),
        ("a.rst", ".. figure:: https://h.example/b.mp4\n   :alt: Film", "Film"),
    ],
)
def test_another_hosts_image_becomes_a_label(sandboxes, name, text, shown):
    page = render(sandboxes, name, text)
    assert [each.text for each in page.select(".picture")] == [shown]
    assert not page.select("img, source, video, a a")


def test_restructured_text_keeps_sizes_and_harmless_html(sandboxes):
    page = render(
        sandboxes,
        "a.rst",
        ".. image:: a.png\n   :width: 200px\n\n.. image:: b.png\n   :width: 50%\n\n"
        '.. raw:: html\n\n   <img src="c.png" width="9" onerror="x()"><script>x()</script>\n',
    )
    assert [image["width"] for image in page.select("img")] == ["200", "50%", "9"]
    assert not page.select("script, [onerror], [style]")


def test_an_image_may_be_for_one_colour_scheme(sandboxes):
    page = render(
        sandboxes,
        "a.md",
        "![](d.png#gh-dark-mode-only) ![L](https://h.example/l.png#gh-light-mode-only)\n"
        "[x](https://h.example/#gh-dark-mode-only)\n\n"
        '<picture><source media="(prefers-color-scheme: dark)" srcset="d.png 1x, e.png 2x">'
        '<img src="l.png"></picture>',
    )
    assert [each.name for each in page.select(".on-dark")] == ["img", "a"]
    assert page.select_one(".picture.on-light").text == "L"
    assert page.source.attrs == {
        "media": "(prefers-color-scheme: dark)",
        "srcset": "/m/-/raw/main/docs/d.png?ref_type=heads",
    }


@pytest.mark.parametrize(("name", "code"), [("a.md", "`:tada:`"), ("a.rst", "``:tada:``")])
def test_emoji_are_shown_except_in_code(sandboxes, name, code):
    page = render(sandboxes, name, f"Go :rocket: :warning: :no_such: 1:100:1 {code}")
    assert page.p.text == "Go 🚀 ⚠️ :no_such: 1:100:1 :tada:"


def test_restructured_text_reads_no_file(sandboxes, tmp_path):
    for name in ("secret.txt", "secret.svg"):
        (tmp_path / name).write_text(
            '<svg xmlns="http://www.w3.org/2000/svg"><text>CONTENT</text></svg>'
        )
    page = render(
        sandboxes,
        "a.rst",
        f"Top\n===\n\n.. include:: {tmp_path}/secret.txt\n\n"
        f".. raw:: html\n   :file: {tmp_path}/secret.txt\n\n"
        f".. csv-table::\n   :file: {tmp_path}/secret.txt\n\n"
        f".. image:: file://{tmp_path}/secret.svg\n   :loading: embed\n\n"
        ".. toctree::\n\n   intro\n\nSee :func:`f`.\n\n"
        ".. code-block:: python\n\n   def f(): pass\n",
    )
    assert "CONTENT" not in str(page)
    assert page.h1.text == "Top"
    assert "intro" in page.text
    assert "See :func:`f`." in page.text
    assert page.select_one("pre .k").text == "def"
    assert render(sandboxes, "a.rst", "``x``").select_one(".literal").text == "x"


@settings(max_examples=150)
@given(
    st.sampled_from(
        ["a.py", "a.c", "a.sh", "a.html", "a.md", "a.yaml", "a.robot", "Makefile", "a"]
    ),
    st.text("ab \t\n\r\"'<>&#/*\\{}$`\ufeff\u2028", max_size=40),
)
def test_highlighting_changes_no_character_and_no_line(name, text):
    def plain(lines):
        return [BeautifulSoup(f"<pre>.{line}</pre>", "html.parser").text for line in lines]

    assert plain(highlight_file(name, text)) == plain(escape(text).split("\n"))


def test_a_runaway_job_is_killed_while_others_go_on(sandboxes, monkeypatch):
    monkeypatch.setattr(pool, "SECONDS", 3)
    with ThreadPoolExecutor(1) as thread:
        runaway = thread.submit(sandboxes.run, "matching", "(a+)+$", ["a" * 60 + "b"])
        wait_until(runaway.running)
        assert show_code(sandboxes, "a.py", Text("pass", "")).lines == [
            '<span class="k">pass</span>'
        ]
        assert runaway.result() is None
    assert sandboxes.run("matching", "b", ["a", "b"]) == ["b"]


def test_a_slow_job_keeps_its_result_and_one_without_a_place_is_not_remembered(monkeypatch):
    monkeypatch.setattr(pool, "QUICK_SECONDS", 0.01)
    monkeypatch.setattr(pool, "SECONDS", 60)
    monkeypatch.setattr(pool, "MOST_SLOW_WAITING", 0)
    note_slow_job = mock.Mock(side_effect=contextlib.nullcontext)
    job = ("matching", "(a+)+$", ["a" * 21 + "b", "a"])
    with contextlib.closing(pool.Sandboxes(pool.Size(1, 0), around_slow=note_slow_job)) as full:
        assert full.run(*job) is full.run(*job) is None
        assert full.run("matching", "b", ["a", "b"]) == ["b"]
    assert note_slow_job.call_count == 2
    with contextlib.closing(pool.Sandboxes(pool.Size(1, 1), around_slow=note_slow_job)) as free:
        assert free.run(*job) == free.run(*job) == ["a"]
    assert note_slow_job.call_count == 3


def test_an_answer_too_large_to_remember_leaves_the_others_remembered(monkeypatch):
    monkeypatch.setattr(pool, "_MEMORY_BYTES", 1000)
    note_job = mock.Mock(side_effect=contextlib.nullcontext)
    with contextlib.closing(pool.Sandboxes(around_any=note_job)) as sandboxes:
        for names in (["b"], ["b" * 2000], ["b"]):
            assert sandboxes.run("matching", "b", names) == names
    assert note_job.call_count == 2


def test_a_runaway_document_costs_its_time_once_under_any_name(monkeypatch):
    monkeypatch.setattr(pool, "QUICK_SECONDS", 0.01)
    monkeypatch.setattr(pool, "SECONDS", 1)
    around_slow = mock.Mock(side_effect=contextlib.nullcontext)
    text = Text(("*a " * 1000 + "\n") * 100, "")
    with contextlib.closing(pool.Sandboxes(around_slow=around_slow)) as sandboxes:
        for ref in ("main", "main~0", "v1"):
            assert draft_document(sandboxes, text, BASE._replace(pages=ref, path="a.rst")) is None
    assert around_slow.call_count == 1
