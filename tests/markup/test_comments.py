import contextlib

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.markup import pool
from forge.markup.addresses import find_references, find_urls
from forge.markup.comments import draft_comments
from forge.markup.drafts import ID_PREFIX
from forge.markup.enrich import finish

HOST = "https://h.example"
PULL, COMMIT = "/m/-/merge_requests/12", "/m/-/commit/abc1234f"
SETTING = {
    "base_url": f"{HOST}/o/r/pull/1",
    "is_github": True,
    "suggestion_title": "Suggested change",
}
FINISH = {
    "links": {f"{HOST}/o/r/pull/12": (PULL, "#12")},
    "references": {
        "#12": (PULL, "#12"),
        "abc1234": (COMMIT, "abc1234"),
        "@dev": (f"{HOST}/dev", "@dev"),
    },
    "image_title": "image",
    "id_prefix": ID_PREFIX,
}
GITLAB = {"is_github": False, "base_url": f"{HOST}/o/r/-/merge_requests/1"}


def render(text, lines=(), first=0, last=0, **setting):
    [draft] = draft_comments(SETTING | setting, [[text, list(lines), first, last]])
    [html] = finish([draft.html], FINISH)
    return BeautifulSoup(html, "html.parser")


def texts(page, selector):
    return [each.text.strip() for each in page.select(selector)]


def links(page):
    return [(link.text, link.get("href")) for link in page.select("a")]


@pytest.mark.parametrize(
    ("text", "selector", "expected"),
    [
        ("> asked\n\nanswered", "blockquote", ["asked"]),
        ("|a|b|\n|-|-:|\n|1|`x\\|y`|", "td[align=right] code", ["x|y"]),
        ("- [x] done\n- [ ] open", "li:has(input[checked][disabled])", ["done"]),
        ("~~two~~ ~one~ ~~~three~~~", "s", ["two", "one"]),
        ("> [!WARNING]\n> Mind", ".admonition p", ["Warning", "Mind"]),
        (":+1::tada: 好:tada: `:tada:`", "p", ["👍🎉 好🎉 :tada:"]),
        ("a:b:c 1:100:1 :no-such:", "p", ["a:b:c 1:100:1 :no-such:"]),
        ("match ^[a-z]+ here", "p", ["match ^[a-z]+ here"]),
        ("<details><summary>More</summary>\n\n*x*\n</details>", "details em", ["x"]),
        ("@dev, 请@dev看 a@dev.example @dev/team", ".mention", ["@dev", "@dev"]),
        ("**注意：**这里和**“引用”**以及**`code`**的", "strong", ["注意：", "“引用”", "code"]),
        ("（**甲**），**乙**。~~（丙）~~丁", "strong, s", ["甲", "乙", "（丙）"]),
        ("所有*.py和*.md文件，a**(b)**c", "p", ["所有*.py和*.md文件，a**(b)**c"]),
    ],
)
def test_markdown(text, selector, expected):
    assert texts(render(text), selector) == expected


def test_only_github_breaks_a_line_where_it_was_typed():
    assert render("a\nb").br
    assert not render("a\nb", **GITLAB).br


def test_footnotes_of_two_comments_stay_apart():
    first, second = (render(f"x[^1]\n\n[^1]: {note}") for note in "ab")
    assert first.sup.a["href"] == "#" + first.li["id"] != "#" + second.li["id"]


@pytest.mark.parametrize(
    ("fence", "expected"),
    [
        ("suggestion\n<b> #12 :tada:\n", ["-b", "-c", "+<b> #12 :tada:"]),
        ("suggestion\n", ["-b", "-c"]),
        ("suggestion:-0+1\nx\n", ["-c", "-d", "+x"]),
        ("suggestion:-9+0\nx\n", ["-a", "-b", "-c", "+x"]),
    ],
)
def test_a_suggestion_is_drawn_as_a_diff(fence, expected):
    page = render(f"```{fence}```", "abcd", 1, 3)
    assert texts(page, ".suggestion > *") == ["Suggested change", *expected]
    assert not page.select("a, b")


@pytest.mark.parametrize(
    "around",
    [
        *("见{}看看", "（{}）。", "：{}，然后", "“{}”", "【{}】", "{}——好", "{}、", "{}……", "{}👍"),
        *("**{}**中", "见**{}**。", "({}).", "[see {}]", "{}\u3000next", "{},然后", "{}&nbsp;x"),
    ],
)
def test_a_link_ends_where_the_sentence_goes_on(around):
    for text, url in (
        (f"{HOST}/a_b_(c)?d=1",) * 2,
        ("www.h.example/a", "http://www.h.example/a"),
        ("a@h.example", "mailto:a@h.example"),
        ("#12", PULL),
        ("abc1234", COMMIT),
    ):
        assert links(render(around.format(text))) == [(text, url)]


def test_an_address_may_hold_chinese_and_capitals():
    assert links(render(f"{HOST}/wiki/中文。HTTPS://H.example/")) == [
        (f"{HOST}/wiki/中文", f"{HOST}/wiki/%E4%B8%AD%E6%96%87"),
        ("HTTPS://H.example/",) * 2,
    ]


def test_an_upstreams_address_leads_into_the_mirror():
    url = f"{HOST}/o/r/pull/12"
    page = render(f'{url} [that]({url}) <a href="{url}">this</a> [part](#12)')
    assert links(page) == [("#12", PULL), ("that", PULL), ("this", PULL), ("part", "#user-12")]
    assert [each.text for each in find_urls(f"[{url}]({url})")] == [url, url]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#1/#2, #3-#5 a/b#6 !7", ["#1", "#2", "#3", "#5", "a/b#6", "!7"]),
        ("GH-1 (gh-2) xGH-3 gh-4-fix a/gh-5 GH-0", ["GH-1", "gh-2"]),
        ("abc1234..def5678 a/b@abc1234", ["abc1234", "def5678", "a/b@abc1234"]),
        ("x#1 &#38; #0 #1a #1-step abc123 xabc1234 lib/abc1234 abc1234-5678", []),
        (f"{HOST}/?id=abc1234&at=#1\u3000#2", ["#2"]),
    ],
)
def test_what_counts_as_a_reference(text, expected):
    assert [each.text for each in find_references(text)] == expected


def test_references_are_linked_in_raw_html_but_not_in_code_or_links():
    assert links(render("<table><tr><td>#12</td></tr></table>")) == [("#12", PULL)]
    page = render(
        "`#12` <code><b>#12</b></code> <kbd>#12</kbd> [*#12* @dev](/x)\n\n    #12\n\n"
        "```python\n#12\n```\n\n<pre>abc1234</pre>"
    )
    assert links(page) == [("#12 @dev", f"{HOST}/x")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"![shot]({HOST}/i.png)", [("shot", f"{HOST}/i.png")]),
        ("![](/i.png)", [("image", f"{HOST}/i.png")]),
        (f"[![badge]({HOST}/i.png)]({HOST}/ci)", [("badge", f"{HOST}/ci")]),
        ("<IMG alt='a>b' SRC=/i.png>", [("a>b", f"{HOST}/i.png")]),
        ("<!-- <a href> --><image src=/i.png>", [("image", f"{HOST}/i.png")]),
        ("<video src=/v.mp4></video>", [("image", f"{HOST}/v.mp4")]),
        ("<img alt=lost> ![inline](data:image/png;base64,AA)", []),
    ],
)
def test_an_image_becomes_a_link(text, expected):
    page = render(text)
    assert links(page) == expected
    assert not page.select("img, video, [src]")


def test_relative_addresses_belong_to_the_upstream():
    assert render("![](/uploads/1/i.png)", **GITLAB).a["href"] == f"{HOST}/o/r/uploads/1/i.png"
    assert links(render("[out](/-/sign-out)", base_url="")) == [("out", None)]


def test_nothing_active_survives():
    page = render(
        '<script>x()</script><style>*{}</style><iframe src="/"></iframe><form><button>b</button>'
        '</form><base href="/"><meta http-equiv="refresh" content="0"><svg onload="x()"></svg>'
        '<p style="top:0" class="notice" onclick="x()">p</p><a href="java\tscript:x()">a</a>'
        '<a href="&#1;javascript:x()">a</a><img src="javascript:x()" onerror="x()">\n\n'
        "[a](javascript:x()) <JavaScript:x()> [a](data:text/html,x)"
    )
    label = ("span", "class")  # in place of the image
    assert {(tag.name, *tag.attrs) for tag in page.select("*")} == {("p",), ("a", "rel"), label}


def test_a_comment_cannot_take_the_place_of_a_part_of_the_page():
    page = render('</div></li><li id="note_1">x</li><a name="cookie" href="#cookie">y</a><div>')
    assert (page.div["id"], page.li) == ("user-note_1", None)
    assert (page.a["name"], page.a["href"]) == ("user-cookie", "#user-cookie")
    assert render("[above](#issuecomment-7)").a["href"] == "#issuecomment-7"


_TAGS = ["a", "b", "code", "col", "img", "input", "li", "math", "p", "svg", "table", "td", "video"]
_PIECES = [
    *(form.format(tag) for tag in _TAGS for form in ("<{}>", "</{}>", "<{} src=/x href=/y ")),
    *("<script>", "<style>", "<!--", "-->", ">", '"', "onload=x ", "xlink:href=/x ", "title="),
    *("#12 ", "![", "[", "](/x)", "**", "`", "中", "\n\n", "```suggestion\n", "&lt;", f"{HOST}/"),
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(_PIECES), max_size=14).map("".join))
def test_any_mixture_is_safe(text):
    page = render(text)
    assert not page.select("script, style, svg, math, img, video, [src], [onload]")


@pytest.mark.parametrize(
    "text",
    [
        f"[a]: {HOST}/{'x' * 2000}\n\n" + "[a] " * 500,
        "|a" * 100 + "\n" + "|-" * 100 + "\n" + "<\n" * 100,
        "```suggestion\n```\n" * 500,
    ],
    ids=["definitions", "cells", "suggestions"],
)
def test_a_short_text_cannot_stand_for_a_huge_one(text):
    lines = ["x" * 5000] if "suggestion" in text else []
    assert draft_comments(SETTING, [[text, lines, 0, 1]]) == [None]


def test_pathological_text_is_rendered_before_the_sandbox_gives_up():
    units = ("a/", "a.", "a-", "a@", "@", "www.", "://", "https://a)", "<img ", "<a ", ":a", "> ")
    with contextlib.closing(pool.Sandboxes()) as sandboxes:
        for text in (
            *(unit * (20_000 // len(unit)) for unit in units),
            "![" * 500,
            "**中，" * 2000,
        ):
            [draft] = sandboxes.run("comments", SETTING, [[f"{text}\n\n#12", [], 0, 0]])
            [html] = sandboxes.run("finish", [draft[0]], FINISH)
            assert PULL in html, text[:20]


def test_gitlabs_size_after_an_image_is_not_shown():
    assert render("![plot](/uploads/1/a.png){width=300}!", **GITLAB).text.strip() == "plot!"
