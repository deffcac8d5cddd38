"""A repository, its branches, tags and git refs, through the unmodified PyGithub."""

import re

import github
import pytest

from tests.support.odd import BRANCHES
from tests.support.repos import Repo, git
from tests.support.unpack import files_from_git, files_of, top_folder

ODD = "/api/v3/repos/acme/odd"


def as_json(name):
    return name.replace("\udce9", "\ufffd")


def test_a_repository(odd_repo, server, odd):
    assert (odd_repo.full_name, odd_repo.name, odd_repo.owner.login) == ("acme/odd", "odd", "acme")
    assert (odd_repo.default_branch, odd_repo.private) == ("main", False)
    assert odd_repo.permissions.pull
    assert not odd_repo.permissions.push
    server.fetch(odd_repo.html_url)
    for address in (odd_repo.clone_url, odd_repo.ssh_url):
        assert odd.git("rev-parse", "main") in git("ls-remote", address, "main").decode()


@pytest.mark.parametrize("root", ["/api/v3", "/api.github.com", "/ghe.example.org:8443/api/v3"])
def test_every_url_is_below_the_base_that_the_client_used(connect, server, odd, root):
    repo = connect(root, per_page=7).get_repo("acme/odd")
    assert repo.get_branches().totalCount == len(list(repo.get_branches())) == len(BRANCHES)
    tag = odd.git("rev-parse", "v1.0")
    routes = ("", "/commits", "/commits/x", "/branches/x", "/tags", "/git/refs/tags", "/contents")
    for route in (*routes, "/readme", f"/git/tags/{tag}", "/git/trees/main"):
        response = server.fetch(f"{root}/repos/acme/odd{route}")
        urls = re.findall(r'"(\w+://[^"]*)"', response.text)
        assert urls
        bases = tuple(server.url + base for base in (f"{root}/", "/acme/odd", "/-/", "/?"))
        owners_page = f"{server.url}/acme"
        assert {url for url in urls if not url.startswith(bases)} <= {owners_page}


def test_urls_keep_a_proxys_prefix(shared):
    with shared.serve(FORGE_PUBLIC_URL="https://example.org/forge") as server:
        response = server.fetch(f"/forge{ODD}/branches")
    base = f"https://example.org/forge{ODD}"
    assert response.links["next"]["url"] == f"{base}/branches?page=2"
    assert response.json()[0]["commit"]["url"].startswith(f"{base}/commits/")


def test_branches(odd_repo, odd):
    listed = {each.name: each.commit.sha for each in odd_repo.get_branches()}
    expected = odd.refs("refs/heads").items()
    assert list(listed.items()) == [(as_json(ref.split("/", 2)[2]), tip) for ref, tip in expected]
    for name in ("a/b", "a%2Fb", "a#1", "功能/登录", "both", "far-future", "epoch"):
        assert odd_repo.get_branch(name).commit.sha == listed[name]
    assert odd_repo.get_branch("gbk").commit.commit.author.name == "张三"
    with pytest.raises(github.GithubException, match="Branch not found") as refusal:
        odd_repo.get_branch("v1.0")
    assert refusal.value.status == 404


def test_pagination(server):
    def pages(query):
        response = server.fetch(f"{ODD}/branches?{query}")
        links = response.links.items()
        return len(response.json()), {rel: link["url"].partition("?")[2] for rel, link in links}

    assert pages("") == (30, {"next": "page=2", "last": "page=2"})
    assert pages("page=2") == (4, {"prev": "page=1", "first": "page=1"})
    numbers = {"prev": 1, "next": 3, "last": 4, "first": 1}
    middle = {rel: f"per_page=10&page={number}" for rel, number in numbers.items()}
    assert pages("per_page=10&page=2") == (10, middle)
    assert pages("per_page=1000") == (34, {})
    assert pages("page=99999999999999999999")[0] == pages("protected=true")[0] == 0


def test_tags_come_by_version_and_only_those_of_commits(odd_repo, odd):
    tags = list(odd_repo.get_tags())
    assert [tag.name for tag in tags] == ["v1.0", "1.0", "u/1", "both"]
    for tag in tags:
        assert tag.commit.sha == odd.git("rev-parse", f"tags/{tag.name}^{{}}")


def test_git_refs_are_those_of_git(odd_repo, odd):
    listed = [f"{ref.object.sha} {ref.object.type}\t{ref.ref}" for ref in odd_repo.get_git_refs()]
    assert listed == as_json(odd.git("for-each-ref")).split("\n")


@pytest.mark.parametrize(
    "prefix", ["", "h", "heads", "heads/x", "heads/u", "heads/under_", "heads/a%", "tags/u", "t/"]
)
def test_matching_refs(odd_repo, odd, prefix):
    expected = [as_json(ref) for ref in odd.refs() if ref.startswith(f"refs/{prefix}")]
    assert [ref.ref for ref in odd_repo.get_git_matching_refs(prefix)] == expected


def test_one_ref_or_all_that_start_so(odd_repo, odd, server):
    assert odd_repo.get_git_ref("heads/a/b").object.sha == odd.git("rev-parse", "a/b")
    assert server.fetch(f"{ODD}/git/refs/heads/x").json()["ref"] == "refs/heads/x"
    assert server.fetch(f"{ODD}/git/refs/heads/caf%E9").json()["ref"] == "refs/heads/caf\ufffd"
    assert len(server.fetch(f"{ODD}/git/refs/heads/x.").json()) == 3
    assert len(server.fetch(f"{ODD}/git/refs/heads").json()) == len(BRANCHES)
    assert [ref.ref for ref in odd_repo.get_git_matching_refs("heads/a/")] == ["refs/heads/a/b"]
    for route in ("ref/heads/x.", "ref/heads", "ref/x", "refs/heads/absent", "refs/heads/%FF"):
        assert server.fetch(f"{ODD}/git/{route}", 404).json()["message"] == "Not Found"


def test_names_longer_than_an_index_holds(connect, publish, upstream):
    stem = "/".join(["n" * 100] * 3)
    upstream.set_many({f"refs/heads/{stem}{end}": "main" for end in ("a1", "a2", "b")})
    found = connect().get_repo(publish(upstream)).get_git_matching_refs(f"heads/{stem}a")
    assert [ref.ref[-2:] for ref in found] == ["a1", "a2"]


def test_a_pull_requests_head(connect, publish, upstream):
    head = upstream.commit("topic")
    upstream.set_many({"refs/pull/3/head": head, "refs/heads/topic": None})
    repo = connect().get_repo(publish(upstream, "--pulls"))
    assert repo.get_git_ref("pull/3/head").object.sha == head
    assert repo.get_commit("refs/pull/3/head").sha == head


def test_an_annotated_tag_leads_to_its_commit(odd_repo, odd, server):
    ref = odd_repo.get_git_ref("tags/v1.0")
    tag = odd_repo.get_git_tag(ref.object.sha)
    assert (tag.tag, tag.message, tag.tagger.name) == ("v1.0", "Release 1.0\n", "Tester")
    assert tag.url == ref.object.url
    assert server.fetch(tag.object.url).json()["sha"] == odd.git("rev-parse", "main")
    for wrong in (tag.object.sha, "f" * 40, "v1.0"):
        server.fetch(f"{ODD}/git/tags/{wrong}", 404)
    for name in ("tree-only", "blob-only"):
        target = odd_repo.get_git_ref(f"tags/{name}").object
        assert server.fetch(target.url).json()["sha"] == odd.git("rev-parse", name)


@pytest.mark.parametrize(("kind", "suffix"), [("tarball", "tar.gz"), ("zipball", "zip")])
def test_archives(odd_repo, odd, server, kind, suffix):
    for ref in ("a#1", "v1.0", None):
        link = odd_repo.get_archive_link(kind, *filter(None, [ref]))
        assert link.startswith(f"{server.url}/acme/odd/legacy.{suffix}/")
        archive = server.fetch(link).content
        assert top_folder(archive) == "acme-odd-" + odd.git("rev-parse", ref or "main")[:7]
        assert files_of(archive) == files_from_git(odd, ref or "main")
    both = next(tag for tag in odd_repo.get_tags() if tag.name == "both")
    archive = server.fetch(getattr(both, f"{kind}_url"), follow_redirects=True).content
    assert files_of(archive) == files_from_git(odd, "tags/both")


def test_a_private_mirror(connect, publish, shared, server, upstream):
    name = publish(upstream, "--private")
    token = shared.run("token", "create", "pygithub", "--mirror", name).strip()
    with pytest.raises(github.UnknownObjectException):
        connect().get_repo(name).get_branch("main")
    repo = connect(token=token).get_repo(name)
    assert repo.private
    assert repo.get_contents("f", "main").decoded_content == b"1\n"
    url = f"/api/v3/repos/{name}/tarball"
    assert server.fetch(url, 404).content == server.fetch("/api/v3/repos/a/b/tarball", 404).content
    for scheme in ("token", "Bearer"):
        server.fetch(url, headers={"Authorization": f"{scheme} {token}"}, follow_redirects=True)
    server.fetch(f"{url}?access_token={token}", follow_redirects=True)


def test_errors(server, publish, tmp_path):
    def message(url, status):
        body = server.fetch(url, status).json()
        assert body["status"] == str(status)
        return body["message"]

    for url in ("/api/v3/repos/no/such", "/api/v3/graphql", f"{ODD}/issues", "/api.github.com"):
        assert message(url, 404) == "Not Found"
    assert message(f"{ODD}/tags?per_page=many", 400) == "per_page is invalid"
    assert server.delete(f"{ODD}/git/refs/heads/x").json()["message"] == "Method Not Allowed"
    empty = "/api/v3/repos/" + publish(Repo(tmp_path / "empty.git"))
    for route in ("commits", "commits/main", "git/refs", "git/ref/heads/main", "git/trees/main"):
        assert message(f"{empty}/{route}", 409) == "Git Repository is empty."
    assert message(f"{empty}/contents", 404) == "This repository is empty."
    assert server.fetch(f"{empty}/branches").json() == server.fetch(f"{empty}/tags").json() == []
