from xml.etree import ElementTree

import pytest

from tests.support.repos import APRIL_2023, LINK, PROGRAM, git
from tests.support.site import text_of
from tests.support.tools import shim

ATOM = {"": "http://www.w3.org/2005/Atom"}
TEXT = "".join(f"line {n}\n" for n in range(1, 21))


def subjects(page):
    return [link.text for link in page.select(".subject")]


def files_on(page):
    return {text_of(file.h3): file for file in page.select(".file")}


def test_the_log_of_a_ref_or_a_path_is_paged_and_has_a_feed(server, publish, upstream):
    for n in range(2, 46):
        upstream.commit(files={"dir/odd" if n % 2 else "even": str(n)}, at=APRIL_2023 + n)
    upstream.commit(files={"even": None}, message="Drop <it>\n\n\x1b & more", at=APRIL_2023 + 99)
    upstream.git("tag", "v1")
    top = f"/{publish(upstream)}/-"
    first = server.page(f"{top}/commits")
    second = server.page(first.select_one("a[rel=next]")["href"])
    assert subjects(first) + subjects(second) == upstream.git("log", "--format=%s").split("\n")
    assert second.select("a[rel=next]") == []
    assert subjects(server.page(f"{top}/commits/main/dir"))[:2] == ["Commit 45", "Commit 43"]
    assert subjects(server.page(f"{top}/commits/v1/even"))[:2] == ["Drop <it>", "Commit 44"]
    assert "no more commits" in server.page(f"{top}/commits/main?page={'9' * 20}").text
    for url, title in (("commits/main", "Drop <it>"), ("tags", "v1")):
        feed = ElementTree.fromstring(server.fetch(f"{top}/{url}?format=atom").content)
        assert feed.find("entry/title", ATOM).text == title
        server.fetch(feed.find("entry/link", ATOM).get("href"))


@pytest.fixture
def changes(upstream):
    before = {"edited": TEXT, "moved": "m" + TEXT, "tool": "x\n", "gone": "g\n", "kind": "k\n"}
    upstream.commit(files={**before, "image": b"\0a", "gbk": "旧的中文内容在这里\n".encode("gbk")})
    after = {
        "edited": TEXT.replace("line 10\n", "<ten> \u202e\ndiff --git a/x b/x\n"),
        "moved": None,
        "to/caf\udce9\tx": "m" + TEXT,
        "tool": (PROGRAM, "x\n"),
        "gone": None,
        "kind": (LINK, "edited"),
        "image": b"\0b",
        "new": "no newline",
        "gbk": "新的中文内容在这里\n",
    }
    return upstream.commit(files=after, message="Change much\n\nIn detail.")


def test_a_commit_shows_each_kind_of_change(server, publish, upstream, changes):
    page = server.page(f"/{publish(upstream)}/-/commit/{changes[:7]}")
    files = files_on(page)
    assert page.select_one(".about pre").text == "In detail."
    assert {
        name: [badge.text for badge in file.select(".badge")] for name, file in files.items()
    } == {
        "edited": [],
        "gbk": [],
        "image": [],
        "gone": ["deleted"],
        "new": ["added"],
        "kind": ["mode 100644 → 120000"],
        "moved → to/caf\ufffd x": ["renamed"],
        "tool": ["mode 100644 → 100755"],
    }
    rows = [[cell.text for cell in row.select("td")] for row in files["edited"].select("tr")]
    assert rows[4:8] == [
        ["10", "", "-line 10"],
        ["", "10", "+<ten> U+202E"],
        ["", "11", "+diff --git a/x b/x"],
        ["11", "12", " line 11"],
    ]
    assert "bidirectional" in files["edited"].text
    assert "binary" in files["image"].text
    assert "-旧的中文内容在这里 1+新的中文内容在这里" in text_of(files["gbk"])
    assert "+edited" in files["kind"].text
    assert "+no newline" in files["new"].text
    for file in files.values():
        server.fetch(file.h3.a["href"])


@pytest.mark.parametrize(("suffix", "apply"), [("diff", ["apply", "--index"]), ("patch", ["am"])])
@pytest.mark.parametrize("page", ["commit/main", "compare/before...main"])
def test_git_applies_the_raw_forms(
    server, publish, upstream, changes, tmp_path, page, suffix, apply
):
    upstream.set("refs/heads/before", "main^")
    patch = server.fetch(f"/{publish(upstream)}/-/{page}.{suffix}").content
    git("clone", "-q", "-b", "before", upstream, tmp_path / "clone")
    git(*apply, stdin=patch, cwd=tmp_path / "clone")
    tree = git("write-tree", cwd=tmp_path / "clone").decode().strip()
    assert tree == upstream.git("rev-parse", "main^{tree}")
    assert git("version").split()[2] not in patch


def test_root_and_merge_commits(server, publish, upstream):
    root, side = upstream.git("rev-parse", "main"), upstream.commit("side", {"s": "1\n"})
    main = upstream.commit(files={"m": "1\n"})
    merge = upstream.commit(files={"s": "1\n"}, parents=[main, side])
    top = f"/{publish(upstream)}/-/commit"
    assert list(files_on(server.page(f"{top}/{root}"))) == ["f"]
    assert server.fetch(f"{top}/{root}.patch").text.startswith(f"From {root}")
    page = server.page(f"{top}/{merge}")
    assert list(files_on(page)) == ["s"]
    assert server.fetch(f"{top}/{merge}.patch").text.startswith(f"From {side}")
    assert server.fetch(f"{top}/{merge}.diff").text.startswith("diff --git a/s b/s\n")
    assert [link["href"] for link in page.select("dd a")] == [f"{top}/{main}", f"{top}/{side}"]


def test_compare(server, publish, upstream):
    upstream.commit("topic.diff", {"t": "other\n"}, message="On topic")
    upstream.commit("orphan", parents=[])
    upstream.commit(files={"m": "1\n"})
    upstream.git("tag", "topic.diff", "main")
    top = f"/{publish(upstream)}/-"
    link = server.page(f"{top}/branches/all?search=topic").select_one(".comparison")["href"]
    page = server.page(link)
    assert (subjects(page), list(files_on(page))) == (["On topic"], ["t"])
    assert list(files_on(server.page(link.replace("...", "..")))) == ["m", "t"]
    form = {
        field["name"]: field["value"]
        for field in page.select(".compare input:not([type=checkbox])")
    }
    again = server.page(f"{top}/compare", params=form, follow_redirects=True)
    assert subjects(again) == ["On topic"]
    assert "already has every commit" in server.page(f"{top}/compare/topic.diff").text
    unrelated = server.page(f"{top}/compare?from=main&to=+orphan", follow_redirects=True)
    assert "No shared history" in unrelated.text
    assert list(files_on(server.page(unrelated.select_one(".empty a")["href"]))) == ["f", "m"]
    assert list(files_on(server.page(f"{top}/compare/main~1...main"))) == ["m"]
    for missing in ("nope", "main~5", "main^2"):
        server.fetch(f"{top}/compare/main...{missing}", 404)


def test_a_kept_tip_is_browsable_after_gc(shared, server, publish, upstream):
    upstream.commit("gone", {"kept": "still here\n"})
    name = publish(upstream)
    upstream.delete("refs/heads/gone")
    shared.run("sync", name)
    shared.repository(name).git("gc", "-q", "--prune=now")
    commit = server.page(server.page(f"/{name}/-/history").select_one("a.id")["href"])
    assert "still here" in server.page(commit.select_one(".file h3 a")["href"]).text


def test_git_that_takes_too_long_is_ended_and_the_raw_form_offered(forge, upstream, tmp_path):
    forge.run("add", upstream)
    path = shim(tmp_path / "bin", "git", '[ "$1" = blame ] && sleep 600\nexec "$REAL" "$@"')
    with forge.serve(PATH=path, FORGE_READ_TIMEOUT="2s") as server:
        page = server.page("/up/-/blame/main/f", 422)
        assert server.fetch(page.select_one(".actions a")["href"]).text == "1\n"


def test_a_patch_that_the_client_has_is_confirmed_without_reading_or_charging(forge, upstream):
    upstream.commit("topic")
    forge.run("add", upstream)
    places = ("commit/topic", "compare/main...topic", "compare/main..topic")
    urls = [f"/up/-/{place}.{suffix}" for place in places for suffix in ("diff", "patch")]
    with forge.serve() as server:
        had = {url: {"If-None-Match": server.fetch(url).headers["ETag"]} for url in urls}
    repository = forge.repository("up").path
    away = repository.rename(repository.with_name("away"))
    with forge.serve(FORGE_RATE_LIMIT="1/1h") as server:
        for url in urls:
            server.fetch(url, 304, headers=had[url])
    away.rename(repository)
    upstream.commit("topic")
    forge.run("sync", "up")
    with forge.serve() as server:
        for url in urls:
            assert "+3" in server.fetch(url, headers=had[url]).text
