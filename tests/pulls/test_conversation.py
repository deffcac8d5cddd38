"""What the pages of one pull request say of reviews, events, checks and parts of its changes."""

import re
from types import SimpleNamespace

import pytest

from forge.db.pulls.states import as_json
from forge.records.conversations import Conversation, Event, Kind
from forge.records.pulls import User
from tests.support.github_api import GitHubApi, user
from tests.support.gitlab_api import GitLabApi
from tests.support.gitlab_api import user as gitlab_user
from tests.support.repos import Repo
from tests.support.site import text_of

HOME = "/acme/talk"
CHINESE = {"Accept-Language": "zh-CN"}


def add_reviewed_pull(api):
    """Three commits, each with a file of its own. An earlier head was force-pushed away."""
    api.repo.set("refs/heads/topic", "main")
    first = api.repo.commit("topic", {"one": "1\n"})
    dropped = api.repo.commit("topic", {"dropped": "0\n"})
    pull = api.open(1, dropped, title="Use `` `x` `` for `#2`, <b>not</b> #2 :rocket:")
    api.repo.set("refs/heads/earlier", dropped)
    pull.review("APPROVED", by="again")
    api.repo.set("refs/heads/topic", first)
    pull.push(second := api.repo.commit("topic", {"two": "2\n"}), forced_by="author")
    pull.dismiss(pull.review("CHANGES_REQUESTED", by="overruled"), "Done since.")
    thread = pull.thread(pull.review(by="curious"), "two", 1, "Why two?")
    pull.reply(thread, "Why not?")
    reply = pull.reply(thread, "It follows one.")
    remark = pull.comment_on_commit("A *fine* commit.", "two", 1) or pull.timeline[-1]
    pull.push(third := api.repo.commit("topic", {"three": "3\n"}))
    pull.change(requested_reviewers=[user("again")])
    pull.event("auto_merge_enabled")
    pull.mention(api.project, 2, "An older title", pull_request={})
    pull.mention("acme/other", 7, "An `issue`", state="closed", state_reason="not_planned")
    pull.mention("acme/other", 8, "Theirs", state="closed", pull_request={"merged_at": api.tick()})
    pull.event("referenced", commit_id=first)
    return SimpleNamespace(
        commits={"first": first, "dropped": dropped, "second": second, "third": third},
        reply=reply["id"],
        wrapper=reply["pull_request_review_id"],
        remark=remark["comments"][0]["id"],
    )


@pytest.fixture(scope="module", autouse=True)
def made(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("talk") / "up.git")
    base = repo.commit()
    with GitHubApi(repo) as api:
        made = add_reviewed_pull(api)
        made.commits |= {"base": base, "other": repo.commit("other", {"other": "4\n"})}
        long = api.open(2, made.commits["other"], title="A `long` talk", draft=True)
        made.comments = [long.comment(f"Remark {n}")["id"] for n in range(205)]
        for number, outcomes in {3: "failure failure", 4: "success -", 5: "skipped", 6: ""}.items():
            pull = api.open(number, repo.commit(f"checked-{number}"))
            for n, outcome in enumerate(outcomes.split()):
                status = "queued" if outcome == "-" else "completed"
                pull.check_runs.append({"name": f"CI {n}", "status": status, "conclusion": outcome})
        shared.run("add", repo, "--name", HOME[1:], *api.options)
    return made


def texts(page, selector):
    return [re.sub(r" (Apr|May) \d+, 2023", "", text_of(each)) for each in page.select(selector)]


def test_a_title_shows_its_code_as_code(server):
    title = server.page(f"{HOME}/pull/1").select_one(".proposal h2 bdi")
    row = server.page(f"{HOME}/pulls?q=use").select_one(".row .title")
    for shown in (title, row):
        assert text_of(shown) == "Use `x` for #2, <b>not</b> #2 🚀"
        assert texts(shown, "code") == ["`x`", "#2"]
    assert texts(title, "a") == ["#2"]


def test_a_reviewer_who_was_asked_again_or_dismissed_is_shown_so(server):
    page = server.page(f"{HOME}/pull/1")
    standings = {
        text_of(e.find_previous(class_="who")): e["title"] for e in page.select(".standing")
    }
    assert standings == {
        "again": "Review requested",
        "overruled": "Dismissed",
        "curious": "Commented",
    }
    assert "overruled requested changes Dismissed" in texts(page, ".verdict")
    assert "owner dismissed the review by overruled Done since." in texts(page, ".says")


def test_a_comment_on_a_commit_has_its_text_and_its_place(server, made):
    comment = server.page(f"{HOME}/pull/1").select_one(f"#commitcomment-{made.remark}")
    assert texts(comment, ".document em") == ["fine"]
    second = made.commits["second"]
    assert texts(comment.parent, "summary") == [f"two:1 On commit {second[:8]}"]
    assert comment.parent.select_one(".resolution a")["href"] == f"{HOME}/-/commit/{second}"


def test_a_mention_shows_the_other_items_state(server, made):
    mentions = server.page(f"{HOME}/pull/1").select(".source-of-mention")
    assert [text_of(each) for each in mentions[:3]] == [
        "A long talk acme/widgets#2 Draft",
        "An issue acme/other#7 Not planned",
        "Theirs acme/other#8 Merged",
    ]
    assert mentions[0].a["href"] == f"{HOME}/-/merge_requests/2"
    assert mentions[3].parent.a["href"] == f"{HOME}/-/commit/{made.commits['first']}"


def test_every_kind_of_event_is_a_sentence_in_both_languages(shared, server):
    kinds = [kind for kind in Kind if kind not in (Kind.NOTED, Kind.PUSHED)]
    events = tuple(Event(kind, 0, User("1"), "2", "3", "4") for kind in kinds)
    shared.sql(
        "UPDATE pull_texts SET conversation = ? WHERE number = 6"
        " AND mirror_id = (SELECT id FROM mirrors WHERE name = ?)",
        as_json(Conversation(events=events)),
        HOME[1:],
    )
    english = texts(server.page(f"{HOME}/pull/6"), ".says")[: len(kinds)]
    assert [k for k, said in zip(kinds, english, strict=True) if "calls" in said] == [Kind.OTHER]
    chinese = texts(server.page(f"{HOME}/pull/6", headers=CHINESE), ".says")[: len(kinds)]
    assert set(re.findall("[A-Za-z]+", " ".join(chinese))) == {"main", "topic", "Copilot"}


@pytest.mark.parametrize(
    ("number", "sign", "summary"),
    [
        (3, "cross", "0 of 2 checks passed · 2 failed"),
        (4, "dot", "1 of 2 checks passed · 1 running"),
        (5, "skip", "All checks were skipped"),
    ],
)
def test_only_checks_that_passed_get_a_tick(server, number, sign, summary):
    moved = server.get(f"{HOME}/pull/{number}/checks").headers["Location"]
    path, _, anchor = moved.partition("#")
    checks = server.page(path).find(id=anchor)
    assert checks.find_parent("li").use["href"] == f"#i-{sign}"
    assert texts(checks, "summary") == [summary]


@pytest.mark.parametrize(("start", "index"), [("", -1), ("?page=2", 0)])
def test_an_anchor_on_another_page_is_a_link_to_that_page(server, made, start, index):
    anchor = f"issuecomment-{made.comments[index]}"
    [link] = server.page(f"{HOME}/pull/2{start}").find_all(id=anchor)
    path, _, kept = link["href"].partition("#")
    [comment] = server.page(path).find_all(id=kept)
    assert texts(comment, ".document") == [f"Remark {index % 205}"]


@pytest.mark.parametrize("tab", ["", "/files"])
def test_a_reply_has_each_of_githubs_anchors(server, made, tab):
    page = server.page(f"{HOME}/pull/1{tab}")
    comment = page.find(id=f"discussion_r{made.reply}")
    assert texts(comment, ".document") == ["It follows one."]
    assert comment.find(id=f"r{made.reply}")
    assert comment.find(id=f"pullrequestreview-{made.wrapper}")


def files(page):
    return texts(page, ".file > header h3")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("pull/1/files/{second}", ["one", "two"]),
        ("pull/1/files/{second:.7}", ["one", "two"]),
        ("pull/1/files/{dropped}", ["dropped", "one"]),
        ("pull/1/files/{first}..{third}", ["three", "two"]),
        ("pull/1/files/{second}..HEAD", ["three"]),
        ("pull/1/changes/BASE..{first}", ["one"]),
        ("pull/1/changes/{second}", ["two"]),
        ("pull/1/commits/{second}", ["two"]),
        ("-/merge_requests/1/diffs?commit_id={second}", ["two"]),
        ("merge_requests/1/diffs?start_sha={first}", ["three", "two"]),
    ],
)
def test_part_of_the_changes(server, made, path, expected):
    page = server.page(f"{HOME}/{path.format(**made.commits)}")
    assert (files(page), page.select(".unapplied")) == (expected, [])
    assert texts(page, ".proposal .count")[1:] == ["3", "3"]
    raw = server.fetch(page.select_one("a[href$='.diff']")["href"]).text
    assert re.findall(r"^\+\+\+ b/(.*)", raw, re.MULTILINE) == expected
    assert files(server.page(page.select_one(".chosen-range > a")["href"])) == [
        "one",
        "three",
        "two",
    ]


@pytest.mark.parametrize("commit", ["{other}", "{base}", "0000000", "main", "{first}..", "..."])
def test_a_commit_that_is_not_part_of_it_is_not_shown_as_such(server, made, commit):
    server.fetch(f"{HOME}/pull/1/files/{commit.format(**made.commits)}", 404)


def test_another_commit_leads_to_its_own_page(server, made):
    moved = server.fetch(f"{HOME}/pull/1/commits/{made.commits['other']}?w=1", 302)
    assert moved.headers["Location"] == f"{HOME}/-/commit/{made.commits['other']}?w=1"


def test_a_review_links_the_changes_as_they_were_then(server):
    links = server.page(f"{HOME}/pull/1").select(".reviewed")
    shown = [files(server.page(link["href"])) for link in links[:2]]
    assert shown == [["dropped", "one"], ["one", "two"]]


@pytest.mark.parametrize(
    "path",
    [
        "pull/1?timeline_page=2",
        "pull/1/commits?author=x",
        "pull/1/files?file-filters[]=.c",
        "pull/3/checks?check_run_id=5",
        "-/merge_requests/1/diffs?diff_id=9",
    ],
)
def test_an_argument_that_is_not_applied_is_named(server, path):
    page = server.page(f"{HOME}/{path}", follow_redirects=True)
    assert texts(page, ".unapplied code") == [path.partition("?")[2]]


def test_gitlab_without_a_token_gives_the_count_and_claims_no_more(server, publish, upstream):
    with GitLabApi(upstream) as api:
        request = api.open({"file": "1\n"}, reviewers=[gitlab_user("reader")])
        request.comment("One")
        request.comment("Two")
        request.system("approved this merge request", "reader")
        page = server.page(f"/{publish(upstream, *api.options)}/-/merge_requests/1")
    assert texts(page, ".proposal [aria-current]") == ["Conversation 2"]
    assert "only to a token" in page.text
    assert not page.select(".standing")
    assert "participant" not in page.text
