import ast
import hashlib
import os
import random
from urllib.parse import quote

import pytest

from forge.db.tags import version_key
from tests.support.repos import APRIL_2023
from tests.support.site import text_of
from tests.support.tools import need, run

VERSIONS = [
    *("0.9", "v1.0.dev1", "v1.0a1", "1.0-beta.2", "v1.0-rc2", "v1.0-rc10", "v1.0", "v1.0.1"),
    *("1.0.1k", "v1.2", "v1.10", "v10"),
]


def test_versions_sort_by_number_with_pre_releases_first():
    assert sorted(random.Random(1).sample(VERSIONS, len(VERSIONS)), key=version_key) == VERSIONS


def test_the_list_sorts_and_searches(server, publish, upstream):
    upstream.set_many({f"refs/tags/{name}": "main" for name in VERSIONS if name != "0.9"})
    message = "Old line\n-----BEGIN PGP SIGNATURE-----\nabc\n-----END PGP SIGNATURE-----"
    upstream.git("tag", "-m", message, "0.9", GIT_COMMITTER_DATE=f"{APRIL_2023 + 10**6} +0000")
    url = f"/{publish(upstream)}/-/tags"
    assert server.names(f"{url}?sort=version_asc") == VERSIONS
    assert server.names(f"{url}?sort=version_desc") == VERSIONS[::-1]
    assert server.names(f"{url}?sort=name_asc") == sorted(VERSIONS)
    assert server.names(url) == ["0.9", *VERSIONS[:0:-1]]
    assert server.names(f"{url}?search=rc") == ["v1.0-rc10", "v1.0-rc2"]
    assert [each.text for each in server.page(url).select(".message")] == ["Old line"]


def test_tags_without_a_commit_are_listed_without_downloads(server):
    rows = server.page("/acme/odd/-/tags").select(".row")
    has_menu = {row.select_one(".ref").text: bool(row.select(".download")) for row in rows}
    assert [name for name in sorted(has_menu) if not has_menu[name]] == ["blob-only", "tree-only"]
    for row in rows:
        server.fetch(row.select_one("a.ref")["href"])
    assert "no tag named “nope”" in server.page("/acme/odd/-/tags/nope", 404).text


@pytest.mark.parametrize("tag", ["v1.0", "rel/a'b\"c$d;e#f"])
@pytest.mark.parametrize("archive", ["github-tar.gz", "gitlab-zip"])
def test_the_snippets_on_a_tags_page_work(server, publish, upstream, tmp_path, tag, archive):
    upstream.git("tag", tag)
    url = f"/{publish(upstream)}/-/tags/{quote(tag)}"
    assert server.page(url).select("pre") == []
    location = server.post(url, data={"archive": archive}).headers["Location"]
    page = server.page(location)
    snippets = {box.h3.text: box.pre.text for box in page.select(".snippet")}
    checksum = page.select_one(".checksum code").text

    call = ast.parse(snippets["Bazel"], mode="eval").body
    bazel = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    assert hashlib.sha256(server.fetch(bazel["urls"][0]).content).hexdigest() == checksum
    assert bazel["sha256"] == checksum
    assert snippets["pip"].endswith(f"{bazel['urls'][0]}#sha256={checksum}'")

    need("curl"), need("sha256sum")
    assert run("sh", "-ec", snippets["curl"], cwd=tmp_path).endswith(b": OK\n")
    assert any(file.name.startswith(bazel["strip_prefix"] + ".") for file in tmp_path.iterdir())

    head = "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\ninclude(FetchContent)\n"
    (tmp_path / "CMakeLists.txt").write_text(
        f"{head}{snippets['CMake']}\nFetchContent_MakeAvailable(up)"
    )
    need("make")
    if ";" not in tag:  # CMake cannot unpack a folder with a semicolon in its name
        run(need("cmake"), "-B", "build", cwd=tmp_path, env=os.environ)
        assert (tmp_path / "build/_deps/up-src/f").exists()


@pytest.mark.parametrize("via_deletion", [False, True])
def test_a_moved_tag_is_flagged_and_its_old_commit_offered(
    shared, server, publish, upstream, via_deletion
):
    old = upstream.git("rev-parse", "main")
    upstream.set_many({"refs/tags/moves": old, "refs/tags/stays": old})
    name = publish(upstream)
    if via_deletion:
        upstream.delete("refs/tags/moves")
        shared.run("sync", name)
    upstream.set("refs/tags/moves", upstream.commit())
    upstream.git("tag", "-f", "-m", "Same commit, now annotated", "stays", old)
    shared.run("sync", name)
    rows = server.page(f"/{name}/-/tags?sort=name_asc").select(".row")
    assert [[badge.text for badge in row.select(".badge")] for row in rows] == [["moved"], []]
    page = server.page(f"/{name}/-/tags/moves")
    assert "moved this tag just now" in text_of(page.select_one(".notice"))
    assert old in page.select(".download a")[-1]["href"]


def test_a_tags_page_has_the_whole_message(server, publish, upstream):
    commit = upstream.git("rev-parse", "main")
    message = "\n".join(f"  * Change <{number}>" for number in range(200)).strip() + f" in {commit}"
    signature = "-----BEGIN PGP SIGNATURE-----\nabc\n-----END PGP SIGNATURE-----"
    upstream.git("tag", "-m", f"{message}\n{signature}", "v1")
    name = publish(upstream)
    shown = server.page(f"/{name}/-/tags/v1").select_one(".message")
    assert shown.text.startswith(message.removesuffix(commit))
    assert "SIGNATURE" not in shown.text
    assert shown.a["href"] == f"/{name}/-/commit/{commit}"


def test_a_tags_page_offers_one_download_with_its_checksum(server, publish, upstream):
    upstream.git("tag", "v1")
    url = f"/{publish(upstream)}/-/tags/v1"
    page = server.page(url)
    assert (page.select(".menu"), page.select("details[open]")) == ([], [])
    assert len(page.select(".other-archives .ref")) == 5
    for start in (url, page.select(".other-archives .choose")[2]["href"]):
        [button] = server.page(start).select("main form button")
        location = server.post(url, data={"archive": button["value"]}).headers["Location"]
        section = server.page(location).select_one(f"#{location.partition('#')[2]} .chosen-archive")
        content = server.fetch(section.select_one(".primary")["href"]).content
        assert section.code.text == hashlib.sha256(content).hexdigest()
    assert server.page(url).select_one(".primary").text == "up-1.tar.gz"


@pytest.mark.parametrize(
    ("oldest_first", "latest"),
    [
        ("v1.9 v1.10 v1.9.1 v2.0-rc1 v2.0b2 v2.0rc1.1 nightly issue-12", "v1.10"),
        ("curl-8_9_0 tiny-curl-9_0_0 curl-8_10_1 before-cleanup", "curl-8_10_1"),
        ("OpenSSL_1_1_1w openssl-3.0.1 openssl-3.1.0-alpha1", "openssl-3.0.1"),
        ("v2 cli/1.1.1w", "cli/1.1.1w"),
        ("log4j-2.9.Final log4j-2.10.Final", "log4j-2.10.Final"),
        ("nightly", None),
    ],
)
def test_without_releases_the_latest_is_the_highest_final_version(
    server, publish, upstream, oldest_first, latest
):
    for second, tag in enumerate(oldest_first.split()):
        upstream.git("tag", "-m", tag, tag, GIT_COMMITTER_DATE=f"{APRIL_2023 + second} +0000")
    name = publish(upstream)
    target = f"/{name}/-/tags/{latest}" if latest else f"/{name}/-/tags"
    assert server.fetch(f"/{name}/releases/latest", 302).headers["Location"] == target
    if latest:
        for path in (f"releases/{latest}", f"-/releases/{latest}", "-/releases/permalink/latest"):
            assert server.fetch(f"/{name}/{path}", 302).headers["Location"] == target
