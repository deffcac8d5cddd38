"""References in commit messages, on mirrors that know their pull requests from git alone."""

from types import SimpleNamespace

import pytest

from tests.support.hosts import http_host
from tests.support.repos import Repo
from tests.support.site import Forge, text_of

UNKNOWN = "e" * 40
SUBJECT = "Fix <b> (#1)，见#2和acme/lib#5"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("references")
    forge = Forge(root / "data")
    with http_host(root) as host:

        def add(path, pull_ref, *options, name=None):
            repo = Repo(root / f"{path}.git")
            first = repo.commit(message=f"Start {path}")
            repo.set(pull_ref, repo.commit("topic"))
            url = f"{host.url}/{path}.git"
            forge.run("add", url, "--name", name or path, "--pulls", *options)
            return repo, first

        app, own = add("acme/app", "refs/pull/1/head")
        _, other = add("acme/lib", "refs/pull/5/head")
        _, secret = add("acme/secret", "refs/pull/5/head", "--private")
        add("fork/tool", "refs/pull/5/head", name="acme/tool")
        lab, _ = add("group/sub/lab", "refs/merge-requests/3/head")
        folder = Repo(root / "folder.git")
        folder.set("refs/pull/1/head", folder.commit(message="#1 #2 acme/lib#5 acme/secret#5"))
        forge.run("add", folder, "--name", "local/folder", "--pulls")
        bodies = {
            "commits": f"{own[:7]} {own} {UNKNOWN} 1234567 acme/lib@{other[:9]} acme/lib@abcdef1",
            "projects": "acme/app#1 ACME/Lib#5 acme/lib#6 acme/none#5 acme/tool#5 fork/tool#5",
            "long": "GH-1 gh-2",
            "secrets": f"acme/secret#5 acme/secret@{secret[:8]} {secret[:8]}",
            "plain": f"!1 @dev docs/api/a.md#1 {host.url}/log?id={own}",
        }
        for branch, body in bodies.items():
            app.commit(branch, message=f"{branch}\n\n{body}")
        app.commit(message=SUBJECT)
        lab.commit(message="Lab\n\n!3 !4 #3 GH-3 group/sub/lab!3 group/sub/other!3")
        forge.run("sync", "acme/app", "group/sub/lab")
        with forge.serve() as server:
            ids = {"own": own, "other": other, "secret": secret}
            yield SimpleNamespace(forge=forge, server=server, host=host.url, app=app, **ids)


def references(site, url, **options):
    page = site.server.page(url, **options)
    assert not page.select("a a")
    return [(a.text, a["href"].replace(site.host, "UP")) for a in page.select("a.reference")]


@pytest.mark.parametrize(
    "page", ["commits/main", "commit/main", "branches", "compare/topic...main"]
)
def test_a_subject_links_into_the_mirror_or_else_to_the_upstream(site, page):
    assert references(site, f"/acme/app/-/{page}") == [
        ("#1", "/acme/app/-/merge_requests/1"),
        ("#2", "UP/acme/app/issues/2"),
        ("acme/lib#5", "/acme/lib/-/merge_requests/5"),
    ]


def test_the_rest_of_a_subject_leads_to_its_commit(site):
    line = site.server.page("/acme/app/-/commits/main").select_one(".row .what p")
    assert text_of(line) == SUBJECT
    commit = f"/acme/app/-/commit/{site.app.git('rev-parse', 'main')}"
    assert {link["href"] for link in line.select(".subject")} == {commit}
    assert [link.text for link in line.select("[rel=nofollow]")] == ["#2"]
    site.server.fetch(line.select_one(".reference")["href"])


def test_commit_ids(site):
    assert references(site, "/acme/app/-/commit/commits") == [
        (site.own[:7], f"/acme/app/-/commit/{site.own}"),
        (site.own[:8], f"/acme/app/-/commit/{site.own}"),
        (UNKNOWN[:8], f"UP/acme/app/commit/{UNKNOWN}"),
        (f"acme/lib@{site.other[:8]}", f"/acme/lib/-/commit/{site.other}"),
        ("acme/lib@abcdef1", "UP/acme/lib/commit/abcdef1"),
    ]


def test_other_projects(site):
    assert dict(references(site, "/acme/app/-/commit/projects")) == {
        "acme/app#1": "/acme/app/-/merge_requests/1",
        "ACME/Lib#5": "/acme/lib/-/merge_requests/5",
        "acme/lib#6": "UP/acme/lib/issues/6",
        "acme/none#5": "UP/acme/none/issues/5",
        "acme/tool#5": "UP/acme/tool/issues/5",  # the mirror of that name copies another project
        "fork/tool#5": "/acme/tool/-/merge_requests/5",
    }


def test_paths_and_addresses_are_no_references(site):
    assert references(site, "/acme/app/-/commit/plain") == []


def test_gitlab_numbers_merge_requests_apart_from_issues(site):
    assert dict(references(site, "/group/sub/lab/-/commit/main")) == {
        "!3": "/group/sub/lab/-/merge_requests/3",
        "!4": "UP/group/sub/lab/-/merge_requests/4",
        "#3": "UP/group/sub/lab/-/issues/3",
        "group/sub/lab!3": "/group/sub/lab/-/merge_requests/3",
        "group/sub/other!3": "UP/group/sub/other/-/merge_requests/3",
    }


def test_an_upstream_with_no_pages_is_not_linked(site):
    assert dict(references(site, "/local/folder/-/commit/main")) == {
        "#1": "/local/folder/-/merge_requests/1",
        "acme/lib#5": "/acme/lib/-/merge_requests/5",
    }


def test_a_private_mirror_looks_like_none_to_those_who_may_not_see_it(site):
    def seen_with(mirror):
        token = site.forge.run("token", "create", f"for-{mirror[5:]}", "--mirror", mirror).strip()
        return references(site, "/acme/app/-/commit/secrets", headers={"PRIVATE-TOKEN": token})

    assert [url for _, url in seen_with("acme/secret")] == [
        "/acme/secret/-/merge_requests/5",
        f"/acme/secret/-/commit/{site.secret}",
    ]
    for seen in (seen_with("acme/lib"), references(site, "/acme/app/-/commit/secrets")):
        assert seen == [
            ("acme/secret#5", "UP/acme/secret/issues/5"),
            (f"acme/secret@{site.secret[:8]}", f"UP/acme/secret/commit/{site.secret[:8]}"),
        ]


def test_githubs_long_form_of_a_number(site):
    assert references(site, "/acme/app/-/commit/long") == [
        ("GH-1", "/acme/app/-/merge_requests/1"),
        ("gh-2", "UP/acme/app/issues/2"),
    ]


def test_links_to_a_mirror_end_when_it_is_made_private(site):
    def target():
        return dict(references(site, "/acme/app/-/branches"))["acme/lib#5"]

    assert target() == "/acme/lib/-/merge_requests/5"
    site.forge.run("edit", "acme/lib", "--private")
    try:
        assert target() == "UP/acme/lib/issues/5"
    finally:
        site.forge.run("edit", "acme/lib", "--public")
