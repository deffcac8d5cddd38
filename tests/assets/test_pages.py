"""The Releases pages, and the ways to them."""

import pytest

from tests.support.release_hosts import sha256
from tests.support.rest import Reply
from tests.support.site import text_of

NOTES = "## News\n\n<script>alert(1)</script>\n\n**Bold**, and [a link](javascript:alert(1)) in {}"


def badges(element):
    return [badge.text for badge in element.select(".badge")]


def test_the_list_and_a_releases_page(upstream, github, mirror):
    upstream.git("tag", "cli/v1", "main")
    commit = upstream.git("rev-parse", "main")
    for number in range(10):
        github.release(f"v0.{number}")
    files = {f"f{number:02}.zip": b"x" * number * 1024 for number in range(14)}
    github.release("cli/v1", files, name="<b>One</b>", body=NOTES.format(commit))
    github.release("v2-rc", prerelease=True, name=None, body=None)
    up = mirror(github, "--assets", "f01.zip")

    page = up.page()
    assert text_of(page.select_one(".sections [aria-current]")) == "Releases 12"
    titles = [text_of(title) for title in page.select(".release > header h2")]
    assert (len(titles), titles[:2]) == (10, ["v2-rc Pre-release", "<b>One</b> Latest"])
    assert len(page.select(".asset")) == 12
    assert len(up.page("-/releases?page=2").select(".release")) == 2

    page = up.server.page(page.select_one(".release .more")["href"])
    notes = page.select_one(".document")
    assert (notes.h2.text, notes.strong.text, notes.script) == ("News", "Bold", None)
    assert [link["href"] for link in notes.select("a[href]")] == [f"/{up.name}/-/commit/{commit}"]
    rows = page.select(".asset")
    assert len(rows) == 14
    assert [text_of(row.select_one(".standing")) for row in rows[1:3]] == [
        "1.0 KiB held here",
        "2.0 KiB not fetched yet",
    ]
    assert rows[2].code.text == sha256(files["f02.zip"])
    assert up.fetch(rows[1].a["href"]).content == files["f01.zip"]
    source = up.fetch(page.select_one(".source a")["href"])
    assert up.page("-/releases/cli/v1").select_one(".source code").text == sha256(source.content)
    assert "Release not found" in up.page("-/releases/v9", status=404).text

    chinese = up.page("-/releases/cli/v1?lang=zh-CN")
    assert {"最新", "已保存", "尚未获取"} <= set(badges(chinese))


def test_changes_upstream_are_shown(github, mirror):
    github.release("v1", {"replaced": b"1", "deleted": b"2", "lost": b"3"})
    github.upload("v1", "same", b"4")
    up = mirror(github, "--assets", "!lost")
    github.upload("v1", "replaced", b"5", digest=None)
    github.delete_asset("v1", "deleted")
    github.delete_asset("v1", "lost")
    up.sync()
    rows = up.page().select(".asset")
    assert [(badges(row), row.a and up.fetch(row.a["href"]).content) for row in rows] == [
        (["deleted upstream", "held here"], b"2"),
        (["deleted upstream", "not held"], None),
        (["replaced upstream", "held here"], b"1"),
        (["the upstream's new file", "held here"], b"5"),
        (["held here"], b"4"),
    ]
    del github.releases["v1"]
    up.sync()
    assert "The upstream deleted this release" in up.page("-/releases/v1").text

    github.before = lambda request: Reply({"message": "Bad credentials for hush"}, 401)
    up.forge.fail("sync", up.name)
    notice = text_of(up.page().select_one(".content > .notice"))
    assert notice == "Releases may be out of date. The upstream's API refused access."
    up.forge.sql("UPDATE release_states SET import_cause = 'cut_off'")
    assert "It may have run out of memory." in text_of(up.page().select_one(".content > .notice"))


def test_gitlabs_links_on_the_page(gitlab, mirror):
    gitlab.release("v1", released_at="2999-01-01T00:00:00Z")
    gitlab.link("v1", "Manual", "https://docs.example.org/manual")
    gitlab.link("v1", "Package", gitlab.package("w/1/w.zip", b"zip"))
    up = mirror(gitlab)
    page = up.page()
    assert "Upcoming" in badges(page.select_one(".release > header"))
    manual, package = page.select(".asset")
    assert (manual.a["href"], badges(manual)) == (
        "https://docs.example.org/manual",
        ["another site"],
    )
    answer = up.download(package.a["href"])
    assert (answer.content, answer.headers["Content-Disposition"][-7:]) == (b"zip", '"w.zip"')
    assert text_of(up.page().select(".asset .standing")[1]) == "3 B held here"


def test_a_tag_that_reads_like_another_address_has_its_page(github, mirror):
    for tag in ("permalink/latest", "a/downloads/b", "50% 文"):
        github.release(tag)
    up = mirror(github)
    titles = up.page().select(".release h2 a")
    assert len(titles) == 3
    for title in titles:
        [shown] = up.server.page(title["href"]).select(".release h2 bdi")
        assert shown.text == title.text


@pytest.mark.parametrize("is_on", [True, False])
def test_the_ways_to_the_pages(upstream, github, mirror, is_on):
    for tag in ("cli/v1", "cli/v1.0", "bare"):
        upstream.git("tag", tag, "main")
    github.release("cli/v1")
    up = mirror(github)
    if not is_on:
        up.forge.run("edit", up.name, "--no-releases")
    for path, on, off in (
        ("releases", "releases", "tags"),
        ("releases/latest", "releases/cli/v1", "tags/cli/v1.0"),
        ("releases/cli/v1", "releases/cli/v1", "tags/cli/v1"),
        ("releases/expanded_assets/cli/v1", "releases/cli/v1", "tags/cli/v1"),
        ("releases/bare?lang=en", "tags/bare?lang=en", "tags/bare?lang=en"),
        ("-/releases/bare", "tags/bare", "tags/bare"),
        ("releases?q=cli&expanded=true", "releases?search=cli", "tags?search=cli"),
        ("releases/tag/cli/v1", "releases/cli/v1", "tags/cli/v1"),
        ("releases/tag/bare", "tags/bare", "tags/bare"),
        ("-/releases/permalink/latest", "releases/cli/v1", "releases/cli/v1"),
    ):
        assert up.fetch(path, 302).headers["Location"] == f"/{up.name}/-/{on if is_on else off}"
    for path in ("-/tags", "-/tags/cli/v1"):
        found = [link["href"] for link in up.page(path).select("a[href*='/-/releases']")]
        assert found == [f"/{up.name}/-/releases", f"/{up.name}/-/releases/cli/v1"] * is_on


def test_githubs_searches_and_cursors(github, mirror):
    github.release("v1.0", body="Première édition", created_at="2021-03-04T00:00:00Z")
    github.release(
        "v1.2", body="Fix a crash", name="Maintenance", created_at="2022-01-01T00:00:00Z"
    )
    github.release("v10", body="A crash fix", prerelease=True, created_at="2022-12-31T23:00:00Z")
    up = mirror(github)
    for query, expected, unapplied in (
        ("q=CRASH fix", ["v10", "v1.2"], []),
        ('q="crash fix"', ["v10"], []),
        ("q=ÉDITION", ["v1.0"], []),
        ("q=maintenance draft:false", ["v1.2"], []),
        ("q=tag:v1", ["v1.2", "v1.0"], []),
        ("q=prerelease:false crash", ["v1.2"], []),
        ("q=created:2022", ["v10", "v1.2"], []),
        ("q=created:>2022-01", ["v10"], []),
        ("q=created:<=2022-01-01", ["v1.2", "v1.0"], []),
        ("q=created:2021-04..2022-11", ["v1.2"], []),
        ("q=created:2022..*", ["v10", "v1.2"], []),
        ("q=nothing", [], []),
        ("q=v10 immutable:true created:soon", ["v10"], ["immutable:true", "created:soon"]),
        ("after=v10", ["v1.2", "v1.0"], []),
        ("after=v9&before=x", ["v10", "v1.2", "v1.0"], ["before=x", "after=v9"]),
    ):
        page = up.page(f"releases?{query}", follow_redirects=True)
        assert [
            each.text for each in page.select(".release .facts li:first-child bdi")
        ] == expected, query
        assert [each.text for each in page.select(".unapplied code")] == unapplied
