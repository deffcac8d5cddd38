"""Commits, files and git's objects, through the unmodified PyGithub."""

import base64
from datetime import UTC, datetime

import github
import pytest

from tests.support.repos import APRIL_2023, LINK, SUBMODULE, Repo

TEXT = "".join(f"{n}\n" for n in range(200))
LARGE = b"x" * (2**20 + 1)
DAY = 86400
API = "/api/v3/repos/hub/code"


@pytest.fixture(scope="module")
def code(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("code") / "code.git")
    files = {
        "README.md": "The top\n",
        "docs/README.rst": "The docs\n",
        "old": TEXT,
        "doomed": "gone\n",
        "large": LARGE,
        "vast": 11 * LARGE,
        "dir/a b#?.sh": "one\n",
        "dir/to-file": (LINK, "../old"),
        "dir/to-folder": (LINK, "../docs"),
        "dir/to-outside": (LINK, "/etc/passwd"),
        "dir/sub": (SUBMODULE, "1" * 40),
        ".gitmodules": '[submodule "s"]\n\tpath = dir/sub\n\turl = https://example.org/s.git\n',
    }
    repo.commit(files=files)
    for n in range(1, 10):
        repo.commit(files={"counter": f"{n}\n"}, at=APRIL_2023 + n * DAY, author=f"Dev{n % 2}")
    repo.git("tag", "-m", "The release", "rel/1.0", "main~1")
    changes = {"old": None, "new": TEXT, "doomed": None, "dir/a b#?.sh": "two\n"}
    repo.commit("feature/x", changes | {".github/readme.md": "Hub\n"}, message="Move\n\nWhy\n")
    repo.commit("wide", {f"wide/{n:04}": "" for n in range(1001)})
    repo.commit("rel/1.0")
    shared.run("add", repo, "--name", "hub/code")
    return repo


@pytest.fixture
def repo(connect, code):
    return connect(per_page=4).get_repo("hub/code")


def asking_for(form):
    return {"headers": {"Accept": f"application/vnd.github{form}"}}


def test_a_commit(repo, code, server):
    commit = repo.get_commit("feature/x")
    assert [commit.sha, commit.commit.tree.sha, commit.parents[0].sha] == code.git(
        "rev-parse", "feature/x", "feature/x^{tree}", "main"
    ).split()
    assert (commit.commit.message, commit.author) == ("Move\n\nWhy", None)
    assert commit.commit.committer.date == datetime.fromtimestamp(APRIL_2023, UTC)
    assert (commit.stats.additions, commit.stats.deletions, commit.stats.total) == (2, 2, 4)
    files = list(commit.files)
    assert [(each.status, each.filename, each.previous_filename) for each in files] == [
        ("added", ".github/readme.md", None),
        ("modified", "dir/a b#?.sh", None),
        ("removed", "doomed", None),
        ("renamed", "new", "old"),
    ]
    assert files[1].patch == "@@ -1 +1 @@\n-one\n+two"
    for file in files:
        assert server.fetch(file.raw_url).content == code.output("cat-file", "blob", file.sha)
        assert server.fetch(file.contents_url).json()["sha"] == file.sha
    assert repo.get_git_commit(commit.sha).parents[0].message == "Commit 10"


def test_a_commits_files_come_300_a_page(code, server):
    first = server.fetch(f"{API}/commits/wide")
    second = server.fetch(first.links["next"]["url"]).json()
    assert (len(first.json()["files"]), second["files"][0]["filename"]) == (300, "wide/0300")


def test_a_commit_whose_diff_is_refused_still_gives_its_ids(publish, upstream, server):
    tree = upstream.git("rev-parse", "main^{tree}")
    for _ in range(9):  # a billion paths
        tree = upstream.git(
            "mktree", stdin="".join(f"040000 tree {tree}\t{n}\n" for n in range(10)).encode()
        )
    upstream.set("refs/heads/vast", upstream.git("commit-tree", "-p", "main", "-m", "Vast", tree))
    commit = server.fetch(f"/api/v3/repos/{publish(upstream)}/commits/vast").json()
    assert (commit["commit"]["tree"]["sha"], "files" in commit) == (tree, False)


@pytest.mark.parametrize("form", [".3.sha", ".v3.sha", ".sha", ".SHA; charset=utf-8", ".sha, */*"])
def test_a_bare_id(code, server, form):
    tip, url = code.git("rev-parse", "main"), f"{API}/commits/HEAD"
    response = server.fetch(url, **asking_for(form))
    assert (response.text, response.headers["ETag"]) == (tip, f'"{tip}"')
    assert "Accept" in response.headers["Vary"].split(", ")
    for known, status in ((f'"{tip}"', 304), (tip, 304), (f'"{"0" * 40}"', 200)):
        server.fetch(url, status, headers=asking_for(form)["headers"] | {"If-None-Match": known})


@pytest.mark.parametrize("form", ["diff", "patch"])
def test_a_commits_diff_is_the_one_at_its_web_address(code, server, form):
    web = server.fetch(f"/hub/code/commit/{code.git('rev-parse', 'feature/x')}.{form}")
    assert "rename from old" in web.text
    assert server.fetch(f"{API}/commits/heads/feature/x", **asking_for(f".{form}")).text == web.text


def test_each_way_to_name_a_commit(code, server):
    short = code.git("rev-parse", "main~3")[:7]
    for ref in ("heads/rel/1.0", "tags/rel/1.0", "refs/heads/rel/1.0", "main~2", short):
        expected = code.git("rev-parse", f"{ref}^{{}}")
        assert server.fetch(f"{API}/commits/{ref}", **asking_for(".sha")).text == expected
    for ref in ("absent", "f" * 40, code.git("rev-parse", "main:old")):
        refusal = server.fetch(f"{API}/commits/{ref}", 422).json()
        assert refusal["message"] == f"No commit found for SHA: {ref}"


def test_the_list_of_commits(repo, code):
    def listed(**options):
        return [commit.sha for commit in repo.get_commits(**options)]

    everything = code.git("rev-list", "main").split()
    assert listed() == everything
    assert repo.get_commits().totalCount == 10
    assert listed(sha="rel/1.0") == everything[1:]
    assert listed(path="dir/a b#?.sh") == everything[-1:]
    assert listed(author="Dev0") == everything[1:-1:2]
    since, until = (datetime.fromtimestamp(APRIL_2023 + n * DAY, UTC) for n in (2, 7))
    assert listed(since=since, until=until) == everything[2:8]
    with pytest.raises(github.UnknownObjectException):
        listed(sha="absent")


def test_commits_by_their_committer(code, server):
    counts = [
        len(server.fetch(f"{API}/commits?committer={who}").json()) for who in ("tester@", "Dev")
    ]
    assert counts == [10, 0]


def test_a_file(repo, code, server):
    file = repo.get_contents("dir/a b#?.sh")
    assert (file.type, file.name, file.size, file.decoded_content) == (
        "file",
        "a b#?.sh",
        4,
        b"one\n",
    )
    assert file.sha == code.git("rev-parse", "main:dir/a b#?.sh")
    assert server.fetch(file.download_url).text == "one\n"
    assert server.fetch(file.url).json() == file.raw_data
    server.fetch(file.html_url)
    assert repo.get_contents("/new", "feature/x").decoded_content == TEXT.encode()
    for path, ref, message in (("new", "main", "Not Found"), ("old", "no", "for the ref no")):
        with pytest.raises(github.GithubException, match=message) as refusal:
            repo.get_contents(path, ref)
        assert refusal.value.status == 404


def test_a_folder_with_links_and_a_submodule(repo, server):
    listed = repo.get_contents("dir", "heads/rel/1.0")
    assert [each.type for each in listed] == ["file", "file", "symlink", "symlink", "symlink"]
    assert listed[0].decoded_content == b"one\n"  # PyGithub follows the entry's URL for this
    assert {each.name: each.type for each in repo.get_contents("")}["dir"] == "dir"
    assert len(repo.get_contents("wide", "wide")) == 1000
    folder = server.fetch(f"{API}/contents/dir", **asking_for(".object+json")).json()
    assert (folder["type"], len(folder["entries"])) == ("dir", 5)

    assert repo.get_contents("dir/to-file").decoded_content == TEXT.encode()
    for name, target in (("to-folder", "../docs"), ("to-outside", "/etc/passwd")):
        link = repo.get_contents(f"dir/{name}")
        assert (link.type, link.target) == ("symlink", target)
        assert server.fetch(link.url, **asking_for(".raw")).text == target
    sub = repo.get_contents("dir/sub")
    assert (sub.type, sub.sha, sub.download_url) == ("submodule", "1" * 40, None)
    assert sub.submodule_git_url == "https://example.org/s.git"


@pytest.mark.parametrize("form", [".raw", ".raw+json", ".v3.raw"])
def test_the_raw_form(code, server, form):
    assert server.fetch(f"{API}/contents/old", **asking_for(form)).text == TEXT
    assert server.fetch(f"{API}/readme", **asking_for(form)).text == "The top\n"
    assert len(server.fetch(f"{API}/contents/dir", **asking_for(form)).json()) == 5


def test_large_files(repo, server):
    large, vast = repo.get_contents("large"), repo.get_contents("vast")
    assert (large.size, large.encoding, large.content) == (len(LARGE), "none", "")
    assert base64.b64decode(repo.get_git_blob(large.sha).content) == LARGE
    assert "ask for its raw form" in server.fetch(vast.git_url, 422).json()["message"]
    for url in (vast.url, vast.git_url):
        assert server.fetch(url, **asking_for(".raw")).content == 11 * LARGE


def test_the_readme(repo, server):
    assert repo.get_readme().path == "README.md"
    assert repo.get_readme("feature/x").decoded_content == b"Hub\n"
    assert server.fetch(f"{API}/readme/docs").json()["path"] == "docs/README.rst"
    for folder in ("dir", "old", "absent"):
        server.fetch(f"{API}/readme/{folder}", 404)
    server.fetch(f"{API}/readme", 415, **asking_for(".html+json"))


def test_trees(repo, code):
    def lines(tree):
        return [f"{each.mode} {each.type} {each.sha}\t{each.path}" for each in tree.tree]

    whole = repo.get_git_tree("feature/x", recursive=True)
    assert lines(whole) == code.git("ls-tree", "-r", "-t", "feature/x").split("\n")
    assert not whole.truncated
    docs = repo.get_git_tree(code.git("rev-parse", "main:docs"))
    assert (lines(docs), docs.tree[0].size) == ([code.git("ls-tree", "main:docs")], 9)
