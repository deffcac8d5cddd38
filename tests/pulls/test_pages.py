import re
from urllib.parse import urlsplit

import pytest

from tests.support.github_api import GitHubApi, label, user
from tests.support.reference_pulls import add_reference_pulls
from tests.support.repos import Repo
from tests.support.site import text_of

HOME = "/docs/reference"


@pytest.fixture(scope="module", autouse=True)
def _reference(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("reference") / "up.git")
    repo.commit()
    with GitHubApi(repo) as api:
        add_reference_pulls(api)
        api.open(7, title="Drop 100% of old_names", labels=[label("good first issue")]).close()
        api.open(8, title="Ünïcode", user=user("Maintainer"), draft=True)
        options = (*api.options, "--api-token-env", "TOKEN")
        shared.run("add", repo, "--name", HOME[1:], *options, TOKEN="secret")


def texts(page, selector):
    return [re.sub(r" (Apr|May) \d+, 2023", "", text_of(each)) for each in page.select(selector)]


def test_the_header_and_sidebar_of_a_merged_pull_request(server):
    page = server.page(f"{HOME}/pull/6222")
    assert text_of(page.select_one(".summary")) == (
        "Merged maintainer merged 15 commits into develop from author:quantize-guide Apr 30, 2023"
    )
    assert texts(page, ".proposal .count") == ["9", "15", "1"]
    assert [each["title"] for each in page.select(".standing")] == ["Approved", "Commented"]
    sections = page.select(".sidebar section")
    assert [texts(each, "h3, .who, p > a") for each in sections[:5]] == [
        ["Reviewers", "reviewer-a", "reviewer-b"],
        ["Assignees", "reviewer-a"],
        ["Labels", "contributor", "文档"],
        ["Milestone", "2.6"],
        ["4 participants", "author", "reviewer-a", "reviewer-b", "maintainer"],
    ]


def test_the_timeline_tells_the_story_in_order(server):
    page = server.page(f"{HOME}/pull/6222")
    assert texts(page, ".pushed .byline") == ["author, reviewer-a"]
    for detail in page.select(".pushed, .review > .comment, .thread, .document, .avatar"):
        detail.decompose()
    merge = server.fetch("/api/v4/projects/docs%2Freference/repository/branches/develop").json()
    assert texts(page, ".timeline > li") == [
        "author commentedContributor Author",
        "author added 4 commits",
        "preview bot commented · edited",
        "preview bot added the labels contributor 文档",
        "maintainer requested a review from reviewer-a, reviewer-b",
        "maintainer assigned reviewer-a",
        "author mentioned this 文档任务总览 acme/core#57262 Open",
        "reviewer-a requested changes View reviewed changes",
        "author added 6 commits",
        "author changed the title from 量化文档 to 【文档】新增量化指南",
        "reviewer-b reviewed View reviewed changes",
        "author added 5 commits",
        "author commentedContributor Author",
        "author mentioned this Add 4-bit quantisation acme/core#57411 Open",
        "reviewer-a approved these changes View reviewed changes",
        f"maintainer merged commit {merge['commit']['id'][:8]} into develop",
        "author deleted the branch quantize-guide",
        "1 check passed Docs build",
    ]


def test_threads_show_their_lines_replies_and_marks(server):
    threads = server.page(f"{HOME}/pull/6222").select(".thread")
    assert [(texts(each, "summary .badge"), each.has_attr("open")) for each in threads] == [
        (["Outdated", "Resolved"], False),
        (["Outdated"], True),
        ([], True),
    ]
    assert "说明 bits 参数的取值" in texts(threads[1], "tr")[-1]
    assert texts(threads[1], ".roles") == ["Member", "Contributor Author"]
    assert texts(threads[1], "blockquote") == ["bits 现在也支持 4"]


def test_in_the_changes_a_thread_follows_its_line_and_a_suggestion_is_a_diff(server):
    page = server.page(f"{HOME}/pull/6523/files")
    lines = [text_of(thread.find_previous("tr")) for thread in page.select(".thread")]
    assert [re.search(r"`(\w+)`", line)[1] for line in lines] == ["quantize", "restore"]
    assert texts(page, ".suggested-out") == ['- " :ref:`restore` ", "还原被量化的的模型"']
    assert texts(page, ".suggested-in") == ['+ " :ref:`restore` ", "还原量化后的模型"']
    assert len(server.page(f"{HOME}/pull/6222/files").select(".thread")) == 3


def test_chinese(server):
    page = server.page(f"{HOME}/pull/6222", headers={"Accept-Language": "zh-CN"})
    assert text_of(page.select_one(".summary")) == (
        "已合并 maintainer 将 author:quantize-guide 的 15 个提交合并到了 develop · 2023年4月30日"
    )
    assert [link["href"] for link in page.select("#description .document a")][:2] == [
        "https://example.org/rfcs/42",
        f"{HOME}/-/merge_requests/6523",
    ]


@pytest.mark.parametrize(
    ("github", "gitlab"),
    [
        ("pulls", "merge_requests"),
        ("pull/6222", "merge_requests/6222"),
        ("pull/6222/commits", "merge_requests/6222/commits"),
        ("pull/6222/files", "merge_requests/6222/diffs"),
    ],
)
def test_both_url_shapes_give_one_page_that_loads_nothing_from_elsewhere(server, github, gitlab):
    page = server.page(f"{HOME}/{github}")
    other = server.page(f"{HOME}/-/{gitlab}")
    for time in (*page.select("time"), *other.select("time")):
        time.string = time["datetime"]  # "in 55 minutes" may change between the two requests
    assert text_of(page.main) == text_of(other.main)
    loaded = [each.get("src") or each["href"] for each in page.select("[src], link[href]")]
    assert {urlsplit(url).netloc for url in loaded} == {""}
    for link in {a["href"] for a in page.main.select("a[href^='/']")}:
        assert server.head(link, follow_redirects=True).status_code == 200, link


@pytest.mark.parametrize(
    ("query", "numbers", "counts"),
    [
        ("", [6523, 8], "2 1 1 4"),
        ("state=merged", [6222], "2 1 1 4"),
        ("state=all&sort=created_asc", [7, 8, 6222, 6523], "2 1 1 4"),
        ("state=all&sort=updated_desc", [8, 7, 6523, 6222], "2 1 1 4"),
        ("search=量化", [6523, 6222], "1 1 0 2"),
        ("q=is:pr+is:open+量化", [6523], "1 1 0 2"),
        ("search=ÜNÏ", [8], "1 0 0 1"),
        ("search=%25", [7], "0 0 1 1"),
        ("search=%236222", [6222], "0 1 0 1"),
        ("label_name[]=文档&label_name[]=contributor", [6222], "0 1 0 1"),
        ('q=label:"Good first issue"', [7], "0 0 1 1"),
        ("author_username=maintainer", [8], "1 0 0 1"),
        ("q=author:@author+label:文档+API", [6523], "1 0 0 1"),
        ("search=%00%ff'", [], "0 0 0 0"),
    ],
)
def test_the_list_counts_searches_and_filters(server, query, numbers, counts):
    page = server.page(f"{HOME}/pulls?{query}")
    assert [int(a["href"].rpartition("/")[2]) for a in page.select(".row .title")] == numbers
    assert texts(page, ".tabs .count") == counts.split()


@pytest.mark.parametrize("number", ["9", "0", "9" * 30])
def test_a_missing_number_is_named(server, number):
    assert f"with the number {number}" in server.fetch(f"{HOME}/pull/{number}", 404).text


def test_a_branchs_row_shows_its_pull_request(server):
    links = server.page(f"{HOME}/-/branches/all").select(".row a[href*=merge_requests]")
    assert {(a.find_parent(class_="row").select_one(".ref").text, text_of(a)) for a in links} == {
        ("develop", "#6222"),  # in the subject of its commit
        ("overview", "#6523 Open"),
    }


@pytest.mark.parametrize("omitted", [{}, {"commit_id": None}])
def test_a_force_push_links_both_heads(shared, server, publish, github, upstream, omitted):
    pull = github.open(1, old := upstream.commit("topic"))
    name = publish(upstream, *github.options)
    pull.push(new := upstream.rewrite("topic"), forced_by="author")
    pull.timeline[-1] |= omitted
    shared.run("sync", name)
    [entry] = [e for e in server.page(f"/{name}/pull/1").select(".says") if "→" in e.text]
    assert f"{old[:8]} → {new[:8]}" in text_of(entry)
    server.fetch(entry.select("a")[-1]["href"])


def test_what_the_upstream_says_stays_text(server, publish, github, upstream):
    attack = '"><script>alert(1)</script>'
    head = upstream.commit("topic", {attack.replace("/", ""): "x\n"})
    pull = github.open(1, head, body=attack, user=user(attack), milestone={"title": attack})
    pull.fields["head"]["ref"] = attack
    pull.retitle(attack, attack)
    pull.add_label(attack, attack)
    pull.event(attack)
    pull.mention("a/b", 1, attack)
    pull.thread(pull.review(by=attack), attack.replace("/", ""), 1, f"```suggestion\n{attack}\n```")
    pull.statuses.append({"context": attack, "state": attack, "target_url": "javascript:alert(1)"})
    name = publish(upstream, *github.options)
    for path in ("pulls", "pull/1", "pull/1/files", "pull/1/commits"):
        page = server.page(f"/{name}/{path}")
        assert attack in page.text
        assert not page.select("script:not([src]), [href^=javascript]")
