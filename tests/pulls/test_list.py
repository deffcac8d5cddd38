"""The list of pull requests: GitHub's searches, GitLab's arguments, and what its links keep."""

from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forge.web.pulls.terms import Term, split
from tests.support.github_api import GitHubApi, label, user
from tests.support.repos import Repo
from tests.support.site import text_of

LIST, FROM_GIT = "/acme/listed/-/merge_requests", "/acme/heads/-/merge_requests"
DAY = 86400
QUOTED = 'say "hi", twice'


def add_pulls(api):
    bug, docs = label("bug"), label("good docs")
    merged = api.open(5, title="Fix the `inflate` window", labels=[bug], milestone={"title": "1.3"})
    merged.review("APPROVED", by="reviewer")
    merged.check_runs.append({"name": "CI", "status": "completed", "conclusion": "success"})
    api.tick(40 * DAY)
    closed = api.open(12, title="Window: fix inflate", labels=[bug, docs], user=user("other"))
    for _ in range(3):
        closed.comment("No.", "critic")
    closed.close()
    api.tick(DAY)
    merged.merge(api.repo.commit("release"))
    api.open(50, title="Revert #5", draft=True, labels=[label(QUOTED)], assignees=[user("other")])
    asked = api.open(112, title="docs: -Wall", labels=[docs], requested_reviewers=[user("critic")])
    asked.review("CHANGES_REQUESTED", "Not yet.", by="reviewer")
    api.open(120, title="Bump 12 things", user=user("dependabot[bot]"))
    return merged.fields["merge_commit_sha"]


@pytest.fixture(scope="module", autouse=True)
def merge_id(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("listed") / "up.git")
    repo.commit()
    with GitHubApi(repo) as api:
        merge_id = add_pulls(api)
        shared.run("add", repo, "--name", "acme/listed", *api.options)
    for number in range(200, 225):
        author = "Ana de Souza" if number % 10 else "Ana"
        head = repo.commit("topic", message="Port de Souza's change", author=author)
        repo.set(f"refs/pull/{number}/head", head)
    shared.run("add", repo, "--name", "acme/heads", "--pulls", "--api", "none")
    return merge_id


def numbers(page):
    return [int(a["href"].rpartition("/")[2]) for a in page.select(".row .title")]


def named(page):
    return [text_of(each) for each in page.select(".unapplied code")]


def choices(page):
    """The tab, the search and the sort that the page shows."""
    tab, sort = page.select_one(".tabs [aria-current]"), page.select_one(".sort [aria-current]")
    return tab.contents[0].strip(), page.select_one("[name=search]")["value"], text_of(sort)


def submit(server, page, typed):
    fields = {each["name"]: each["value"] for each in page.select(".toolbar form input")}
    return server.page(LIST, params=fields | {"search": typed})


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("#5", [5, 50]),
        ("!5", [5, 50]),
        ("GH-12", [12, 120]),
        ("＃１２", [12, 120]),
        ("12", [12, 120, 112]),
        ("112 sort:created-asc", [112]),
        ("12 sort:updated-asc", [12, 112, 120]),
        ("is:pr", [120, 112, 50, 12, 5]),
        ("is:draft", [50]),
        ("draft:false is:open", [120, 112]),
        ("-is:draft -is:closed", [120, 112]),
        ("is:closed", [12, 5]),
        ("state:closed is:unmerged", [12]),
        ("is:unmerged", [120, 112, 50, 12]),
        ("is:open is:merged", []),
        ("-label:bug", [120, 112, 50]),
        ("no:label", [120]),
        ('label:bug label:"good docs"', [12]),
        ("label:bug,'good docs'", [112, 12, 5]),
        ('-label:bug,"good docs"', [120, 50]),
        (r'label:"say \"hi\", twice"', [50]),
        ("author:dependabot", [120]),
        ("author:app/dependabot", [120]),
        ("author:app/other", []),
        ("-author:app/dependabot -author:Other", [112, 50, 5]),
        ("author:other author:dependabot[bot]", [120, 12]),
        ("fix inflate", [12, 5]),
        ('"fix inflate"', [12]),
        ('"the inflate window" in:title', [5]),
        ("inflate AND NOT the", [12]),
        ("docs: -Wall", [112]),
        ("head:topic-1", [120, 112, 12]),
        ("base:main -head:topic-1", [50, 5]),
        ("milestone:1.3", [5]),
        ("no:milestone no:assignee", [120, 112, 12]),
        ("assignee:other", [50]),
        ("review:approved status:success", [5]),
        ("review:changes_requested", [112]),
        ("review:none", [120, 50, 12]),
        ("reviewed-by:reviewer", [112, 5]),
        ("review-requested:critic", [112]),
        ("commenter:critic", [12]),
        ("comments:>1", [12]),
        ("comments:1..3 sort:comments-asc", [112, 12]),
        ("sort:comments-desc", [12, 112, 120, 50, 5]),
        ("created:<2023-05-20", [5]),
        ("created:2023-06", [120, 112, 50, 12]),
        ("merged:>=2023-05-20", [5]),
        ("closed:2023-05-20..*", [12, 5]),
        ("updated:<=2022", []),
    ],
)
def test_a_search_means_what_it_does_on_github(server, search, expected):
    page = server.page("/acme/listed/pulls", params={"q": search})
    assert (numbers(page), named(page)) == (expected, [])
    again = server.page(page.select_one(".tabs [aria-current]")["href"])
    assert (numbers(again), choices(again)) == (expected, choices(page))


def test_a_commit_id_finds_the_pull_request_that_it_merged(server, merge_id):
    assert numbers(server.page(LIST, params={"search": merge_id[:7]})) == [5]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("scope=all&utf8=✓&state=opened&first_page_size=20", [120, 112, 50]),
        ("state=closed", [12]),
        ("draft=yes", [50]),
        ("wip=no&state=opened", [120, 112]),
        ("label_name[]=None", [120]),
        ("label_name[]=Any&not[label_name][]=bug", [112, 50]),
        ("or[label_name][]=bug&or[label_name][]=good docs", [112, 12, 5]),
        (urlencode({"label_name[]": QUOTED}), [50]),
        ("not[author_username]=author", [120, 12]),
        ("assignee_username=other", [50]),
        ("assignee_id=Any", [50]),
        ("reviewer_username=critic", [112]),
        ("approved_by_usernames[]=reviewer&merge_user_username=maintainer", [5]),
        ("milestone_title=1.3", [5]),
        ("source_branch=topic-12&target_branch=main", [12]),
        ("merged_after=2023-05-20&created_before=2023-05-20T00:00:00+08:00", [5]),
        ("search=inflate&in=TITLE&sort=merged_at_desc", [5, 12]),
        ("search=inflate&sort=closed_at", [12, 5]),
        ("sort=created&direction=asc", [50, 112, 120]),
    ],
)
def test_an_argument_means_what_it_does_on_gitlab(server, query, expected):
    page = server.page(f"{LIST}?{query}")
    assert (numbers(page), named(page)) == (expected, [])
    assert numbers(server.page(page.select_one(".tabs [aria-current]")["href"])) == expected


@pytest.mark.parametrize(
    "term",
    [
        "is:locked",
        "is:issue",
        "in:body",
        "no:project",
        "author:@me",
        "involves:other",
        "review:required",
        "sort:reactions-+1-desc",
        "created:yesterday",
        "created:2023-13",
        "merged:>9999",
        "comments:many",
        "head:fork:topic",
        "label:docs OR label:none",
        "(label:docs AND author:other)",
    ],
)
def test_a_term_that_cannot_be_applied_is_named_and_the_rest_applies(server, term):
    page = server.page(LIST, params={"search": f"label:bug {term}"})
    assert (numbers(page), named(page)) == ([12, 5], [term])


@pytest.mark.parametrize(
    "argument",
    [
        "state=locked",
        "sort=popularity",
        "direction=up",
        "scope=assigned_to_me",
        "assignee_id=7",
        "milestone_title=Upcoming",
        "draft=perhaps",
        "my_reaction_emoji=star",
        "not[environment]=live",
        "page_after=abc",
    ],
)
def test_an_argument_that_cannot_be_applied_is_named(server, argument):
    page = server.page(f"{LIST}?{argument}")
    assert (numbers(page), named(page)) == ([120, 112, 50], [argument])


def test_terms_past_the_limit_are_named(server):
    search = " ".join(f"-label:{n}" for n in range(20)) + " nowhere"
    page = server.page(LIST, params={"search": search})
    assert (len(numbers(page)), named(page)) == (5, ["nowhere"])


def test_a_search_keeps_the_tab_and_the_sort_unless_it_names_others(server):
    page = submit(server, server.page(f"{LIST}?state=merged&sort=created_asc"), "inflate")
    assert (numbers(page), choices(page)) == ([5], ("Merged", "inflate", "Oldest"))
    page = submit(server, page, "revert")
    assert text_of(page.select_one(".empty a")) == "1 match is in another state."
    page = submit(server, page, "is:open sort:updated-desc revert")
    assert (numbers(page), choices(page)) == ([50], ("Open", "revert", "Recently updated"))
    cleared = server.page(page.select_one(".searched a")["href"])
    assert choices(cleared) == ("Open", "", "Recently updated")


def test_a_click_on_an_author_or_a_label_keeps_the_other_choices(server):
    page = server.page(f"{LIST}?state=closed&sort=created_asc&search=fix")
    for selector, search in (
        (".row .author", "fix author:other"),
        (".row .label", "fix author:other label:bug"),
        (".row .author", "fix label:bug author:other"),
        (".row .label", "fix author:other label:bug"),
        (".labels a:nth-child(2)", 'fix author:other label:bug label:"good docs"'),
        (".labels [aria-current]", 'fix author:other label:"good docs"'),
    ):
        page = server.page(page.select_one(selector)["href"])
        assert (numbers(page), choices(page)) == ([12], ("Closed", search, "Oldest"))


@pytest.mark.parametrize("path", [f"{LIST}?search=revert", f"{LIST}/50"])
def test_a_label_with_quotes_leads_to_its_pull_requests(server, path):
    assert numbers(server.page(server.page(path).select_one("a.label")["href"])) == [50]


def test_the_next_page_and_the_other_language_keep_a_repeated_argument(server):
    page = server.page(f"{FROM_GIT}?or[author_username][]=Ana&or[author_username][]=Ana de Souza")
    assert numbers(server.page(page.select_one("[rel=next]")["href"])) == [204, 203, 202, 201, 200]
    translated = server.page(page.select_one("[hreflang]")["href"])
    assert numbers(translated) == numbers(page)


@pytest.mark.parametrize(
    ("search", "count"),
    [("author:Ana de Souza port", 22), ("author:'Ana de Souza'", 22), ("author:Ana port", 3)],
)
def test_a_name_needs_no_quotes(server, search, count):
    page = server.page(FROM_GIT, params={"search": search})
    assert text_of(page.select_one(".tabs [aria-current]")) == f"All {count}"


def test_what_git_alone_cannot_tell_is_named(server):
    page = server.page(f"{FROM_GIT}?q=is:pr is:open label:bug author:Ana&sort=comments_desc")
    assert numbers(page) == [220, 210, 200]
    assert named(page) == ["sort=comments_desc", "is:open", "label:bug"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("issues?q=is%3Apr+label%3Abug", [12, 5]),
        ("pulls/app/dependabot", [120]),
        ("labels/good%20docs", [112]),
        ("merge_requests?state=merged", [5]),
    ],
)
def test_other_addresses_of_a_list(server, path, expected):
    assert numbers(server.page(f"/acme/listed/{path}", follow_redirects=True)) == expected


def test_a_search_of_issues_is_not_answered_with_pull_requests(server):
    server.fetch("/acme/listed/issues?q=is%3Aissue", 404)


pieces = st.sampled_from([*"\"“”'\\,:()- a", "OR", "NOT", "AND", "label:", "is:"])
values = st.lists(pieces, min_size=1, max_size=5).map("".join).map(str.strip).filter(bool)
words = st.builds(Term, st.just(""), st.tuples(values), st.booleans())
labels = st.builds(Term, st.just("label"), st.tuples(values, values), st.booleans())


@given(st.lists(words | labels, max_size=3))
def test_terms_are_read_back_as_they_were_written(terms):
    assert split(" ".join(map(str, terms))) == terms
