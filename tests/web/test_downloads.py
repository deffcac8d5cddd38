import os
import socket
from collections import Counter
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.git.ref_files import is_valid_ref
from tests.support.odd import BRANCHES, LONG_PATH
from tests.support.packages import DEMO_PACKAGE, pip_install
from tests.support.repos import LFS_POINTER, SUBMODULE, Repo, raw
from tests.support.tools import need, run
from tests.support.unpack import SUFFIXES, files_from_git, files_of, top_folder

ODD = "/acme/odd"


def which(response):
    return files_of(response.content)["WHICH"][1].decode("utf-8", "surrogateescape").rstrip("\n")


def download_links(server, name):
    """For each row of the branches page, its four links."""
    url = f"/{name}/-/branches/all"
    while url:
        page = server.page(url)
        for row in page.select(".row"):
            yield [link["href"] for link in row.select(".download a")]
        url = (page.select_one("a[rel=next]") or {}).get("href")


def test_each_of_the_136_links_gives_its_own_branch(server, odd):
    found = []
    for links in download_links(server, "acme/odd"):
        responses = [server.fetch(link) for link in links]
        found.append(which(responses[0]))
        expected = files_from_git(odd, f"refs/heads/{found[-1]}")
        assert [files_of(response.content) for response in responses] == [expected] * 4
    assert sorted(found) == sorted(BRANCHES)
    assert len(found) == 34


PIECES = [*"a/.-_%+#&=;,'\"<>{}()!$@|`é文\u202e\u2028\x85\udce9", "%2F", ".zip", ".tar", ".gz"]
PIECES += ["/-/", "HEAD", "refs/heads/", "refs/tags/", "archive", ".sha256", "0" * 40, "x" * 90]
REF_NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)


@settings(max_examples=8)
@given(
    st.lists(REF_NAMES.filter(lambda n: is_valid_ref(f"refs/heads/{n}")), min_size=12, max_size=12)
)
def test_any_legal_ref_name_round_trips_from_page_to_download(
    server, publish, tmp_path_factory, names
):
    repo = Repo(tmp_path_factory.mktemp("names") / "up.git")
    tips = {name: repo.commit("scratch", {"WHICH": f"{name}\n"}) for name in names}
    repo.delete("refs/heads/scratch")
    # Packed, because a file system limits names and git does not. A tag of each name lies in wait.
    lines = [f"{tip} refs/heads/{name}\n" for name, tip in tips.items()]
    lines += [f"{tips[names[0]]} refs/tags/{name}\n" for name in tips]
    (repo.path / "packed-refs").write_bytes(raw("".join(lines)))
    rows = enumerate(download_links(server, publish(repo)))
    assert sorted(which(server.fetch(links[n % 4])) for n, links in rows) == sorted(tips)


@pytest.mark.parametrize("ref", ["main", "v1.0"])
@pytest.mark.parametrize(
    ("suffix", "tool"),
    [
        ("zip", "unzip -q"),
        *((s, "tar -xf") for s in SUFFIXES[1:]),
        *((s, "bsdtar -xf") for s in SUFFIXES),
    ],
)
def test_real_tools_unpack_gits_files(server, odd, tmp_path, ref, suffix, tool):
    program, option = tool.split()
    need("bzip2")
    (tmp_path / "a").write_bytes(server.fetch(f"{ODD}/-/archive/{ref}/odd-{ref}.{suffix}").content)
    run(
        need(program), option, tmp_path / "a", cwd=tmp_path, env={**os.environ, "LC_ALL": "C.UTF-8"}
    )
    top = tmp_path / f"odd-{ref}"
    assert not (top / "tests").exists()
    assert (top / "VERSION").read_text() == odd.git("rev-parse", "main") + "\n"
    assert (top / "win.bat").read_bytes() == b"one\r\ntwo\r\n"
    assert (top / "docs/文档/说明.txt").read_bytes() == "你好\n".encode()
    assert (top / LONG_PATH).read_text() == "deep\n"
    assert str((top / "link").readlink()) == "numbers.txt"
    assert [(top / name).stat().st_mode & 0o100 for name in ("run.sh", "empty")] == [0o100, 0]
    assert list((top / "vendor/sub").iterdir()) == []


@pytest.mark.parametrize(
    ("url", "name", "content"),
    [
        ("-/archive/main/odd-main.zip", "odd-main.zip", "main"),
        ("-/archive/main/other.zip", "odd-main-{main}.zip", "main"),
        ("-/archive/main.tgz", "odd-main-{main}.tar.gz", "main"),
        ("-/archive/HEAD/odd-HEAD.gz", "odd-HEAD.tar.gz", "main"),
        *((f"-/archive/x/odd-x.{s}", "odd-x.tar.bz2", "x") for s in ("tbz", "tbz2", "tb2", "bz2")),
        ("-/archive/v1.0/odd-v1.0.tar", "odd-v1.0.tar", "main"),
        ("-/archive/1.0/odd-1.0.tar", "odd-1.0.tar", "tag 1.0"),
        ("-/archive/{main}/anything.zip", "odd-{main}.zip", "main"),
        ("-/archive/a/b/odd-a-b.zip", "odd-a-b.zip", "a/b"),
        ("-/archive/a%2Fb/odd-a-b.zip", "odd-a-b.zip", "a/b"),
        ("-/archive/a%252Fb/odd-a%252Fb.zip", "odd-a%2Fb.zip", "a%2Fb"),
        ("-/archive/a+b/odd-a+b.zip", "odd-a+b.zip", "a+b"),
        ("-/archive/both/odd-both.zip", "odd-both.zip", "tag both"),
        ("-/archive/both/odd-both.zip?ref_type=heads", "odd-both.zip", "both"),
        ("-/archive/both/odd-both.zip?ref_type=other", "odd-both.zip", "tag both"),
        ("-/archive/u/odd-u.zip", "odd-u.zip", "u"),
        ("-/archive/u/1/odd-u-1.zip", "odd-u-1.zip", "tag u/1"),
        ("archive/v1.0.tar.gz", "odd-1.0.tar.gz", "main"),
        ("archive/1.0.tar.gz", "odd-1.0.tar.gz", "tag 1.0"),
        ("archive/refs/tags/v1.0/any-name.zip", "odd-1.0.zip", "main"),
        ("archive/refs/heads/both.zip", "odd-both.zip", "both"),
        ("archive/both.zip", "odd-both.zip", "tag both"),
        ("archive/refs/heads/a+b.zip", "odd-a-b.zip", "a+b"),
        ("archive/gh/dev-5/8/orig.zip", "odd-gh-dev-5-8-orig.zip", "gh/dev-5/8/orig"),
        ("archive/x.zip.zip", "odd-x.zip.zip", "x.zip"),
        ("archive/x.tar.gz", "odd-x.tar.gz", "x"),
        ("archive/x.tar.tar.gz", "odd-x.tar.tar.gz", "x.tar"),
        ("archive/{short}.tar.gz", "odd-{main}.tar.gz", "main"),
        ("tarball/v1.0", "acme-odd-{tag}.tar.gz", "main"),
        ("tarball", "acme-odd-{short}.tar.gz", "main"),
        ("zipball/refs/heads/main/", "acme-odd-{short}.zip", "main"),
    ],
)
def test_urls_choose_the_ref_and_the_name_as_upstream_does(server, odd, url, name, content):
    main, tag = odd.git("rev-parse", "main", "v1.0").split()
    url, name = (text.format(main=main, short=main[:7], tag=tag[:7]) for text in (url, name))
    response = server.fetch(f"/ACME/Odd/{url}")
    assert which(response) == content
    assert name.startswith(top_folder(response.content) + ".")
    assert response.headers["Content-Disposition"].endswith((f'"{name}"', f"''{quote(name)}"))


def test_a_file_name_is_safe_in_its_header(server):
    def header(branch):
        url = f"{ODD}/-/archive/{quote(branch)}/odd-{quote(branch)}.zip"
        return server.fetch(url).headers["Content-Disposition"]

    assert header("тест") == (
        "attachment; filename=\"odd-____.zip\"; filename*=UTF-8''odd-%D1%82%D0%B5%D1%81%D1%82.zip"
    )
    assert header('a"b') == "attachment; filename=\"odd-a_b.zip\"; filename*=UTF-8''odd-a%22b.zip"


@pytest.mark.parametrize("path", ["docs/文档", "/docs/文档/", "docs/a b#c%d?.txt"])
@pytest.mark.parametrize("ref", ["main", "v1.0"])
def test_path_limits_the_archive_and_extends_its_name(server, odd, ref, path):
    content = server.fetch(f"{ODD}/-/archive/{ref}/odd-{ref}.zip", params={"path": path}).content
    assert top_folder(content) == f"odd-{ref}-" + path.strip("/").replace("/", "-")
    assert files_of(content) == files_from_git(odd, "main", f":(literal){path.strip('/')}")


@pytest.mark.parametrize(
    "url",
    [
        *(f"-/archive/{name}.zip" for name in ("nope", "a", "main~1", ":%2FFirst", "main:docs")),
        *(
            f"-/archive/main.zip?path={path}"
            for path in ("no", "..", "*.txt", "docs%00", "%FF", "link/x")
        ),
        *(
            f"archive/{name}.zip"
            for name in ("tree-only", "blob-only", "0" * 40, "--help", "main%00")
        ),
        *("-/archive/main.rar", "-/archive/.zip", "-/archive/x.zip?ref_type=tags", "tarball/nope"),
        *("archive/refs/tags/main.zip", "archive/a/b/c/d.zip", "archive/ma%0Ain.zip"),
    ],
)
def test_what_does_not_exist_is_404(server, url):
    assert server.page(f"{ODD}/{url}", 404).select(".actions a")


def test_an_ambiguous_short_id_is_named_as_such(server, publish, upstream):
    empty = "commit refs/heads/many\ncommitter a <> 1 +0000\ndata 0\n"
    upstream.git("fast-import", "--quiet", stdin=raw(empty * 1000))
    prefixes = Counter(commit[:4] for commit in upstream.git("rev-list", "many").split())
    url = f"/{publish(upstream)}/archive/{prefixes.most_common(1)[0][0]}.zip"
    assert "More than one commit starts with" in server.fetch(url, 404).text


def test_ranges(server):
    url = f"{ODD}/-/archive/x.tar"
    whole = server.fetch(url)
    size, etag = len(whole.content), whole.headers["ETag"]
    assert whole.headers["Content-Length"] == str(size)
    for wanted, part in (
        ("5-9", slice(5, 10)),
        ("-7", slice(-7, None)),
        ("9-99999999", slice(9, None)),
    ):
        assert (
            server.fetch(url, 206, headers={"Range": f"bytes={wanted}"}).content
            == whole.content[part]
        )
    past = server.fetch(url, 416, headers={"Range": f"bytes={size}-"})
    assert past.headers["Content-Range"] == f"bytes */{size}"
    for ignored in ("bytes=0-1,5-6", "bytes=x", "lines=1-2"):
        assert server.fetch(url, headers={"Range": ignored}).content == whole.content
    # This tree has export-subst, so the client's part may be from a build with other bytes.
    server.fetch(url, 200, headers={"Range": "bytes=5-", "If-Range": etag})


def test_a_download_resumes(server, publish, upstream, tmp_path):
    url = f"/{publish(upstream)}/archive/main.tar.gz"
    whole = server.fetch(url)
    for etag, status in ((whole.headers["ETag"], 206), ('"other"', 200)):
        server.fetch(url, status, headers={"Range": "bytes=5-", "If-Range": etag})
    (tmp_path / "part").write_bytes(whole.content[:50])
    run(need("curl"), "-fsS", "-C", "-", "-o", tmp_path / "part", server.url + url)
    assert (tmp_path / "part").read_bytes() == whole.content


def test_head_of_an_unbuilt_archive_has_no_body(server):
    with socket.create_connection((server.base_url.host, server.base_url.port)) as connection:
        connection.sendall(b"HEAD /acme/odd/tarball/Fix HTTP/1.1\r\nHost: x\r\n\r\n")
        with connection.makefile("rb") as stream:
            head, _, body = stream.read().partition(b"\r\n\r\n")
    assert (head[:15], body) == (b"HTTP/1.1 200 OK", b"")


def test_the_menu_says_what_an_archive_will_lack(server, publish, upstream):
    upstream.commit("sub", {"deep/sub": (SUBMODULE, "1" * 40)})
    upstream.commit("pointer", {"deep/model.bin": LFS_POINTER})
    upstream.commit("tracked", {".gitattributes": "*.bin filter=lfs\n"})
    name = publish(upstream)
    notes = {
        row.select_one(".ref").text: [note.text.split()[0] for note in row.select(".omission")]
        for row in server.page(f"/{name}/-/branches/all").select(".row")
    }
    assert notes == {"main": [], "sub": ["Submodules"], "pointer": ["Git"], "tracked": ["Git"]}
    files = files_of(server.fetch(f"/{name}/archive/pointer.zip").content)
    assert files["deep/model.bin"] == ("file", LFS_POINTER.encode())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pip_installs_from_a_branch_url(server, publish, upstream, tmp_path, suffix):
    upstream.commit(files={**DEMO_PACKAGE, "bulk": bytes(2_500_000)})
    url = f"{server.url}/{publish(upstream)}/-/archive/main/up-main.{suffix}?ref_type=heads"
    pip_install(url, tmp_path / "site")
    assert (tmp_path / "site/demo.py").read_text() == "ANSWER = 42\n"
