"""Patches, diffs and raw files have the bytes of the host whose address was asked for."""

import base64
import hashlib
from types import SimpleNamespace

import pytest

from tests.support.github_api import GitHubApi
from tests.support.repos import LINK, PROGRAM, Repo

SOURCE = "class Shape:\n    def area(self):\n        a = 1\n        b = 2\n        c = 3\n"
SUBJECT = "Return the área of a shape, which until now was worked out and then thrown away"
HEADER = """\
From {id} Mon Sep 17 00:00:00 2001
From: =?UTF-8?q?Zo=C3=AB=20Tester?= <a@example.org>
Date: Thu, 27 Apr 2023 12:00:00 +0000
Subject: [PATCH] =?UTF-8?q?Return=20the=20=C3=A1rea=20of=20a=20shape,=20wh?=
 =?UTF-8?q?ich=20until=20now=20was=20worked=20out=20and=20then=20thrown=20?=
 =?UTF-8?q?away?=
MIME-Version: 1.0
Content-Type: text/plain; charset=UTF-8
Content-Transfer-Encoding: 8bit

---
 old => new | 0
 run        | 0
 shape.py   | 1 +
 3 files changed, 1 insertion(+)
 rename old => new (100%)
 mode change 100644 => 100755 run

"""
DIFF = """\
diff --git a/old b/new
similarity index 100%
rename from old
rename to new
diff --git a/run b/run
old mode 100644
new mode 100755
diff --git a/shape.py b/shape.py
index {before}..{after} 100644
--- a/shape.py
+++ b/shape.py
@@ -3,3 +3,4 @@ {heading}
         a = 1
         b = 2
         c = 3
+        return a
"""
GITHUB, GITLAB = "def area(self):", "class Shape:"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture(scope="module")
def shapes(shared, tmp_path_factory):
    """One commit, which is also a branch and a pull request, after main has moved on."""
    repo = Repo(tmp_path_factory.mktemp("shapes") / "shapes.git")
    base = repo.commit(files={"shape.py": SOURCE, "old": "moved\n", "run": "true\n"})
    files = {"old": None, "new": "moved\n", "run": (PROGRAM, "true\n")}
    files["shape.py"] = SOURCE + "        return a\n"
    head = repo.commit("topic", files, message=SUBJECT, author="Zoë Tester")
    repo.set("refs/pull/1/head", head)
    repo.commit(files={"later": "1\n"})
    shared.run("add", repo, "--name", "patched/shapes", "--pulls")
    before, after = (repo.git("rev-parse", f"{each}:shape.py") for each in (base, head))

    def text(form, heading, digits):
        diff = DIFF.format(before=before[:digits], after=after[:digits], heading=heading)
        return (HEADER.format(id=head) + diff if form == "patch" else diff).encode()

    def url(path):
        return "/patched/shapes/" + path.format(base=base, head=head, short=head[:7])

    return SimpleNamespace(text=text, url=url)


@pytest.mark.parametrize("form", ["patch", "diff"])
@pytest.mark.parametrize(
    "path",
    [
        "commit/{head}",
        "commit/{short}",
        "commit/topic",
        "pull/1",
        "pull/1/files",
        "compare/main...topic",
        "compare/{base}..{head}",
        "compare/{head}~1...{head}",
        "compare/topic",
        "compare/main...Patched:topic",
        "compare/patched:shapes:main...somebody:{head}",
    ],
)
def test_githubs_addresses_give_githubs_bytes(server, shapes, path, form):
    url = f"{shapes.url(path)}.{form}"
    assert server.fetch(url).content == shapes.text(form, GITHUB, 7)
    assert server.fetch(f"{url}?full_index=1").content == shapes.text(form, GITHUB, 40)


def test_github_ignores_full_index_for_a_commit_of_a_pull_request(server, shapes):
    url = shapes.url("pull/1/commits/{head}.patch?full_index=1")
    assert server.fetch(url).content == shapes.text("patch", GITHUB, 7)


@pytest.mark.parametrize(
    "path",
    [
        "-/commit/{head}",
        "-/compare/main...topic",
        "-/merge_requests/1",
        "-/merge_requests/1/diffs",
        "-/merge_requests/1/commits",
        "merge_requests/1",
    ],
)
def test_gitlabs_addresses_give_gitlabs_bytes(server, shapes, path):
    url = shapes.url(path)
    assert server.fetch(f"{url}.diff").content == shapes.text("diff", GITLAB, 40)
    signed = shapes.text("patch", GITLAB, 7) + b"-- \nGitLab\n\n"
    assert server.fetch(f"{url}.patch").content == signed


def test_a_mirror_of_gitlab_gives_gitlabs_bytes_at_its_older_addresses(server, publish, upstream):
    upstream.set("refs/merge-requests/1/head", upstream.commit("topic"))
    name = publish(upstream, "--pulls")
    assert server.fetch(f"/{name}/commit/topic.patch").text.endswith("-- \nGitLab\n\n")


def test_a_forks_branch_is_known_only_from_its_pull_request(server, publish, upstream):
    with GitHubApi(upstream) as github:
        github.open(1)
        github.pulls[1].push(theirs := upstream.commit("fork"))
        upstream.delete("refs/heads/fork")
        upstream.commit("topic-1")
        url = f"/{publish(upstream, *github.options)}/compare/main...{{}}:topic-1.patch"
    assert server.fetch(url.format("Author")).text.startswith(f"From {theirs}")
    server.fetch(url.format("somebody"), 404)


def test_a_merge_gives_the_merged_commits_and_a_diff_only_names_a_binary_file(
    server, publish, upstream
):
    first, second = upstream.commit("side", {"a": "1\n"}), upstream.commit("side", {"b": "\0"})
    main = upstream.commit()
    upstream.commit(files={"a": "1\n", "b": "\0"}, parents=[main, second])
    top = f"/{publish(upstream)}"
    lines = server.fetch(f"{top}/commit/main.patch").text.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("From ")] == [first, second]
    assert {"Subject: [PATCH 2/2] Commit 3", "GIT binary patch"} <= set(lines)
    for path in ("commit", "-/commit"):
        diff = server.fetch(f"{top}/{path}/main.diff").text
        assert diff.endswith("\nBinary files /dev/null and b/b differ\n")


def test_a_patch_carries_its_length_and_unless_compressed_its_digest(server, publish, upstream):
    upstream.commit(files={"long": "line\n" * 1000})
    url, plainly = f"/{publish(upstream)}/commit/main.patch", {"Accept-Encoding": "identity"}
    plain = server.fetch(url, headers=plainly)
    digest = base64.b64encode(hashlib.sha256(plain.content).digest()).decode()
    for headers in (plain.headers, server.head(url, headers=plainly).headers):
        assert headers["Repr-Digest"] == f"sha-256=:{digest}:"
        assert headers["Content-Length"] == str(len(plain.content))
    packed = server.fetch(url, headers={"Accept-Encoding": "gzip"})
    assert (packed.headers["Content-Encoding"], packed.content) == ("gzip", plain.content)
    assert "Repr-Digest" not in packed.headers


def test_a_client_that_has_a_patch_costs_no_reading(forge, upstream):
    upstream.set("refs/pull/1/head", upstream.commit("topic"))
    forge.run("add", upstream, "--pulls")
    paths = ("pull/1.patch", "pull/1.diff", "commit/topic.patch", "compare/main...topic.diff")
    with forge.serve() as server:
        etags = {path: server.fetch(f"/up/{path}").headers["ETag"] for path in paths}
        assert server.fetch("/up/pull/1.diff?full_index=1").headers["ETag"] not in etags.values()
        repository = forge.repository("up").path
        away = repository.rename(repository.with_name("away"))
        for path, etag in etags.items():
            server.fetch(f"/up/{path}", 304, headers={"If-None-Match": etag})
        away.rename(repository)
        upstream.set("refs/pull/1/head", upstream.commit("topic"))
        forge.run("sync", "up")
        for path, etag in etags.items():
            server.fetch(f"/up/{path}", 200, headers={"If-None-Match": etag})


def test_a_checksum_gives_todays_or_the_legacy_bytes_and_no_others(server, shapes):
    url = shapes.url("commit/{head}.patch?sha256=")
    for given in (shapes.text("patch", GITHUB, 7), shapes.text("patch", GITLAB, 40)):
        assert server.fetch(url + sha256(given)).content == given
    server.fetch(url + sha256(shapes.text("patch", GITHUB, 9)), 404)
    server.fetch(url + sha256(shapes.text("diff", GITHUB, 7)), 404)
    server.fetch(url + "nonsense", 400)


def test_the_legacy_bytes_of_a_merge_and_of_a_binary_file(server, publish, upstream):
    main, side = upstream.git("rev-parse", "main"), upstream.commit("side", {"b": "\0"})
    merge = upstream.commit(files={"b": "\0"}, parents=[main, side], message="Merge")
    diff = (
        "diff --git a/b b/b\nnew file mode 100644\n"
        f"index {'0' * 40}..f76dd238ade08917e6712764a16a22005a50573d\n"
        "GIT binary patch\nliteral 1\nIcmZPo000310RR91\n\nliteral 0\nHcmV?d00001\n\n"
    )
    patch = (
        f"From {merge} Mon Sep 17 00:00:00 2001\nFrom: Tester <a@example.org>\n"
        "Date: Thu, 27 Apr 2023 12:00:00 +0000\nSubject: [PATCH] Merge\n\n---\n"
        " b | Bin 0 -> 1 bytes\n 1 file changed, 0 insertions(+), 0 deletions(-)\n"
        f" create mode 100644 b\n\n{diff}"
    )
    url = f"/{publish(upstream)}/-/commit/{merge}"
    for form, text in (("diff", diff), ("patch", patch)):
        assert server.fetch(f"{url}.{form}?sha256={sha256(text.encode())}").text == text


def test_what_a_moving_address_gave_stays_until_its_commit_is_forgotten(forge, upstream):
    upstream.set("refs/pull/1/head", first := upstream.commit("topic"))
    forge.run("add", upstream, "--pulls")
    paths = ("pull/1.patch", "commit/topic.diff", "-/compare/main...topic.patch")
    with forge.serve() as server:
        given = {path: server.fetch(f"/up/{path}").content for path in paths}
        urls = {f"/up/{path}?sha256={sha256(patch)}": patch for path, patch in given.items()}
        only_by_checksum = f"/up/commit/topic.patch?sha256={sha256(given['pull/1.patch'])}"
        urls[only_by_checksum] = server.fetch(only_by_checksum).content
        upstream.set("refs/pull/1/head", upstream.rewrite("topic"))
        upstream.delete("refs/heads/topic")
        forge.run("sync", "up")
        forge.delete_cache()
        now = server.fetch("/up/pull/1.patch").content
        assert now != given["pull/1.patch"]
        for url, patch in urls.items():
            assert server.fetch(url).content == patch
        server.fetch(f"/up/pull/1/files.patch?sha256={sha256(given['pull/1.patch'])}", 404)

        forge.run("forget", "up", first)
        for url in urls:
            server.fetch(url, 404)
        assert forge.sql("SELECT sha256 FROM served_patches") == [(sha256(now),)]


def test_raw_files_come_directly_and_unconverted(server, publish, upstream):
    attributes = "*.bat text eol=crlf ident export-subst\n"
    files = {"a.bat": b"$Id$ $Format:%H$\n", "b.bat": b"\xff\r\n", ".gitattributes": attributes}
    upstream.commit(files=files | {"link": (LINK, "a.bat")})
    top = f"/{publish(upstream)}"
    for ref in ("main", "refs/heads/main", "HEAD", "master"):
        assert server.fetch(f"{top}/raw/{ref}/a.bat").content == files["a.bat"]
        assert server.fetch(f"{top}/blob/{ref}/b.bat?raw=true").content == files["b.bat"]
    assert server.fetch(f"{top}/raw/main/link").content == b"a.bat"
    server.fetch(f"{top}/-/raw/master/a.bat", 404)


@pytest.mark.parametrize("content", [b"small\n", b"large\n" * 2**18], ids=["small", "large"])
def test_a_raw_file_is_checked_against_a_checksum(server, publish, upstream, content):
    upstream.commit(files={"dir/f": content})
    top = f"/{publish(upstream)}"
    for path in ("raw/main/dir/f?", "-/raw/main/dir/f?", "blob/main/dir/f?raw=true&"):
        assert server.fetch(f"{top}/{path}sha256={sha256(content)}").content == content
        server.fetch(f"{top}/{path}sha256={sha256(b'other')}", 404)
    server.fetch(f"{top}/raw/main/dir?sha256={sha256(content)}", 404)
