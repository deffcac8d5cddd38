from xml.etree import ElementTree

import pytest

from tests.support.site import text_of
from tests.support.unpack import files_of

ATOM = {"": "http://www.w3.org/2005/Atom"}


@pytest.fixture
def changed(shared, publish, upstream):
    for branch in ("amended", "<gone>&\udce9", "gone"):
        upstream.commit(branch, {"f": branch}, message="Old \x1b\x00 work")
    upstream.git("tag", "dropped")
    name = publish(upstream)
    upstream.rewrite("amended")
    upstream.commit()
    upstream.commit("born")
    upstream.set_many(
        dict.fromkeys(["refs/heads/gone", "refs/heads/<gone>&\udce9", "refs/tags/dropped"])
    )
    shared.run("sync", name)
    shared.run("sync", name)
    return f"/{name}"


def test_the_page_shows_what_each_sync_did_and_offers_the_old_tips(server, changed):
    latest, first = server.page(f"{changed}/-/history").select(".panel")
    assert text_of(first.h2) == "just now First sync: 5 refs"
    assert text_of(latest.h2) == "just now 1 rewritten · 3 deleted · 1 created · 1 with new commits"
    rows = {row.select_one(".ref").text: row for row in latest.select(".row")}
    assert {name: row.select_one(".badge").text for name, row in rows.items()} == {
        **dict.fromkeys(["gone", "<gone>&\ufffd", "dropped"], "deleted"),
        "amended": "force-pushed",
        "born": "created",
        "main": "new commits",
    }
    old_files = files_of(server.fetch(rows["amended"].select_one(".download a")["href"]).content)
    assert old_files["f"] == ("file", b"amended")


def test_the_feed_is_well_formed_atom(server, changed):
    response = server.fetch(f"{changed}/-/history.atom")
    assert response.headers["Content-Type"].startswith("application/atom+xml")
    entries = ElementTree.fromstring(response.content).findall("entry", ATOM)
    assert len(entries) == 2
    assert "refs/heads/<gone>&\ufffd: deleted" in "".join(entries[0].itertext())
    assert len(server.names(entries[0].find("link", ATOM).get("href"))) == 6


def test_the_deleted_tab_lists_branches_only(server, changed):
    assert server.names(f"{changed}/-/branches/deleted") == ["gone", "<gone>&\ufffd"]
    assert server.names(f"{changed}/-/branches/deleted?search=^gone") == ["gone"]


def test_the_url_of_a_deleted_branch_leads_to_its_kept_tip(server, changed):
    link = server.page(f"{changed}/archive/gone.zip", 404).select_one(".download a")["href"]
    assert files_of(server.fetch(link).content)["f"] == ("file", b"gone")


def test_a_large_sync_is_paged_and_belongs_to_its_mirror(shared, server, publish, upstream):
    name = publish(upstream)
    upstream.set_many({f"refs/heads/b{n}": "main" for n in range(60)})
    shared.run("sync", name)
    assert len(server.names(f"/{name}/-/history")) == 10
    more = server.page(f"/{name}/-/history").select_one(".more")["href"]
    assert [len(server.names(f"{more}?page={n}")) for n in (1, 2)] == [50, 10]
    server.fetch(more.replace(name, "acme/odd"), 404)
    server.fetch(f"/{name}/-/history/{'9' * 30}", 404)


def test_lines_name_their_refs_and_a_rewritten_branch_links_its_earlier_tips(
    shared, server, publish, upstream
):
    lost = upstream.commit("topic")
    name = publish(upstream)
    tips = [upstream.rewrite("topic")]
    shared.run("sync", name)
    for _ in range(2):
        tips.append(upstream.commit("topic"))
        shared.run("sync", name)
    line = server.page(f"/{name}/-/history").select_one(".row")
    assert text_of(line.select_one(".name")) == f"topic new commits {tips[1][:8]} → {tips[2][:8]}"
    assert line.select_one("a.quiet")["href"] == f"/{name}/-/compare/{tips[1]}...{tips[2]}"

    def commits(url):
        rows = server.page(url, follow_redirects=True).select(".row .commit .id")
        return [each["href"].rpartition("/")[2] for each in rows]

    [link] = server.page(f"/{name}/-/branches").select(".row a.rewritten")
    assert commits(link["href"]) == [lost]
    assert commits(line.select_one(".ref")["href"]) == [tips[2], tips[1], lost]
    assert commits(f"/{name}/activity?ref=topic&activity_type=force_push") == [lost]
    assert commits(f"/{name}/-/history?search=top&kind=advanced") == [tips[2], tips[1]]
    assert commits(f"/{name}/-/history?ref=main") == []


def test_forgetting_a_commit_takes_it_off_the_line_that_brought_it(
    shared, server, publish, upstream
):
    name = publish(upstream)
    secret = upstream.commit(message="HUNTER2")
    shared.run("sync", name)
    assert "HUNTER2" in server.fetch(f"/{name}/-/history").text
    upstream.rewrite("main")
    shared.run("sync", name)
    shared.run("forget", name, secret)
    line = server.page(f"/{name}/-/history?kind=advanced").select_one(".row")
    assert text_of(line) == "main new commits just now"


@pytest.mark.parametrize("options", [(), ("--freeze-tags",)])
def test_a_tag_annotated_again_is_not_said_to_have_moved(
    shared, server, publish, upstream, options
):
    old = upstream.git("rev-parse", "main")
    for tag in ("moves", "stays"):
        upstream.git("tag", "-m", "First", tag)
    name = publish(upstream, *options)
    new = upstream.commit("topic")
    upstream.git("tag", "-f", "-m", "Second", "moves", new)
    upstream.git("tag", "-f", "-m", "Second", "stays", old)
    shared.run("sync", name)
    latest = server.page(f"/{name}/-/history").select_one(".panel")
    assert text_of(latest.h2) == "just now 1 rewritten · 1 annotated again · 1 created"
    assert [text_of(each).replace("frozen here ", "") for each in latest.select(".name")[:2]] == [
        f"moves moved {old[:8]} → {new[:8]}",
        "stays annotated again The commit is the same.",
    ]
    for url in ("tags/stays", "history?ref=stays"):
        text = text_of(server.page(f"/{name}/-/{url}").main)
        assert "annotated" in text
        assert "moved" not in text
    assert "refs/tags/stays: annotated again" in server.fetch(f"/{name}/-/history.atom").text
