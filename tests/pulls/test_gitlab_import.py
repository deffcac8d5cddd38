"""Merge requests, from a stand-in GitLab to the real server's pages."""

import pytest

from tests.support.gitlab_api import HOME, TOKEN, GitLabApi, iso, label, user
from tests.support.hosts import http_host
from tests.support.repos import APRIL_2023, Repo
from tests.support.rest import Reply, pass_the_reset
from tests.support.site import text_of


def numbered(**changed):
    return "".join(f"{changed.get(f'n{n}', f'line {n}')}\n" for n in range(1, 41))


@pytest.fixture
def api(upstream, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    upstream.commit(files={"list.txt": numbered()})
    with GitLabApi(upstream) as api:
        yield api


class Mirrored:
    def __init__(self, name, shared, server, api):
        self.name, self.forge, self.server, self.api = name, shared, server, api

    def sync(self):
        """Returns the requests that it took."""
        self.api.requests.clear()
        self.forge.run("sync", self.name)
        return self.api.requests

    def page(self, tail=1):
        return self.server.page(f"/{self.name}/-/merge_requests/{tail}")

    def texts(self, selector, tail=1):
        return [text_of(each) for each in self.page(tail).select(selector)]

    def entries(self, number=1):
        """The timeline's one-line entries, without their times and lists."""
        page = self.page(number)
        for extra in page.select(".says time, .says .pushed, .says .checks"):
            extra.extract()
        return [text_of(each) for each in page.select(".says")]

    def listing(self):
        return self.server.page(f"/{self.name}/-/merge_requests?state=all")

    def titles(self):
        return [each.text for each in self.listing().select(".row .title")]

    def end_pause(self):
        self.api.remaining = 10**6
        pass_the_reset(self.forge)


@pytest.fixture
def mirror(api, publish, shared, server):
    names = []

    def add(token=("--api-token-env", "API_TOKEN"), options=api.options):
        names.append(publish(api.repo, *options, *token))
        mirrored = Mirrored(names[-1], shared, server, api)
        mirrored.sync()
        return mirrored

    yield add
    for name in names:  # its API is about to go
        shared.run("remove", name)


def rows(element):
    return [row.select("td")[2].text.rstrip("\n") for row in element.select("tr")]


def test_every_field_of_a_merged_request(api, mirror, shared):
    request = api.open(
        {"list.txt": numbered(n5="five")},
        title="Spell out five",
        description="It is **clearer**.",
        labels=[label("docs", "#D9534F")],
        assignees=[user("keeper")],
        reviewers=[user("reader"), user("absent")],
        milestone={"title": "1.0"},
    )
    request.event("label", action="add", label=label("docs"))
    request.event("label", action="add", label=None)
    request.event("milestone", action="add", milestone={"title": "1.0"})
    request.comment("Preview is ready.", "project_7_bot_1a2b")
    request.system("approved this merge request", "reader")
    request.pipeline("success", lint="success", deploy="manual")
    merge = request.merge()
    site = mirror()
    page = site.page()
    assert "Spell out five" in page.title.text
    assert "keeper merged 1 commit into main from topic-1" in text_of(page)
    assert page.select_one("#description strong").text == "clearer"
    assert site.entries() == [
        "Tester added 1 commit",
        "keeper added the label docs",
        "keeper added this to the milestone 1.0",
        "reader approved these changes View reviewed changes",
        f"keeper merged commit {merge[:8]} into main",
    ]
    assert site.texts(".comment header .role") == ["Author", "bot"]
    assert site.texts(".checks li") == ["lint", "deploy"]
    assert [each["title"] for each in page.select(".standing")] == ["Approved", "Review requested"]
    assert [list(each.stripped_strings)[-1] for each in page.select(".sidebar section")[1:4]] == [
        "keeper",
        "docs",
        "1.0",
    ]
    assert page.select_one(".sidebar .label rect")["fill"] == "#d9534f"
    assert page.find("a", href=f"{HOME}/-/merge_requests/1")
    assert {each.token for each in api.requests} == {TOKEN}
    assert shared.files_holding(TOKEN) == []


def test_states(api, mirror):
    api.open(draft=True)
    api.open().close()
    api.open(state="locked")
    api.open(state="merged")  # very old ones have neither a time nor a user
    site = mirror()
    states = [each["title"] for each in site.listing().select(".row .state")]
    assert states == ["Merged", "Open", "Closed", "Draft"]
    assert site.entries(2) == ["keeper closed this"]
    assert "Change 4" in site.page(4).title.text


def test_threads_stand_on_lines_from_git(api, mirror):
    request = api.open({"list.txt": numbered(n5="fiev", n20="twenty")})
    gone = request.thread("A typo.", "list.txt", new=5)
    request.reply(gone, "Fixed.")
    kept = request.thread("Why a word?", "list.txt", new=20, first=19)
    removed = request.thread("This was fine.", "list.txt", old=20)
    whole = request.thread("Rename this file.", "list.txt")
    request.thread("A general question.")
    files = {"list.txt": numbered(n5="five", n20="twenty")}
    request.push(files, moving=[kept, removed, whole])
    request.resolve(gone)
    request.reply(gone, "changed this line in version 2 of the diff", system=True, resolvable=False)
    site = mirror()
    threads = site.page().select(".thread")
    assert [text_of(each.summary) for each in threads] == [
        "list.txt Outdated Resolved 2 comments",
        "list.txt lines 19 to 20",
        "list.txt",
        "list.txt the whole file",
        "Thread",
    ]
    assert [rows(each)[-1:] for each in threads] == [["+fiev"], ["+twenty"], ["-line 20"], [], []]
    assert site.texts(".resolution") == ["keeper marked this conversation as resolved."]
    assert site.entries() == ["Tester added 1 commit"] * 2
    assert site.texts(".edited") == []
    placed = {
        text_of(remarks.select_one(".document")): rows(remarks.find_previous("table"))[-1]
        for remarks in site.page("1/diffs").select(".remarks")
    }
    assert (placed["Why a word?"], placed["This was fine."]) == ("+twenty", "-line 20")


@pytest.mark.parametrize("is_served", [True, False])
def test_lines_that_were_force_pushed_away_come_from_the_api(api, mirror, is_served):
    request = api.open({"a": "1\n", "list.txt": numbered(n5="five", n20="twnety")})
    request.thread("A typo.", "list.txt", new=20)
    request.thread("This was fine.", "list.txt", old=5)
    request.push({"list.txt": numbered(n20="twenty")}, force=True)
    if not is_served:
        api.before = lambda asked: Reply({}, 500) if "/versions/" in asked.path else None
    shown = [rows(each)[-2:] for each in mirror().page().select(".thread")]
    expected = [["-line 20", "+twnety"], [" line 4", "-line 5"]]
    assert shown == (expected if is_served else [[], []])


@pytest.mark.parametrize(
    ("line", "span", "replaced"),
    [
        (20, "-0+0", ["twenty"]),
        (20, "-1+2", ["line 19", "twenty", "line 21", "line 22"]),
        (20, "-5+0", [*(f"line {n}" for n in range(15, 20)), "twenty"]),  # above its hunk
        (12, "-0+0", ["line 12"]),  # between the hunks
    ],
)
def test_a_suggestion_counts_from_its_line(api, mirror, line, span, replaced):
    request = api.open({"list.txt": numbered(n5="five", n20="twenty")})
    request.thread(f"```suggestion:{span}\nbetter\n```", "list.txt", new=line)
    suggestion = mirror().page().select_one(".thread .document")
    assert [row.text for row in suggestion.select(".suggested-out")] == [f"-{n}" for n in replaced]
    assert suggestion.select_one(".suggested-in").text == "+better"


def test_system_notes_become_events(api, mirror):
    said = {
        "assigned to @a, @b, and @c.d": ["assigned a, b, c.d"],
        "requested review from @a and removed review request for @b": [
            "requested a review from a",
            "withdrew the request for a review from b",
        ],
        r"changed title from **{-Fix-} a\_b** to **{+Mend+} a\_b**": [
            "changed the title from Fix a_b to Mend a_b"
        ],
        '<p>changed title from <code class="idiff">a</code> to <code class="idiff">'
        r'a<span class="idiff addition"> \&lt;{+b+}</span></code></p>': [
            r"changed the title from a to a \<{+b+}"
        ],
        "changed target branch from `old` to `main`": [
            "changed the target branch from old to main"
        ],
        "marked this merge request as **draft** from 1234abcd": ["marked this as a draft"],
        "marked this merge request as **ready**": ["marked this as ready for review"],
        "locked the discussion in this merge request": ["locked the conversation"],
        "unlocked this merge request": ["unlocked the conversation"],
        "deleted source branch `topic-1`": ["deleted the branch topic-1"],
        "mentioned in merge request !2": ["mentioned this !2"],
        "closed": ["closed this"],
        "did something **new**\n\nat length": ["did something new"],
    }
    request = api.open()
    for body in said:
        request.system(body)
    request.event("state", state="frozen")
    expected = [f"keeper {entry}" for entries in said.values() for entry in entries]
    assert mirror().entries() == [*expected, "keeper did something that the upstream calls frozen"]


@pytest.mark.parametrize(
    ("by", "body"),
    [
        ("reader", "unapproved this merge request"),
        ("writer", "reset approvals from @other and @reader by pushing to the branch"),
    ],
)
def test_a_withdrawn_approval_does_not_stand(api, mirror, by, body):
    request = api.open()
    request.system("approved this merge request", "reader")
    request.system("approved this merge request", "keeper")
    request.system(body, by)
    standings = mirror().page().select(".standing")
    assert [each["title"] == "Approved" for each in standings] == [False, True]


def test_a_forced_push_names_who_pushed(api, mirror):
    request = api.open({"a": "1\n"})
    old, new = request.push({"a": "2\n"}), request.push({"a": "3\n"}, force=True)
    request.lists["versions"].pop()
    pushes = [entry for entry in mirror().entries() if "→" in entry]
    assert pushes == [f"writer force-pushed topic-1 · {old[:8]} → {new[:8]}"]


def test_what_only_the_token_may_see_is_never_shown(api, mirror, server):
    request = api.open({"a": "1\n"})
    request.comment("In the open.")
    request.comment("unpublished one", internal=True)
    request.comment("unpublished two", confidential=True)
    request.reply(request.thread("unpublished three", internal=True), "unpublished", internal=True)
    request.system("mentioned in issue group/unpublished#4")
    request.system("mentioned in wiki page [wiki_page:group/unpublished:home]")
    request.system("marked this merge request as blocked by unpublished!3")
    site = mirror()
    project = site.name.replace("/", "%2F")
    notes = server.fetch(f"/api/v4/projects/{project}/merge_requests/1/notes").json()
    assert [note["body"] for note in notes] == ["In the open."]
    assert site.texts("[aria-label='This pull request'] .count")[0] == "1"
    assert "unpublished" not in str(site.page())


def test_without_a_token_and_then_with_one(api, mirror, shared):
    request = api.open({"a": "1\n"}, description="Public.")
    request.comment("Needs a token.")
    request.pipeline("failed", unit="failed")
    site = mirror(token=())
    assert 401 not in api.statuses
    assert site.texts(".comment .document") == ["Public."]
    assert site.texts(".checks li") == ["Pipeline #90"]
    assert "only to a token" in text_of(site.page())
    shared.run("edit", site.name, "--api-token-env", "API_TOKEN")
    site.sync()
    assert site.texts(".comment .document") == ["Public.", "Needs a token."]
    assert site.texts(".checks li") == ["unit"]
    assert "only to a token" not in text_of(site.page())


def test_a_wrong_token_is_reported_and_git_goes_on(api, mirror, shared, monkeypatch):
    api.open()
    site = mirror()
    monkeypatch.setenv("API_TOKEN", "revoked")
    tip = api.repo.commit()
    assert "401" in shared.fail("sync", site.name)
    assert shared.served_refs(site.name)["refs/heads/main"] == tip
    assert "refused access" in text_of(site.listing())
    assert site.titles() == ["Change 1"]


@pytest.mark.parametrize("token", [(), ("--api-token-env", "API_TOKEN")])
def test_nothing_new_costs_five_requests_at_most(api, mirror, token):
    api.largest_page = 3
    for status in ("running", "success", "failed") * 3:
        api.open().pipeline(status)
    site = mirror(token=token)
    for _ in range(4):
        # The project itself is asked for by a sync that names its mirror, not by the import.
        asked = [each for each in site.sync() if each.path != api.project_path]
        assert 1 <= len(asked) <= 5
        assert api.statuses[-len(asked)] == 304


def test_changes_that_do_not_move_the_list_are_followed(api, mirror):
    request = api.open({"a": "1\n"})
    request.comment("Regretted.")
    note, thread = request.comment("Frist."), request.thread("Hm.", "a", new=1)
    request.reply(thread, "Yes?")
    site = mirror()

    def follow(selector):
        site.sync()
        return site.texts(selector)

    request.edit(note, "First.")
    request.edit(thread["notes"][0], "Hmm.")
    assert follow(".comment:has(.edited) .document") == ["First.", "Hmm."]
    request.discussions.pop(0)
    assert follow(".comment .document")[1:] == ["First.", "Hmm.", "Yes?"]
    request.resolve(thread)
    assert follow(".thread .badge") == ["Resolved"]
    request.resolve(thread, None, resolved=False)
    assert follow(".thread .badge, .thread .edited") == []
    request.pipeline("running", unit="running")
    request.update(title="Retitled")
    assert follow(".checks summary") == ["1 check is running"]
    request.pipeline("failed", unit="failed")
    assert follow(".checks summary") == ["1 check failed"]
    request.pipeline("success", unit="success")
    assert follow(".checks summary") == ["1 check passed"]
    assert site.titles() == ["Retitled"]


def test_a_deleted_request_leaves_only_its_commits(api, mirror):
    api.open({"a": "1\n"}, title="Spam").comment("More spam.")
    api.open()
    site = mirror()
    api.merge_requests.clear()
    site.sync()
    page = text_of(site.page())
    assert "deleted or hidden" in page
    assert "spam" not in page.lower()
    assert len(site.titles()) == 1


def test_a_rate_limit_pauses_and_the_import_resumes(api, mirror, shared):
    for number in range(1, 4):
        api.open().comment(f"On {number}.")
    api.remaining = 11
    site = mirror()
    assert "The import is paused." in text_of(site.listing())
    assert site.texts(".comment .document", 3)[1:] == ["On 3."]
    assert "not been imported yet" in text_of(site.page(1))
    tip = api.repo.commit()
    assert site.sync() == []
    assert shared.served_refs(site.name)["refs/heads/main"] == tip
    site.end_pause()
    assert not [each for each in site.sync() if each.path.endswith("/3/discussions")]
    assert site.texts(".comment .document", 1)[1:] == ["On 1."]
    assert "paused" not in text_of(site.listing())


def test_a_429_in_plain_text_pauses_too(api, mirror):
    api.open()
    api.before = lambda _: Reply(b"Retry later\n", 429, {"Retry-After": 600})
    site = mirror()
    assert "The import is paused." in text_of(site.listing())


@pytest.mark.parametrize("step", [0.125, 0.5, 60])
def test_pages_that_shift_lose_nothing(api, mirror, step):
    api.largest_page = 3
    for number in range(10):
        api.open(updated_at=iso(APRIL_2023 + number * step))

    def shift(_):
        if len(api.requests) == 2 and not api.merge_requests[2].fields["description"]:
            api.merge_requests[2].update(description="Moved to the front.")
            del api.merge_requests[10], api.merge_requests[9]

    api.before = shift
    site = mirror(token=())
    site.sync()
    assert site.titles() == [f"Change {number}" for number in range(8, 0, -1)]


def test_discussions_on_many_pages(api, mirror):
    api.largest_page = 2
    request = api.open()
    for number in range(5):
        request.comment(f"Note {number}")
    assert mirror().texts(".comment .document")[1:] == [f"Note {number}" for number in range(5)]


def test_null_users_and_a_deleted_fork(api, mirror):
    request = api.open({"a": "1\n"}, author=None, source_project_id=None, assignees=None)
    request.comment("By nobody.", None)
    request.comment("By a ghost.", author={"id": 1, "username": "ghost1", "name": "Ghost User"})
    request.event("state", None, state="reopened")
    request.resolve(request.thread("Resolved by nobody."), None)
    site = mirror()
    assert site.texts(".comment header .who") == [*["A deleted user"] * 3, "reader"]
    assert site.entries()[-1] == "A deleted user reopened this"
    assert site.texts(".thread .badge, .resolution") == ["Resolved"]


def test_a_head_whose_ref_is_gone_is_fetched_by_its_id(api, mirror):
    files = {"list.txt": numbered(n5="five")}
    request = api.open(files)
    request.merge(squashed=files)
    api.repo.delete("refs/merge-requests/1/head")
    api.repo.set(f"refs/keep-around/{request.head}", request.head)
    api.open(sha="1" * 40).close()  # this one's commits are gone for good
    site = mirror()
    site.sync()
    assert [row for row in rows(site.page("1/diffs")) if row[0] in "+-"] == ["-line 5", "+five"]
    assert "does not have this pull request's commits" in text_of(site.page(2))


def test_an_older_gitlab_lacks_some_lists(api, mirror):
    request = api.open({"a": "1\n"})
    request.system("merged")
    merge = request.merge()
    api.before = lambda asked: Reply({}, 404) if "resource_" in asked.path else None
    assert mirror().entries()[1:] == [f"keeper merged commit {merge[:8]} into main"]


def test_gitlab_below_a_path(tmp_path, shared, server, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    (tmp_path / "tools/gitlab/team/sub").mkdir(parents=True)
    repo = Repo(tmp_path / "tools/gitlab/team/sub/deep.git")
    repo.commit()
    with http_host(tmp_path) as host, GitLabApi(repo, "team/sub/deep", "/tools/gitlab") as api:
        api.open().comment("Found.")
        shared.run(
            *("add", f"{host.url}/tools/gitlab/team/sub/deep.git", "--name", "below", "--pulls"),
            *("--api-url", f"{api.url}/tools/gitlab/api/v4", "--api-token-env", "API_TOKEN"),
        )
        site = Mirrored("below", shared, server, api)
        site.sync()
    assert site.texts(".comment .document")[1:] == ["Found."]
    shared.run("remove", "below")
