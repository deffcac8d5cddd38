import contextlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.markup import pool
from forge.markup.encodings import Text
from forge.markup.files import show_code, show_document
from forge.markup.highlight import highlight_file
from forge.markup.plain import escape
from tests.support.tools import wait_until

BASE = ("/m/-/blob/main", "/m/-/raw/main", "?ref_type=heads", "docs")


@pytest.fixture(scope="module")
def sandboxes():
    with contextlib.closing(pool.Sandboxes()) as sandboxes:
        yield sandboxes


def render(sandboxes, name, text):
    return BeautifulSoup(show_document(sandboxes, name, Text(text, ""), BASE), "html.parser")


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
    assert {tag.name for tag in page.find_all()} == {"p", "a", "input", "img"}
    assert page.select_one("p[class]").attrs == {"class": ["k"]}
    assert page.input["type"] == "checkbox"
    assert page.select("[href], [src], [srcset]") == []


@pytest.mark.parametrize(
    ("written", "link"),
    [
        ("b c.md", "/m/-/blob/main/docs/b%20c.md?ref_type=heads"),
        ("./a%23b.md?plain=1#x", "/m/-/blob/main/docs/a%23b.md?ref_type=heads#x"),
        ("/LICENSE", "/m/-/blob/main/LICENSE?ref_type=heads"),
        ("../../../../-/sign-in", "/m/-/blob/main/-/sign-in?ref_type=heads"),
        ("\\\\h.example", "/m/-/blob/main/docs/%5C%5Ch.example?ref_type=heads"),
        ("#top", "#top"),
    ],
)
def test_a_relative_link_never_leaves_its_ref(sandboxes, written, link):
    assert render(sandboxes, "a.md", f'<a href="{written}">x</a>').a["href"] == link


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


def test_a_runaway_document_costs_its_time_once_under_any_name(monkeypatch):
    monkeypatch.setattr(pool, "QUICK_SECONDS", 0.01)
    monkeypatch.setattr(pool, "SECONDS", 1)
    around_slow = mock.Mock(side_effect=contextlib.nullcontext)
    text = Text(("*a " * 1000 + "\n") * 100, "")
    with contextlib.closing(pool.Sandboxes(around_slow=around_slow)) as sandboxes:
        for ref in ("main", "main~0", "v1"):
            assert show_document(sandboxes, "a.rst", text, (ref, *BASE[1:])) is None
    assert around_slow.call_count == 1
