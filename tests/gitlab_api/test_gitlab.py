"""The API, driven by the unmodified python-gitlab."""

import hashlib
import hmac
import json
import sys

import gitlab
import pytest

from tests.support.odd import BRANCHES
from tests.support.repos import APRIL_2023, PROGRAM, Repo, git
from tests.support.tools import run
from tests.support.unpack import files_from_git, files_of, top_folder

TEXT = "".join(f"{n}\n" for n in range(20))


@pytest.fixture
def client(server):
    with gitlab.Gitlab(server.url, private_token="meant-for-the-upstream") as client:
        yield client


@pytest.fixture
def odd_project(client):
    return client.projects.get("ACME/odd")


@pytest.fixture(scope="module")
def history(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("api") / "history.git")
    repo.commit(files={"old": TEXT, "dir/a b.sh": (PROGRAM, "one\n")})
    for n in range(1, 25):
        repo.commit(files={"counter": f"{n}\n"}, at=APRIL_2023 + n * 86400, author=f"Dev{n % 2}")
    repo.git("tag", "-m", "The release", "rel/1.0")
    files = {"old": None, "new": TEXT, "dir/a b.sh": (PROGRAM, "two\n")}
    repo.commit(
        "feature/x", files, message="Move\n\nSigned-off-by: A\nSigned-off-by: B\n", at=2 * 10**9
    )
    repo.commit(files={"late": "1\n"}, at=2 * 10**9)
    shared.run("add", repo, "--name", "group/sub/history", "--description", "Has history")
    return repo


@pytest.fixture
def project(client, history):
    return client.projects.get("group/sub/history")


def test_version_user_and_projects(client, server, project):
    client.auth()
    assert client.user.username == "anonymous"
    assert client.version()[1].startswith("forge-")
    assert (project.name, project.namespace["full_path"]) == ("history", "group/sub")
    assert (project.default_branch, project.visibility) == ("main", "public")
    assert project.http_url_to_repo == f"{server.url}/group/sub/history.git"
    assert client.projects.get(project.id).path_with_namespace == "group/sub/history"
    assert [each.id for each in client.projects.list(search="has history")] == [project.id]
    ids = [each.id for each in client.projects.list(get_all=True, per_page=1)]
    assert len(ids) > 1
    assert ids == sorted(ids, reverse=True)


@pytest.mark.parametrize("options", [{}, {"pagination": "keyset"}, {"regex": "."}])
def test_all_branches_through_each_kind_of_paging(odd_project, options):
    names = [each.name for each in odd_project.branches.list(get_all=True, per_page=7, **options)]
    assert sorted(names) == sorted(name.replace("\udce9", "\ufffd") for name in BRANCHES)


def test_a_branch(odd_project, odd, server):
    for name in ("a/b", "a%2Fb", "a#1", "功能/登录", "x.json", "far-future", "bad-zone"):
        assert odd_project.branches.get(name).commit["id"] == odd.git("rev-parse", f"heads/{name}")
    branch = odd_project.branches.get("gbk")
    assert (branch.default, branch.merged, branch.can_push) == (False, False, False)
    assert branch.commit["author_name"] == "张三"
    assert branch.commit["authored_date"] == "2023-04-27T20:00:00.000+08:00"
    server.fetch(branch.web_url)
    assert [each.name for each in odd_project.branches.list(regex=r"^x\.(zip|tar)$")] == [
        "x.tar",
        "x.zip",
    ]
    assert [each.name for each in odd_project.branches.list(search="^fix$")] == ["Fix", "fix"]
    url = f"/api/v4/projects/{odd_project.id}/repository/branches"
    assert [server.head(f"{url}/{name}").status_code for name in ("x", "y")] == [204, 404]


def test_pagination_headers(server):
    url = "/api/v4/projects/acme%2Fodd/repository/branches"
    response = server.fetch(f"{url}?per_page=10&page=2&sort=name_asc")
    names = ("Page", "Per-Page", "Prev-Page", "Next-Page", "Total", "Total-Pages")
    assert [response.headers[f"X-{name}"] for name in names] == ["2", "10", "1", "3", "34", "4"]
    assert response.links["last"]["url"] == f"{server.url}{url}?per_page=10&page=4&sort=name_asc"
    beyond = server.fetch(f"{url}?per_page=1000&page=2")
    assert (beyond.json(), beyond.headers["X-Per-Page"], beyond.headers["X-Next-Page"]) == (
        [],
        "100",
        "",
    )


def test_tags(project, history, odd_project):
    tag = project.tags.get("rel/1.0")
    assert (tag.message, tag.target) == ("The release", history.git("rev-parse", "rel/1.0"))
    assert tag.commit["id"] == history.git("rev-parse", "rel/1.0^{}")
    listed = odd_project.tags.list(order_by="name", sort="asc")
    assert [each.name for each in listed] == [
        "1.0",
        "blob-only",
        "both",
        "tree-only",
        "u/1",
        "v1.0",
    ]
    assert listed[1].commit is None


def test_commits_and_their_filters(project, history):
    def ids(**filters):
        return [each.id for each in project.commits.list(get_all=True, **filters)]

    def from_git(*arguments):
        return history.git("rev-list", *arguments).split()

    assert ids() == from_git("main")
    assert sorted(ids(query_parameters={"all": "true"})) == sorted(from_git("--all"))
    for span in ("main..feature/x", "main...feature/x"):
        assert ids(ref_name=span) == from_git(span)
    assert ids(query_parameters={"ref_name": "feature/x", "path": "dir"}) == from_git(
        "feature/x", "--", "dir"
    )
    assert ids(author="dev1") == from_git("--author=Dev1", "main")
    assert len(ids(since="2023-05-01T00:00:00Z", until="2023-05-03T23:00:00+02:00")) == 3
    assert ids(ref_name="nope") == []
    [tip] = project.commits.list(
        ref_name="feature/x", page=1, per_page=1, trailers=True, with_stats=True
    )
    assert tip.extended_trailers == {"Signed-off-by": ["A", "B"]}
    assert tip.stats == {"additions": 1, "deletions": 1, "total": 2}


def test_a_commit_with_its_diff_and_refs(project, history):
    commit = project.commits.get("feature/x")
    assert (commit.title, commit.parent_ids) == ("Move", [history.git("rev-parse", "feature/x^")])
    edited, renamed = commit.diff()
    assert (edited["diff"], edited["b_mode"]) == ("@@ -1 +1 @@\n-one\n+two\n", "100755")
    assert (renamed["old_path"], renamed["new_path"], renamed["renamed_file"]) == (
        "old",
        "new",
        True,
    )
    parent = project.commits.get(commit.parent_ids[0][:8])
    assert [ref["name"] for ref in parent.refs()] == ["feature/x", "main", "rel/1.0"]
    assert parent.refs("tag") == [{"type": "tag", "name": "rel/1.0"}]


def test_compare(project):
    result = project.repository_compare("main", "feature/x")
    assert (
        [commit["title"] for commit in result["commits"]] == ["Move"] == [result["commit"]["title"]]
    )
    assert [diff["new_path"] for diff in result["diffs"]] == ["dir/a b.sh", "new"]
    straight = project.repository_compare("main", "feature/x", straight=True, unidiff=True)
    assert straight["diffs"][1]["diff"] == "--- a/late\n+++ /dev/null\n@@ -1 +0,0 @@\n-1\n"
    assert project.repository_compare("main", "main")["compare_same_ref"]


@pytest.mark.parametrize("options", [{}, {"pagination": "keyset"}])
def test_the_tree(odd_project, odd, options):
    entries = odd_project.repository_tree(recursive=True, get_all=True, per_page=4, **options)
    expected = odd.git("ls-tree", "-r", "-t", "-z", "main").split("\0")[:-1]
    assert sorted("{mode} {type} {id}\t{path}".format(**each) for each in entries) == sorted(
        expected
    )
    assert [each["name"] for each in odd_project.repository_tree("docs", "a/b")] == [
        "文档",
        "a b#c%d?.txt",
    ]


def test_a_recursive_tree_may_come_without_pages(odd_project, odd, server):
    url = f"/api/v4/projects/{odd_project.id}/repository/tree?pagination=none&per_page=2"
    whole = server.fetch(f"{url}&recursive=true")
    assert len(whole.json()) == odd.git("ls-tree", "-r", "-t", "-z", "main").count("\0")
    assert "Link" not in whole.headers
    refusal = 'pagination cannot be "none" unless "recursive" is true'
    assert server.fetch(url, 400).json() == {"error": refusal}


def test_a_client_that_prefers_ssh_can_clone(project, history):
    """glab clones from `ssh_url_to_repo` unless it is told otherwise."""
    listed = git("ls-remote", project.ssh_url_to_repo, "main").decode()
    assert listed.split()[0] == history.git("rev-parse", "main")


def test_files_and_blobs(project, history, odd_project):
    file = project.files.get("dir/a b.sh", "main")
    assert (file.decode(), file.size, file.execute_filemode) == (b"one\n", 4, True)
    assert file.content_sha256 == hashlib.sha256(b"one\n").hexdigest()
    assert file.last_commit_id == history.git("rev-list", "--max-parents=0", "main")
    assert project.files.head("dir/a b.sh", "main")["X-Gitlab-Blob-Id"] == file.blob_id
    assert project.files.raw("dir/a b.sh", "feature/x") == b"two\n"
    assert project.repository_raw_blob(file.blob_id) == b"one\n"
    assert project.repository_blob(file.blob_id)["content"] == file.content
    assert odd_project.files.raw("docs/文档/说明.txt") == "你好\n".encode()


def test_archives(project, history):
    tip = history.git("rev-parse", "main")
    default = project.repository_archive()
    assert (default[:2], top_folder(default)) == (b"\x1f\x8b", f"history-main-{tip}")
    assert files_of(default) == files_from_git(history, "main")
    part = project.repository_archive(sha=tip, format="zip", path="dir")
    assert (top_folder(part), list(files_of(part))) == (
        f"history-{tip}-{tip}-dir",
        ["dir", "dir/a b.sh"],
    )


@pytest.mark.parametrize(
    ("url", "status", "body"),
    [
        ("/api/v4/projects/no%2Fsuch", 404, {"message": "404 Project Not Found"}),
        (f"/api/v4/projects/{'9' * 30}", 404, {"message": "404 Project Not Found"}),
        ("/api/v4/groups", 404, {"error": "404 Not Found"}),
        ("/api/v4/user", 401, {"message": "401 Unauthorized"}),
        ("branches/nope", 404, {"message": "404 Branch Not Found"}),
        ("tags/nope", 404, {"message": "404 Tag Not Found"}),
        ("commits/nope", 404, {"message": "404 Commit Not Found"}),
        ("tree?path=nope", 404, {"message": "404 Tree Not Found"}),
        ("files/docs?ref=main", 404, {"message": "404 File Not Found"}),
        ("blobs/abc", 404, {"message": "404 Blob Not Found"}),
        ("compare?from=main&to=nope", 404, {"message": "404 Ref Not Found"}),
        ("archive?sha=nope", 404, {"message": "404 File Not Found"}),
        ("files/WHICH", 400, {"error": "ref is missing"}),
        ("branches?sort=size", 400, {"error": "sort does not have a valid value"}),
        ("branches?regex=(", 400, {"error": "regex is invalid, or takes too long"}),
        ("commits?since=soon", 400, {"error": "since is invalid"}),
        ("commits?path=../x", 400, {"error": "path is invalid"}),
        ("archive?exclude_paths=a", 400, {"error": "exclude_paths is not supported"}),
    ],
)
def test_errors_have_gitlabs_bodies(server, url, status, body):
    url = url if url.startswith("/") else f"/api/v4/projects/acme%2Fodd/repository/{url}"
    assert server.fetch(url, status).json() == body


def test_reading_and_starting_a_pull(forge, upstream):
    for name in ("up", "other"):
        forge.run("add", upstream, "--name", name)
    tokens = {
        name: forge.run("token", "create", name, "--mirror", name).strip()
        for name in ("up", "other")
    }
    url = "/api/v4/projects/other/mirror/pull"
    with forge.serve(FORGE_WEBHOOK_SECRET="s") as server:
        with gitlab.Gitlab(server.url, private_token=tokens["up"]) as client:
            mirror = client.projects.get("up").pull_mirror
            assert (mirror.get().update_status, mirror.get().url) == ("finished", str(upstream))
            mirror.start()
            assert mirror.get().update_status == "scheduled"
        assert server.post(url).status_code == 401
        assert server.post(url, headers={"Private-Token": tokens["up"]}).status_code == 403
        signature = "sha1=" + hmac.new(b"s", b"{}", "sha1").hexdigest()
        assert server.post(url, content=b"{}", headers={"X-Hub-Signature": signature}).json() == 200
        assert server.delete("/api/v4/projects/up/repository/branches/main").status_code == 405


def test_the_command_line_client(server, history):
    def command(*arguments):
        connection = ("--server-url", server.url, "--private-token", "any", "--output", "json")
        return run(sys.executable, "-m", "gitlab", *connection, *arguments)

    project = ("--project-id", "group/sub/history")
    assert [each["name"] for each in json.loads(command("project-branch", "list", *project))] == [
        "feature/x",
        "main",
    ]
    assert len(json.loads(command("project-commit", "list", *project, "--get-all"))) == 26
    assert (
        command("project-file", "raw", *project, "--file-path", "late", "--ref", "main") == b"1\n"
    )
